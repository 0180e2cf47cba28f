"""Soft actor-critic (Haarnoja et al., 2018)."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import InitVar, dataclass
from typing import Any

from gymnasium import spaces

from engines.mlx_baselines.common.arrays import Array, standard_normal
from engines.mlx_baselines.common.backend import mx, nn, optim
from engines.mlx_baselines.common.base_class import EnvChoice, PolicyChoice
from engines.mlx_baselines.common.buffers import ReplayBuffer
from engines.mlx_baselines.common.noise import ActionNoise
from engines.mlx_baselines.common.off_policy_algorithm import OffPolicyAlgorithm
from engines.mlx_baselines.common.optimizers import Optimizer
from engines.mlx_baselines.common.preprocessing import get_action_dim
from engines.mlx_baselines.common.refusals import Invalid
from engines.mlx_baselines.common.samples import Transitions
from engines.mlx_baselines.common.schedules import Scheduled, as_schedule
from engines.mlx_baselines.common.updates import Measures
from engines.mlx_baselines.common.weights import follow
from engines.mlx_baselines.sac.policies import CnnPolicy, MlpPolicy, MultiInputPolicy, SACPolicy

POLICIES = {"MlpPolicy": MlpPolicy, "CnnPolicy": CnnPolicy, "MultiInputPolicy": MultiInputPolicy}
ENT_COEFS = "use a number from 0, a schedule such as 'linear:0.2,0.01', 'auto', or 'auto_0.1' to start at 0.1"


@dataclass(eq=False, repr=False)
class SAC(OffPolicyAlgorithm[SACPolicy]):
    policy: InitVar[PolicyChoice]
    env: InitVar[EnvChoice]
    learning_rate: Scheduled = 3e-4
    buffer_size: int = 1_000_000
    learning_starts: int = 100
    batch_size: int = 256
    tau: float = 0.005
    gamma: float = 0.99
    train_freq: int | tuple[int, str] = 1
    gradient_steps: int = 1
    action_noise: ActionNoise | None = None
    replay_buffer_class: type[ReplayBuffer] | None = None
    replay_buffer_kwargs: dict[str, Any] | None = None
    optimize_memory_usage: bool = False
    n_steps: int = 1
    ent_coef: Scheduled = "auto"
    target_update_interval: int = 1
    target_entropy: str | float = "auto"
    use_sde: bool = False
    sde_sample_freq: int = -1
    use_sde_at_warmup: bool = False
    stats_window_size: int = 100
    tensorboard_log: str | None = None
    policy_kwargs: dict[str, Any] | None = None
    verbose: int = 0
    seed: int | None = None
    device: Any = "auto"
    _init_setup_model: InitVar[bool] = True

    policy_aliases = POLICIES
    action_spaces = (spaces.Box,)

    def _build(self) -> None:
        super()._build()
        policy = self.policy
        self.actor, self.critic, self.critic_target = policy.actor, policy.critic, policy.critic_target
        if self.target_entropy == "auto":
            self.target_entropy = -get_action_dim(self.action_space)
        self.target_entropy = float(self.target_entropy)
        self._entropy, self.ent_coef_optimizer = nn.Module(), None
        if str(self.ent_coef).startswith("auto"):
            self._entropy.log_ent_coef = mx.array([math.log(_initial_ent_coef(str(self.ent_coef)))])
            self.ent_coef_optimizer = Optimizer(self._entropy, optim.Adam, self.lr_schedule(1), {})
        else:
            self.ent_coef = _given_ent_coef(self.ent_coef)

    @property
    def log_ent_coef(self) -> Any:
        return self._entropy.log_ent_coef if self.ent_coef_optimizer else None

    def _parts(self) -> dict[str, Any]:
        learned = {"entropy": self._entropy, "ent_coef_optimizer": self.ent_coef_optimizer}
        optimizers = {"actor.optimizer": self.actor.optimizer, "critic.optimizer": self.critic.optimizer}
        return {"policy": self.policy, **optimizers, **(learned if self.ent_coef_optimizer else {})}

    def _record(self, measures: Mapping[str, float]) -> None:
        super()._record({**measures, "std": self.actor.get_std().mean().item()} if self.use_sde else measures)

    def _learn_from(self, batch: Transitions, discounts: Array, gradient_step: int) -> Measures:
        numbers = {"discounts": discounts, "tau": self.tau, "target_entropy": self.target_entropy}
        fixed_ent_coef = (
            None if self.ent_coef_optimizer else as_schedule(self.ent_coef)(self._current_progress_remaining)
        )
        # For the observations and the next ones. With gSDE they share one matrix.
        noises = [standard_normal(shape := self.actor.noise_shape(len(batch.actions)))]
        noises.append(noises[0] if self.use_sde else standard_normal(shape))
        return self.update(
            batch, noises, numbers, fixed_ent_coef, gradient_step % self.target_update_interval == 0
        )

    def _step(
        self,
        samples: list[Any],
        noises: list[mx.array],
        numbers: Measures,
        fixed_ent_coef: mx.array | None,
        update_target: bool,
    ) -> Measures:
        batch = Transitions(*samples)
        ent_coef = mx.exp(self._entropy.log_ent_coef).squeeze() if fixed_ent_coef is None else fixed_ent_coef
        next_distribution = self.actor.get_distribution(batch.next_observations)
        next_actions, next_log_prob = next_distribution.reparameterised(noises[1])
        soft_next = (
            self.critic_target.least(batch.next_observations, next_actions)
            - ent_coef * next_log_prob[:, None]
        )
        targets = batch.rewards + (1 - batch.dones) * numbers["discounts"] * soft_next

        def critic_loss() -> tuple[mx.array, Measures]:
            error = self.critic.error(batch.observations, batch.actions, targets) / 2
            return error, {"critic_loss": error}

        def actor_loss() -> tuple[mx.array, Measures]:
            actions, log_prob = self.actor.get_distribution(batch.observations).reparameterised(noises[0])
            entropy = -log_prob.mean()
            loss = -ent_coef * entropy - self.critic.least(batch.observations, actions).mean()
            return loss, {"actor_loss": loss, "entropy": entropy}

        def ent_coef_loss() -> tuple[mx.array, Measures]:
            loss = self._entropy.log_ent_coef.squeeze() * (measures["entropy"] - numbers["target_entropy"])
            return loss, {"ent_coef_loss": loss}

        measures: Measures = {"ent_coef": ent_coef} | self.critic.optimizer.minimise(critic_loss)
        measures |= self.actor.optimizer.minimise(actor_loss)
        self.critic.follow_features(self.actor)
        if self.ent_coef_optimizer:
            measures |= self.ent_coef_optimizer.minimise(ent_coef_loss)
        if update_target:
            follow(self.critic_target, self.critic, numbers["tau"])
        return measures


def _initial_ent_coef(ent_coef: str) -> float:
    with suppress(ValueError):
        if (initial := 1.0 if ent_coef == "auto" else float(ent_coef.removeprefix("auto_"))) > 0:
            return initial
    raise Invalid(f"ent_coef is {ent_coef!r}; {ENT_COEFS}")


def _given_ent_coef(ent_coef: Scheduled) -> Scheduled:
    if callable(ent_coef):
        return ent_coef
    with suppress(ValueError):
        if float(ent_coef) >= 0:
            return float(ent_coef)
    with suppress(ValueError):
        if isinstance(ent_coef, str):
            return as_schedule(ent_coef)
    raise Invalid(f"ent_coef is {ent_coef!r}; {ENT_COEFS}")
