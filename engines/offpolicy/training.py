"""The training job of an off-policy engine, given its learner and its network."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from engines.checkpoints import Checkpoint, Writers
from engines.common.interfaces import Config, EnvBatch, Learner, Weights
from engines.common.threads import largest_product, pick_threads
from engines.common.torch_setup import own_torch_random_numbers, pick_device, read_tensors, write_policy
from engines.gym import evaluation as gym_evaluation
from engines.gym import saved_spaces
from engines.gym.agent import TorchAgent
from engines.gym.batch import GymnasiumBatch
from engines.gym.normaliser import Normaliser, network_weights
from engines.hockey.player_names import HOCKEY
from engines.offpolicy.constants import ENV_STATE, HOLDS, MAX_STEPS, REPLAY, STATE
from engines.offpolicy.playing import NetworkFactory, build_policy
from engines.offpolicy.schedule import STEADY_SHARE
from engines.runtime import Job, JobError, seed_everything, use_threads
from engines.sizing import Sizes

if TYPE_CHECKING:
    from engines.hockey.selfplay import PastSelves

LearnerFactory = Callable[[Config, EnvBatch, str, Normaliser], Learner]


class Training:
    """Plays, learns, reports, evaluates and saves, until the run is complete or asked to stop."""

    def __init__(
        self,
        job: Job,
        make_learner: LearnerFactory,
        build_network: NetworkFactory,
        widest_layer: int,
        convolves: bool,
        read_weights: Callable[[Path], Weights] = read_tensors,
    ) -> None:
        self._read_weights = read_weights
        self._past: PastSelves | None = None
        self.job, self.settings, self._build_network = job, job.config["train"], build_network
        use_threads(1)
        torch.set_flush_denormal(True)  # denormals in a softmax's tails slow a CPU many times over
        checkpoint = job.checkpoint
        self.step = (checkpoint.step or 0) if checkpoint and job.restores("step") else 0
        seed = int(np.random.SeedSequence([self.settings["seed"], 0]).generate_state(1)[0])
        seed = job.seed_after(checkpoint.step or 0) if checkpoint else seed
        seed_everything(seed)
        self.envs = envs = self._make_envs(seed, checkpoint)
        envs.image = envs.image if convolves else None
        rows = self.settings["batch_size"] * self.settings.get("sequence_length", 1)
        product = largest_product(rows, widest_layer, envs.input_size, bool(envs.image))
        device = pick_device(self.settings["device"], widest_layer, bool(envs.image), product)
        use_threads(pick_threads(job, product if device == "cpu" else 0))
        # Learning starts after the warm-up, and for Dreamer after a sequence of every game.
        unlearnt = max(self.settings["warmup_steps"], self.settings.get("sequence_length", 0) * envs.count)
        self._sizes = Sizes(unlearnt + 1, MAX_STEPS, envs.count, STEADY_SHARE)
        self.normaliser = Normaliser.for_training(job.config, envs.input_size, bool(envs.image))
        self.learner = make_learner(job.config, envs, device, self.normaliser)
        job.publish(device=self.learner.device)
        if checkpoint:
            self._restore(checkpoint)
        else:
            self.normaliser.observe_inputs(envs.inputs)
        print(f"training {job.config['env_name']} on {device}: {self.envs.count} copies at once")

    def _make_envs(self, seed: int, resumed: Checkpoint | None) -> EnvBatch:
        config = self.job.config
        if config["env_name"] != HOCKEY:
            return GymnasiumBatch(config, config["env"]["num_envs"], seed, resumed)
        from engines.hockey.selfplay import Pool
        from engines.hockey.training_env import HockeyEnvBatch

        pool = None
        if config["env"]["opponent"] == "self":
            pool = Pool(config, lambda: self.learner.weights(), partial(build_policy, self._build_network))
            self._past = pool.past
        return HockeyEnvBatch(config["env"], self.settings["gamma"], seed, pool)

    def _restore(self, checkpoint: Checkpoint) -> None:
        job = self.job
        state = read_tensors(checkpoint.companion(STATE)) if job.restores("optimiser") else None
        replay = read_tensors(checkpoint.companion(REPLAY)) if job.restores("replay") else None
        self.normaliser.restore(weights := self._read_weights(checkpoint.path))
        try:
            self.learner.restore(network_weights(weights), state and state["learner"], replay)
        except (KeyError, RuntimeError) as error:
            cause = str(error).strip().rpartition("\n")[2].strip()
            raise JobError(
                f"{checkpoint.path} does not fit this environment ({cause}); name another"
            ) from None
        if state and job.restores("pool"):
            self.envs.restore(state[ENV_STATE])
            if self._past:
                self._past.resume_from(checkpoint)
        if state and job.restores("step"):
            self.envs.episodes = state["episodes"]

    def _progress(self) -> float:
        """From 0 to 1."""
        envs = self.envs
        episode_seconds = envs.copies.episode_seconds if isinstance(envs, GymnasiumBatch) else 0
        by_steps = self.step / self.job.total_steps(self.step, self._sizes, episode_seconds)
        return min(1.0, max(by_steps, float(envs.episodes / (self.settings["max_episodes"] or np.inf))))

    def run(self) -> None:
        job, envs, learner, interval = self.job, self.envs, self.learner, self.settings["report_interval"]
        job.begin(self.step)
        progress = self._progress()
        while progress < 1 and not job.stopping:
            transition = envs.step(learner.explore(envs.inputs, envs.first))
            self.normaliser.observe(transition)
            learner.remember(transition)
            self.step += envs.count
            learner.learn(progress := self._progress())
            job.warmed_up()
            evaluating = progress >= 1 or job.evaluation_due(self.step)
            if evaluating or self.step % interval < envs.count:
                self._report()
            if evaluating:
                self._save(evaluating=True)
        if job.step != self.step:
            self._report()
        self._save(evaluating=job.owes_evaluation)

    def _report(self) -> None:
        self.job.report(
            self.step, {**self.envs.metrics(), "episodes": self.envs.episodes, **self.learner.metrics()}
        )

    def _save(self, evaluating: bool) -> None:
        job, envs, weights = self.job, self.envs, self.learner.weights() | self.normaliser.weights()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            job.diverged("the weights are no longer finite")
        state = {"learner": self.learner.state(), ENV_STATE: envs.state(), "episodes": envs.episodes}
        spaces = (
            saved_spaces.save(envs.observations, envs.actions) if isinstance(envs, GymnasiumBatch) else None
        )
        writers: Writers = {
            ".pt": partial(write_policy, weights, job.config, spaces=spaces),
            STATE: partial(torch.save, state),
            REPLAY: lambda path: torch.save(self.learner.replay_state(), path),
        }
        holds = HOLDS if state[ENV_STATE] else HOLDS[:-1]
        if evaluating:
            job.save_then_evaluate(writers, holds, partial(self._evaluate, weights))
        else:
            job.save(writers, holds)
        job.checkpoints.keep_only_last(REPLAY)

    def _evaluate(self, weights: Weights) -> dict[str, float]:
        job, envs = self.job, self.envs
        seed, episodes = job.config["eval"]["seed"], job.config["eval"]["episodes"]
        with job.warming_up(), own_torch_random_numbers(seed):
            if isinstance(envs, GymnasiumBatch):
                network = self._build_network(weights, job.config)
                agent = TorchAgent(network, envs.observations, envs.actions, Normaliser.saved_in(weights))
                return dict(gym_evaluation.score(job, lambda _: agent, seed, episodes)["metrics"])
            from engines.hockey import evaluation

            return evaluation.score_in_training(job, self._past)
