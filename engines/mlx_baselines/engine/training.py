"""The callback through which a run reports, evaluates, saves and stops."""

from __future__ import annotations

from statistics import fmean
from typing import Any

from engines.mlx_baselines.common.hooks import BaseCallback
from engines.mlx_baselines.common.on_policy_algorithm import OnPolicyAlgorithm
from engines.mlx_baselines.engine.constants import ALWAYS_SAVED, MODEL, NORMALISER, REPLAY
from engines.mlx_baselines.engine.evaluation import play
from engines.runtime import Job

# Metrics are reported by step count, never by time, so that a seeded run is reproducible.
ROWS_PER_RUN = 500
MAX_STEPS_BETWEEN_ROWS = 5_000


class JobCallback(BaseCallback):
    """It acts between rollouts, when the weights have learned from every step that is counted."""

    _reads_locals = False

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        self._total: int = job.config["train"]["total_timesteps"]
        self._report_interval = min(max(self._total // ROWS_PER_RUN, 1), MAX_STEPS_BETWEEN_ROWS)
        self._last_trained_step = job.step

    def _on_step(self) -> bool:
        self.job.warmed_up()
        return not self.job.stopping

    def _on_rollout_start(self) -> None:
        self._last_trained_step = step = self.model.num_timesteps
        if self.job.evaluation_due(step):
            self._save(evaluating=True)
        elif step // self._report_interval > self.job.step // self._report_interval:
            self._report()

    def _on_training_end(self) -> None:
        if (
            self.job.stopping
            and isinstance(self.model, OnPolicyAlgorithm)
            and not self.model.rollout_buffer.full
        ):
            self.model.num_timesteps = self._last_trained_step
        self._save(evaluating=self.model.num_timesteps >= self._total)

    def _report(self) -> None:
        model = self.model
        if model.num_timesteps == self.job.step:
            return
        metrics = {name.partition("/")[2]: value for name, value in model.logger.name_to_value.items()}
        if "entropy_loss" in metrics:
            metrics["entropy"] = -metrics.pop("entropy_loss")
        if model.ep_info_buffer:
            for name, key in (("mean_reward", "r"), ("episode_length", "l")):
                metrics[name] = fmean(episode[key] for episode in model.ep_info_buffer)
        if model.ep_success_buffer:
            metrics["success_rate"] = fmean(model.ep_success_buffer)
        self.job.report(model.num_timesteps, metrics)

    def _save(self, evaluating: bool) -> None:
        job, model, normaliser = self.job, self.model, self.model.get_vec_normalize_env()
        self._report()
        model._check_weights()
        evaluation = None
        if evaluating:
            columns = play(job, model, normaliser, job.config["eval"]["seed"], job.config["eval"]["episodes"])
            evaluation = {name: fmean(values) for name, values in columns.items()}
        writers: dict[str, Any] = {MODEL: model.save}
        holds = list(ALWAYS_SAVED)
        if normaliser:
            writers[NORMALISER] = normaliser.save
            holds.append("normaliser")
        if hasattr(model, "replay_buffer"):
            writers[REPLAY] = model.save_replay_buffer
            holds.append("replay")
        job.save(writers, tuple(holds), evaluation)
        job.checkpoints.keep_only_last(REPLAY)
