"""The training loop around PuffeRL: report, evaluate, save, resume, stop."""

from __future__ import annotations

import threading
from contextlib import nullcontext
from functools import partial
from multiprocessing.connection import wait
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import Space

from engines.checkpoints import Checkpoint
from engines.common.convolution import saved_image
from engines.common.interfaces import Config, Weights
from engines.common.torch_setup import own_torch_random_numbers, read_tensors, write_policy
from engines.gym import saved_spaces
from engines.hockey.player_names import HOCKEY, SELF
from engines.puffer import updates
from engines.puffer.agent import build_agent, build_policy, native_codecs
from engines.puffer.constants import MAX_STEPS, MIN_STEPS, is_foreign
from engines.puffer.envs import NATIVE
from engines.puffer.evaluation import evaluate_policy, score_on_gymnasium, with_aliases
from engines.puffer.policy import load_weights, make_policy, read_weights
from engines.puffer.trainer import make_trainer, set_learning_rate, steady_share
from engines.runtime import Job
from engines.sizing import Sizes

if TYPE_CHECKING:
    from engines.hockey.selfplay import Pool

STATE = ".state.pt"
HOLDS = ("weights", "optimiser", "step", "schedule")
# The report interval grows by one epoch every this many epochs. Not by time, so that runs are reproducible.
THINNING_EPOCHS = 2000


