"""The training loop around PuffeRL: report, evaluate, save, resume, stop."""

from __future__ import annotations

import threading
from functools import partial
from multiprocessing.connection import wait
from typing import Any

import numpy as np
import torch

from engines.checkpoints import Checkpoint
from engines.common.torch_setup import read_tensors, write_policy
from engines.puffer.evaluation import evaluate_policy, with_aliases
from engines.puffer.policy import load_weights, make_policy
from engines.puffer.trainer import make_trainer, set_schedule
from engines.runtime import Job

STATE = ".state.pt"
HOLDS = ("weights", "optimiser", "step", "schedule")
# The report interval grows by one epoch every this many epochs. Not by time, so that runs are reproducible.
THINNING_EPOCHS = 2000


class Training:
    def __init__(self, job: Job, vecenv: Any, device: str) -> None:
        self.job = job
        self.device = device
        self.settings = job.config["train"]
        self.policy = make_policy(job.config, vecenv.driver_env, device)
        checkpoint = job.checkpoint
        if checkpoint:
            load_weights(self.policy, checkpoint.path)
        self.trainer = make_trainer(job.config, vecenv, self.policy, device, job.beat)
        if checkpoint:
            self._restore(checkpoint)
        self._episode_stats: dict[str, list[Any]] = {}
        self._evaluated_once = False

    def _restore(self, checkpoint: Checkpoint) -> None:
        optimizer = self.trainer.optimizer
        if self.job.restores("optimiser"):
            # Only the moments are restored; the learning rate and betas come from the current config.
            moments = read_tensors(checkpoint.companion(STATE))["optimiser"]
            optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
        if self.job.restores("step"):
            set_schedule(self.trainer, self.settings, checkpoint.step or 0)

    def run(self) -> None:
        job, trainer, total = self.job, self.trainer, self.settings["total_timesteps"]
        job.begin(trainer.global_step)
        while trainer.global_step < total and not job.stopping:
            learning_rate = self._epoch()
            job.warmed_up()
            step = trainer.global_step
            evaluating = step >= total or job.evaluation_due(step)
            saving = job.stopping or trainer.epoch % self.settings["checkpoint_interval"] == 0
            healthy = self._is_finite()
            reporting = trainer.epoch % (1 + trainer.epoch // THINNING_EPOCHS) == 0
            if evaluating or saving or reporting or not healthy:
                self._report(learning_rate)
            if not healthy:
                job.diverged("the weights are no longer finite")
            if evaluating:
                self._save(self._evaluate())
            elif saving:
                self._save()
        self._save()

    def _epoch(self) -> float:
        trainer = self.trainer
        for name, values in trainer.evaluate().items():
            self._episode_stats.setdefault(name, []).extend(values)
        trainer.stats.clear()
        learning_rate = float(trainer.optimizer.param_groups[0]["lr"])
        trainer.last_log_time = 0  # otherwise PuffeRL rate-limits logging and withholds this epoch's losses
        trainer.train()
        return learning_rate

    def _is_finite(self) -> bool:
        with torch.no_grad():
            return bool(torch.stack([weights.sum() for weights in self.policy.parameters()]).isfinite().all())

    def _report(self, learning_rate: float) -> None:
        logged, self._episode_stats = self._episode_stats, {}
        counts = logged.pop("n", [])
        means = {
            name: np.average(values, weights=counts if len(counts) == len(values) and any(counts) else None)
            for name, values in logged.items()
            if values and isinstance(values[0], (int, float, np.number, np.bool_))
        }
        metrics = {**self.trainer.losses, **with_aliases(means, self.job.config["metrics"])}
        self.job.report(
            self.trainer.global_step, {**metrics, "learning_rate": learning_rate, "epoch": self.trainer.epoch}
        )

    def _evaluate(self) -> dict[str, float]:
        settings = self.job.config["eval"]
        arguments = self.job, self.policy, self.device, settings["seed"], settings["episodes"]
        if self._evaluated_once:
            return dict(evaluate_policy(*arguments)["metrics"])
        self._evaluated_once = True
        with self.job.warming_up():
            return dict(evaluate_policy(*arguments)["metrics"])

    def _save(self, evaluation: dict[str, float] | None = None) -> None:
        weights = {name: value.cpu() for name, value in self.policy.state_dict().items()}
        state = {"optimiser": _to_plain_dicts(self.trainer.optimizer.state_dict()["state"])}
        writers = {".pt": partial(write_policy, weights, self.job.config), STATE: partial(torch.save, state)}
        self.job.save(writers, HOLDS, evaluation)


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
