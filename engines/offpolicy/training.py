"""The jobs of an off-policy engine, given its learner and its policy."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from engines.checkpoints import Checkpoint, Writers
from engines.common.interfaces import Config, EnvBatch, Learner, Policy, PolicyFactory
from engines.common.policy_files import config_of
from engines.common.torch_setup import pick_device, read_tensors, write_policy
from engines.hockey.player_names import HOCKEY
from engines.offpolicy import gymnasium_batch
from engines.offpolicy.constants import ENV_STATE, HOLDS, REPLAY, STATE
from engines.runtime import Job, JobError, seed_everything, use_threads
from engines.scores import by_episode, summarise

LearnerFactory = Callable[[Config, EnvBatch, str], Learner]


class Training:
    """Plays, learns, reports, evaluates and saves, until the run is complete or asked to stop."""

    def __init__(self, job: Job, make_learner: LearnerFactory, build_policy: PolicyFactory) -> None:
        self.job, self.settings, self._build_policy = job, job.config["train"], build_policy
        use_threads(self.settings["threads"])
        torch.set_flush_denormal(True)  # denormals in a softmax's tails slow a CPU many times over
        checkpoint, device = job.checkpoint, pick_device(self.settings["device"])
        self.step = (checkpoint.step or 0) if checkpoint and job.restores("step") else 0
        # A resumed run must not play its first games over again.
        seed = int(np.random.SeedSequence([self.settings["seed"], self.step]).generate_state(1)[0])
        seed_everything(seed)
        self.envs = self._make_envs(seed)
        self.learner = make_learner(job.config, self.envs, device)
        if checkpoint:
            self._restore(checkpoint)
        print(f"training {job.config['env_name']} on {device}: {self.envs.count} games at once")

    def _make_envs(self, seed: int) -> EnvBatch:
        config = self.job.config
        if config["env_name"] != HOCKEY:
            return gymnasium_batch.GymnasiumEnvBatch(config, config["env"]["num_envs"], seed)
        from engines.hockey.selfplay import Pool
        from engines.hockey.training_env import HockeyEnvBatch

        pool = None
        if config["env"]["opponent"] == "self":
            pool = Pool(config, lambda: self.learner.weights(), self._build_policy)
        return HockeyEnvBatch(config["env"], self.settings["gamma"], seed, pool)

    def _restore(self, checkpoint: Checkpoint) -> None:
        job = self.job
        state = read_tensors(checkpoint.companion(STATE)) if job.restores("optimiser") else None
        replay = read_tensors(checkpoint.companion(REPLAY)) if job.restores("replay") else None
        try:
            self.learner.restore(read_tensors(checkpoint.path), state and state["learner"], replay)
        except (KeyError, RuntimeError) as error:
            cause = str(error).strip().rpartition("\n")[2].strip()
            raise JobError(
                f"{checkpoint.path} does not fit this environment ({cause}); name another"
            ) from None
        if state and job.restores("pool"):
            self.envs.restore(state[ENV_STATE])
        if state and job.restores("step"):
            self.envs.episodes = state["episodes"]

    @property
    def progress(self) -> float:
        by_episodes = self.envs.episodes / (self.settings["max_episodes"] or np.inf)
        return min(1.0, max(float(self.step / self.settings["total_timesteps"]), by_episodes))

    def run(self) -> None:
        job, envs, learner, interval = self.job, self.envs, self.learner, self.settings["report_interval"]
        job.begin(self.step)
        while self.progress < 1 and not job.stopping:
            learner.remember(envs.step(learner.explore(envs.inputs, envs.first)))
            self.step += envs.count
            learner.learn(self.progress)
            job.warmed_up()
            evaluating = self.progress >= 1 or job.evaluation_due(self.step)
            if evaluating or self.step % interval < envs.count:
                self._report()
            if evaluating:
                self._save(evaluating=True)
        if job.step != self.step:
            self._report()
        self._save(evaluating=False)

    def _report(self) -> None:
        self.job.report(
            self.step, {**self.envs.metrics(), "episodes": self.envs.episodes, **self.learner.metrics()}
        )

    def _save(self, evaluating: bool) -> None:
        job, weights, evaluation = self.job, self.learner.weights(), None
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            job.diverged("the weights are no longer finite")
        if evaluating:
            settings, policy = job.config["eval"], self._build_policy(weights, job.config)
            with job.warming_up():
                evaluation = score(job, policy, settings["seed"], settings["episodes"])["metrics"]
        state = {
            "learner": self.learner.state(),
            ENV_STATE: self.envs.state(),
            "episodes": self.envs.episodes,
        }
        writers: Writers = {
            ".pt": partial(write_policy, weights, job.config),
            STATE: partial(torch.save, state),
            REPLAY: lambda path: torch.save(self.learner.replay_state(), path),
        }
        job.save(writers, HOLDS if state[ENV_STATE] else HOLDS[:-1], evaluation)
        job.checkpoints.keep_only_last(REPLAY)


def score(job: Job, policy: Policy, seed: int, episodes: int) -> dict[str, Any]:
    """The evaluation document. Training's random numbers are left as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if job.config["env_name"] == HOCKEY:
            from engines.hockey import evaluation

            return evaluation.score_policy(job, policy, seed, episodes)
        samples = gymnasium_batch.play(job.config, policy, seed, episodes, job.beat)
    return summarise(samples, episodes) | by_episode(samples, job.arguments.get("verbose", False))


def evaluate(job: Job, build_policy: PolicyFactory) -> dict[str, Any]:
    use_threads(job.config["train"]["threads"])
    if job.config["env_name"] == HOCKEY:
        from engines.hockey import evaluation

        return evaluation.evaluate(job)
    if (checkpoint := job.checkpoint) is None:
        raise JobError("there is no checkpoint to evaluate")
    policy = build_policy(read_tensors(checkpoint.path), config_of(checkpoint) or job.config)
    return score(job, policy, job.arguments["seed"], job.arguments["episodes"])