class Training:
    def __init__(self, job: Job, config: Config, vecenv: Any, device: str) -> None:
        """`config` is the job's, with the seed that this part of the run starts from."""
        self.job = job
        self.device = device
        self.settings = job.config["train"]
        self.gymnasium = vecenv if hasattr(vecenv, "rollout") else None
        checkpoint = job.checkpoint
        weights = read_weights(checkpoint.path) if checkpoint else {}
        image = self.gymnasium and (saved_image(weights) if checkpoint else vecenv.image)
        self.policy = make_policy(config, vecenv.driver_env, device, image)
        if checkpoint:
            load_weights(self.policy, weights, checkpoint.path)
        if self.gymnasium:
            vecenv.normaliser.restore(weights)
        self._pool = self._share_a_pool(vecenv)
        self.trainer = make_trainer(config, vecenv, self.policy, device, job.beat)
        if checkpoint:
            self._restore(checkpoint)
        self._episode_stats: dict[str, list[Any]] = {}
        # As in `EpisodeLog`: after a resume, the first episodes to end are the shortest.
        self._awaited = np.full(vecenv.num_agents, checkpoint is not None and config["env_name"] in NATIVE)
        self._evaluated_once = False

    def _share_a_pool(self, vecenv: Any) -> Pool | None:
        config = self.job.config
        if config["env_name"] != HOCKEY or config["env"]["opponent"] != SELF:
            return None
        from engines.hockey.selfplay import Pool

        pool = Pool(config, self._weights, build_policy)
        for env in vecenv.envs:
            env.pool = pool
        return pool

    def _weights(self) -> Weights:
        return {name: value.to("cpu", copy=True) for name, value in self.policy.state_dict().items()}

    def _restore(self, checkpoint: Checkpoint) -> None:
        if self._pool and self.job.restores("pool"):
            self._pool.restore(read_tensors(checkpoint.companion(STATE))["pool"])
            self._pool.past.resume_from(checkpoint)
        optimizer = self.trainer.optimizer
        if self.job.restores("optimiser"):
            # Only the moments are restored; the learning rate and betas come from the current config.
            moments = read_tensors(checkpoint.companion(STATE))["optimiser"]
            optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
        if self.job.restores("step"):
            self.trainer.global_step = checkpoint.step or 0
            self.trainer.epoch = self.trainer.global_step // self.trainer.config["batch_size"]

    def run(self) -> None:
        job, trainer = self.job, self.trainer
        sizes = Sizes(MIN_STEPS, MAX_STEPS, trainer.config["batch_size"], steady_share(self.settings))
        job.begin(trainer.global_step)
        total = job.total_steps(trainer.global_step, sizes)
        while trainer.global_step < total and not job.stopping:
            learning_rate = set_learning_rate(trainer, self.settings, total)
            self._epoch()
            job.warmed_up()
            step = trainer.global_step
            total = job.total_steps(
                step, sizes, self.gymnasium.batch.copies.episode_seconds if self.gymnasium else 0
            )
            evaluating = step >= total or job.evaluation_due(step)
            saving = job.stopping or trainer.epoch % self.settings["checkpoint_interval"] == 0
            healthy = self._is_finite()
            reporting = trainer.epoch % (1 + trainer.epoch // THINNING_EPOCHS) == 0
            if evaluating or saving or reporting or not healthy:
                self._report(learning_rate)
            if not healthy:
                job.diverged("the weights are no longer finite")
            if evaluating or saving:
                self._save(evaluating)
        self._save(evaluating=job.owes_evaluation)

    def _epoch(self) -> None:
        trainer = self.trainer
        for name, values in trainer.evaluate().items():
            self._episode_stats.setdefault(name, []).extend(values)
        trainer.stats.clear()
        if self._awaited.any():
            self._awaited &= ~trainer.terminals.any(1).cpu().numpy()
        trainer.last_log_time = 0  # otherwise PuffeRL rate-limits logging and withholds this epoch's losses
        if self.gymnasium:
            updates.update(trainer, self.job.config)
        else:
            trainer.train()

    def _is_finite(self) -> bool:
        with torch.no_grad():
            return bool(
                torch.stack([weights.sum() for weights in self.trainer.policy.parameters()]).isfinite().all()
            )

    def _report(self, learning_rate: float) -> None:
        metrics = {**self.trainer.losses, **with_aliases(self._episode_means(), self.job.config["metrics"])}
        metrics |= self._pool.metrics() if self._pool else {}
        self.job.report(
            self.trainer.global_step, {**metrics, "learning_rate": learning_rate, "epoch": self.trainer.epoch}
        )

    def _episode_means(self) -> dict[str, Any]:
        if self.gymnasium:
            return dict(self.gymnasium.batch.log.means())
        if self._awaited.any():
            return {}
        logged, self._episode_stats = self._episode_stats, {}
        counts = logged.pop("n", [])
        return {
            name: np.average(values, weights=counts if len(counts) == len(values) and any(counts) else None)
            for name, values in logged.items()
            if values and isinstance(values[0], (int, float, np.number, np.bool_))
        }

    def _evaluate(self, weights: Weights) -> dict[str, float]:
        job, envs = self.job, self.gymnasium
        seed, episodes = job.config["eval"]["seed"], job.config["eval"]["episodes"]
        with nullcontext() if self._evaluated_once else job.warming_up():
            self._evaluated_once = True
            if job.config["env_name"] == HOCKEY:
                from engines.hockey.evaluation import score_in_training

                with own_torch_random_numbers(seed):
                    return score_in_training(job, self._pool.past if self._pool else None)
            if envs:
                agent = build_agent(weights, job.config, envs.batch.observations, envs.batch.actions)
                return dict(score_on_gymnasium(job, lambda _: agent, seed, episodes)["metrics"])
            return dict(evaluate_policy(job, self.policy, self.device, seed, episodes)["metrics"])

    def _save(self, evaluating: bool) -> None:
        job, envs = self.job, self.gymnasium
        weights = self._weights() | (envs.normaliser.weights() if envs else {})
        state = {"optimiser": _to_plain_dicts(self.trainer.optimizer.state_dict()["state"])}
        state |= {"pool": self._pool.state()} if self._pool else {}
        holds = (*HOLDS, "pool") if self._pool else HOLDS
        policy_writer = partial(write_policy, weights, job.config, spaces=self._spaces())
        writers = {".pt": policy_writer, STATE: partial(torch.save, state)}
        if evaluating:
            job.save_then_evaluate(writers, holds, partial(self._evaluate, weights))
        else:
            job.save(writers, holds)

    def _spaces(self) -> dict[str, Any] | None:
        if envs := self.gymnasium:
            return saved_spaces.save(envs.batch.observations, envs.batch.actions)
        vecenv = self.trainer.vecenv
        # A PufferEnv may also have the spaces of the older `gym` package.
        if is_foreign(self.job.config["env_name"]) or not isinstance(vecenv.single_action_space, Space):
            return None
        return saved_spaces.save(*native_codecs(vecenv))


def _to_plain_dicts(state: Any) -> Any:
    """Converts Muon's defaultdicts, which `torch.load(weights_only=True)` refuses."""
    return {key: _to_plain_dicts(value) for key, value in state.items()} if isinstance(state, dict) else state


def fail_when_a_worker_dies(job: Job, vecenv: Any) -> None:
    """The trainer would wait for a dead worker for ever."""
    workers = {worker.sentinel: worker for worker in getattr(vecenv, "processes", [])}

    def watch() -> None:
        dead = workers[wait(list(workers))[0]]
        dead.join()
        job.end({"error": f"an environment worker died (exit code {dead.exitcode}); see the log"})

    if workers:
        threading.Thread(target=watch, daemon=True).start()
