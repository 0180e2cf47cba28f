"""The callback through which a run reports, evaluates, saves and stops."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from engines.common.policy_files import embed
from engines.gym.evaluation import score
from engines.mlx_baselines.common.hooks import BaseCallback
from engines.mlx_baselines.common.on_policy_algorithm import OnPolicyAlgorithm
from engines.mlx_baselines.common.saved_normaliser import SavedNormaliser
from engines.mlx_baselines.engine.agent import MlxAgent
from engines.mlx_baselines.engine.constants import ALWAYS_SAVED, MAX_STEPS, MODEL, NORMALISER, REPLAY
from engines.runtime import Job
from engines.sizing import Sizes

# Metrics are reported by step count, never by time, so that a seeded run is reproducible.
ROWS_PER_RUN = 500
MAX_STEPS_BETWEEN_ROWS = 5_000


class JobCallback(BaseCallback):
    """It acts between rollouts, when the weights have learned from every step that is counted."""

    _reads_locals = False

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job
        train = job.config["train"]
        self._report_interval = min(max(train["total_timesteps"] // ROWS_PER_RUN, 1), MAX_STEPS_BETWEEN_ROWS)
        unit = job.config["vec"]["num_envs"] * train.get("train_freq", train.get("n_steps"))
        self._sizes = Sizes(train.get("learning_starts", 0) + 1, MAX_STEPS, unit)
        self._last_trained_step = job.step

    def _on_step(self) -> bool:
        self.job.warmed_up()
        return not self.job.stopping

    def _on_rollout_start(self) -> None:
        self._last_trained_step = step = self.model.num_timesteps
        episode_seconds = self.model.env.unwrapped.copies.episode_seconds
        self.model._total_timesteps = self.job.total_steps(step, self._sizes, episode_seconds)
        self.model._held_steps = self.job.config["train"].get("hold_steps", 0)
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
        self._save(evaluating=self.model.num_timesteps >= self.model._total_timesteps)

    def _report(self) -> None:
        model = self.model
        if model.num_timesteps == self.job.step:
            return
        metrics = {name.partition("/")[2]: value for name, value in model.logger.name_to_value.items()}
        if "entropy_loss" in metrics:
            metrics["entropy"] = -metrics.pop("entropy_loss")
        metrics |= model.env.unwrapped.log.means()
        self.job.report(model.num_timesteps, metrics)

    def _save(self, evaluating: bool) -> None:
        job, model, normaliser = self.job, self.model, self.model.get_vec_normalize_env()
        self._report()
        model._check_weights()
        writers: dict[str, Any] = {MODEL: self._write_model}
        holds = list(ALWAYS_SAVED)
        if normaliser:
            writers[NORMALISER] = normaliser.save
            holds.append("normaliser")
        if hasattr(model, "replay_buffer"):
            writers[REPLAY] = model.save_replay_buffer
            holds.append("replay")
        # For now only, since training's own observations come normalised.
        model.normaliser = SavedNormaliser.of(normaliser) if normaliser and normaliser.norm_obs else None
        if evaluating:
            job.save_then_evaluate(writers, tuple(holds), self._evaluate)
        else:
            job.save(writers, tuple(holds))
        model.normaliser = None
        job.checkpoints.keep_only_last(REPLAY)

    def _write_model(self, path: Path) -> None:
        self.model.save(path)
        embed(path, self.job.config)

    def _evaluate(self) -> dict[str, float]:
        settings = self.job.config["eval"]
        return dict(
            score(self.job, lambda _: MlxAgent(self.model), settings["seed"], settings["episodes"])["metrics"]
        )
