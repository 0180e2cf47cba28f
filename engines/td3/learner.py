"""Twin delayed deep deterministic policy gradients."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from engines.common.interfaces import Config, EnvBatch, Flags, Floats, State, Transition, Weights
from engines.common.torch_setup import device_of
from engines.gym.normaliser import Normaliser
from engines.hockey.player_names import HOCKEY
from engines.offpolicy import schedule
from engines.settings import hidden_sizes
from engines.td3.networks import CRITICS, Actor, Critics, TrainableNetwork, split
from engines.td3.replay import Batch, Replay

# Of normalised returns: that of a goal in hockey, for which the penalties and value bins are sized.
RETURN_SIZE = 10.0


class Td3:
    def __init__(
        self, config: Config, envs: EnvBatch, device: str, normaliser: Normaliser | None = None
    ) -> None:
        self._normaliser = normaliser or Normaliser()
        train = self.settings = config["train"]
        sees_both_actions = config["critic"]["sees_both_actions"]
        actor = Actor([envs.input_size, *hidden_sizes(config["actor"]), envs.action_size])
        critic_inputs = envs.input_size + envs.action_size + sees_both_actions * envs.opponent_action_size
        critics = Critics(critic_inputs, config["critic"], train["stacked_critics"])
        self.actor = TrainableNetwork(actor, train["lr_actor"], train, device)
        self.critics = TrainableNetwork(critics, train["lr_critic"], train, device)
        self.replay = Replay(
            envs, train["buffer_size"], train["n_step"], train["gamma"], sees_both_actions, device
        )
        self.updates = 0
        self._plays_with_critics = config.get("env_name") == HOCKEY and config["env"]["lookahead"]
        self._device, self._shape = device, (envs.count, envs.action_size)
        self._rng = np.random.default_rng(int(torch.randint(2**31, ())))
        self._noise = (
            train["exploration_noise"] + np.linspace(0, train["exploration_spread"], envs.count)[:, None]
        )
        self._warmup_left: int = train["warmup_steps"]
        self._holds = np.geomspace(1, train["warmup_hold"], envs.count).round()[:, None]
        self._held, self._held_for = np.zeros(self._shape), 0
        self._starts_trained = False
        self._pending_steps = 0.0
        self._last_update: dict[str, Tensor] = {}

    @property
    def device(self) -> str:
        return device_of(self.actor.online)

    def explore(self, inputs: Floats, first: Flags) -> Floats:
        actions = self._rng.uniform(-1, 1, self._shape)
        if self._warmup_left <= 0 or self._starts_trained:
            chosen = self._act(self._normaliser.inputs(inputs))
            noisy = (chosen + self._noise * self._rng.standard_normal(self._shape)).clip(-1, 1)
            actions = np.where(
                self._rng.random((len(inputs), 1)) < self.settings["random_actions"], actions, noisy
            )
        else:
            # Actions drawn afresh at each step cancel out, and leave the game near its start.
            actions = self._held = np.where(self._held_for % self._holds == 0, actions, self._held)
            self._held_for += 1
        return actions.astype(np.float32)

    @torch.no_grad()
    def _act(self, inputs: Floats) -> Floats:
        actions: Tensor = self.actor.online(torch.from_numpy(inputs).to(self._device, torch.float32))
        return actions.tanh().cpu().numpy()

    def remember(self, transition: Transition) -> None:
        self.replay.add(transition)
        if self._warmup_left > 0:
            self._warmup_left -= len(transition.rewards)
        elif len(self.replay):
            self._pending_steps += len(transition.rewards)

    def learn(self, progress: float) -> None:
        count, self._pending_steps = divmod(self._pending_steps, self.settings["steps_per_update"])
        if count:
            self._make_updates(int(count), schedule.lr_scale(progress, self.settings["final_lr_scale"]))

    def _make_updates(self, count: int, lr_scale: float) -> None:
        for _ in range(count):
            self.update(self._normalised(self.replay.sample(self.settings["batch_size"])), lr_scale)

    def _normalised(self, batch: Batch) -> Batch:
        """Replay holds raw steps, so that old ones are seen by the newest statistics."""
        normaliser = self._normaliser
        if not normaliser.moments:
            return batch
        return batch._replace(
            inputs=normaliser.tensor(batch.inputs),
            next_inputs=normaliser.tensor(batch.next_inputs),
            returns=batch.returns * normaliser.reward_scale(RETURN_SIZE),
        )

    def update(self, batch: Batch, lr_scale: float = 1.0) -> None:
        self.updates += 1
        self._update_critics(batch, lr_scale)
        if self.updates % self.settings["policy_freq"] == 0:
            self._update_actor(batch, lr_scale)
            self.actor.update_target()
            self.critics.update_target()

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        settings, critics = self.settings, self.critics.target
        actions, noise_clip = self.actor.target(batch.next_inputs).tanh_(), settings["target_noise_clip"]
        actions += torch.randn_like(actions).mul_(settings["target_noise"]).clamp_(-noise_clip, noise_clip)
        critic_inputs = torch.cat([batch.next_inputs, batch.next_opponent_actions, actions.clamp_(-1, 1)], 1)
        values = critics.values(critics(critic_inputs))
        value = values.amin(0) if settings["twin_target"] == "min" else values.mean(0)
        targets, limit = torch.addcmul(batch.returns, batch.discounts, value), settings["q_clip"]
        if settings["q_clip_mode"] == "soft":
            return targets.div_(limit).tanh_().mul_(limit)
        return targets.clamp_(-limit, limit) if settings["q_clip_mode"] == "hard" else targets

    def _update_critics(self, batch: Batch, lr_scale: float) -> None:
        critics = self.critics.online
        outputs = critics(torch.cat([batch.inputs, batch.opponent_actions, batch.actions], 1))
        loss = critics.loss(outputs, self.targets(batch))
        if weight := self.settings["passivity_penalty"]:
            # A policy that avoids the puck has Q values near 0 everywhere.
            loss = loss + weight * (-critics.values(outputs).square()).exp().mean()
        norm = self.critics.optimise(loss, lr_scale)
        self._last_update |= {
            "critic/loss": loss.detach(),
            "critic/grad_norm": norm,
            "outputs": outputs.detach(),
        }

    def _update_actor(self, batch: Batch, lr_scale: float) -> None:
        critics, raw = self.critics.online, self.actor.online(batch.inputs)
        loss = -critics.values(
            critics.single(torch.cat([batch.inputs, batch.opponent_actions, raw.tanh()], 1), 0)
        ).mean()
        if weight := self.settings["saturation_penalty"]:
            loss = loss + weight * raw.square().mean()
        norm = self.actor.optimise(loss, lr_scale)
        self._last_update |= {"actor/loss": loss.detach(), "actor/grad_norm": norm, "raw": raw.detach()}

    def metrics(self) -> dict[str, float]:
        """From the latest update. Computed here, so that updates never wait for the device."""
        metrics = dict(self._last_update)
        if "outputs" in metrics:
            values = self.critics.online.values(metrics.pop("outputs"))
            metrics |= {"q/min": values.min(), "q/mean": values.mean(), "q/max": values.max()}
        if "raw" in metrics:
            metrics["actor/saturated"] = (metrics.pop("raw").tanh().abs() > 0.999).float().mean()
        return {name: value.item() for name, value in metrics.items()} | {
            "updates": self.updates,
            "replay_size": len(self.replay),
        }

    def weights(self) -> Weights:
        actor = self.actor.target if self.settings["average_actor"] else self.actor.online
        critics = self.critics.target.state_dict(prefix=CRITICS) if self._plays_with_critics else {}
        return {name: value.to("cpu", copy=True) for name, value in (actor.state_dict() | critics).items()}

    def state(self) -> State:
        return {"actor": self.actor.state(), "critics": self.critics.state(), "updates": self.updates}

    def replay_state(self) -> State:
        return self.replay.state()

    def restore(self, weights: Weights, state: State | None, replay: State | None) -> None:
        if state:
            self.actor.restore(state["actor"])
            self.critics.restore(state["critics"])
            self.updates = state["updates"]
        else:
            actor, critics = split(weights)
            self.actor.load(actor)
            if critics:
                self.critics.load(critics)
        if replay:
            self.replay.restore(replay)
        # The remaining warm-up refills the replay buffer, using the trained actor instead of random actions.
        self._warmup_left = min(self._warmup_left, self.settings["buffer_size"]) - len(self.replay)
        self._starts_trained = self.updates > 0 or not state
