"""Proximal policy optimisation (Schulman et al., 2017)."""

from __future__ import annotations

import warnings
from dataclasses import InitVar, dataclass
from typing import Any

from engines.mlx_baselines.common.arrays import to_mlx
from engines.mlx_baselines.common.backend import mx
from engines.mlx_baselines.common.base_class import EnvChoice, PolicyChoice
from engines.mlx_baselines.common.buffers import RolloutBuffer, RolloutBufferSamples
from engines.mlx_baselines.common.on_policy_algorithm import OnPolicyAlgorithm, entropy_loss_of, standardised
from engines.mlx_baselines.common.refusals import Invalid
from engines.mlx_baselines.common.schedules import FloatSchedule, Scheduled, as_schedule
from engines.mlx_baselines.common.updates import Measures, means

KL_MARGIN = 1.5


@dataclass(eq=False, repr=False)
class PPO(OnPolicyAlgorithm):
    policy: InitVar[PolicyChoice]
    env: InitVar[EnvChoice]
    learning_rate: Scheduled = 3e-4
    n_steps: int = 2048
    batch_size: int = 64
    n_epochs: int = 10
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip_range: Scheduled = 0.2
    clip_range_vf: Scheduled | None = None
    normalize_advantage: bool = True
    ent_coef: Scheduled = 0.0
    vf_coef: float = 0.5
    max_grad_norm: float = 0.5
    use_sde: bool = False
    sde_sample_freq: int = -1
    rollout_buffer_class: type[RolloutBuffer] | None = None
    rollout_buffer_kwargs: dict[str, Any] | None = None
    target_kl: float | None = None
    stats_window_size: int = 100
    tensorboard_log: str | None = None
    policy_kwargs: dict[str, Any] | None = None
    verbose: int = 0
    seed: int | None = None
    device: Any = "auto"
    _init_setup_model: InitVar[bool] = True

    def _build(self) -> None:
        rollout = self.n_steps * self.n_envs
        if self.normalize_advantage and min(self.batch_size, rollout) < 2:
            raise Invalid("one advantage cannot be normalised; raise batch_size and n_steps above 1")
        if self.env and (left_over := rollout % self.batch_size):
            warnings.warn(
                f"a rollout is {rollout} steps, so there will be a truncated mini-batch of size {left_over}; "
                f"choose a batch_size that divides {rollout}",
                stacklevel=1,
            )
        self.clip_range = FloatSchedule(self.clip_range)
        if self.clip_range_vf is not None:
            self.clip_range_vf = FloatSchedule(self.clip_range_vf)
        super()._build()

    def train(self) -> None:
        self._schedule_learning_rate()
        clips = {"clip_range": self.clip_range, "clip_range_vf": self.clip_range_vf}
        progress = self._current_progress_remaining
        ranges = {name: as_schedule(clip)(progress) for name, clip in clips.items() if clip is not None}
        numbers = to_mlx(ranges | self._weights())
        updates: list[Measures] = []
        for _ in range(int(self.n_epochs)):
            first = len(updates)
            self._n_updates += 1
            if not self._epoch(numbers, updates):
                break
        latest = {"approx_kl": means(updates[first:])["approx_kl"], "loss": means(updates[-1:])["loss"]}
        self._record_rollout(means(updates) | latest | ranges)

    def _epoch(self, numbers: Measures, updates: list[Measures]) -> bool:
        """Whether the policy stayed within target_kl. The update that finds it exceeded is undone."""
        for batch in self.rollout_buffer.get(self.batch_size):
            before = {} if self.target_kl is None else self.update.snapshot()
            updates.append(self.update(batch, numbers, bool(self.normalize_advantage)))
            if self.target_kl is not None and updates[-1]["approx_kl"] > KL_MARGIN * self.target_kl:
                self.update.restore(before)
                return False
        return True

    def _step(self, samples: list[Any], numbers: Measures, normalize: bool) -> Measures:
        batch, clip = RolloutBufferSamples(*samples), numbers["clip_range"]
        advantages = standardised(batch.advantages) if normalize else batch.advantages

        def loss() -> tuple[mx.array, Measures]:
            values, log_prob, entropy = self.policy.evaluate_actions(batch.observations, batch.actions)
            values, log_ratio = values.squeeze(1), log_prob - batch.old_log_prob
            ratio = mx.exp(log_ratio)
            policy_loss = -mx.minimum(
                advantages * ratio, advantages * mx.clip(ratio, 1 - clip, 1 + clip)
            ).mean()
            if (clip_vf := numbers.get("clip_range_vf")) is not None:
                values = batch.old_values + mx.clip(values - batch.old_values, -clip_vf, clip_vf)
            value_loss = mx.square(values - batch.returns).mean()
            entropy_loss = entropy_loss_of(entropy, log_prob)
            total = policy_loss + numbers["ent_coef"] * entropy_loss + numbers["vf_coef"] * value_loss
            return total, {
                "loss": total,
                "policy_gradient_loss": policy_loss,
                "value_loss": value_loss,
                "entropy_loss": entropy_loss,
                "approx_kl": (ratio - 1 - log_ratio).mean(),
                "clip_fraction": (mx.abs(ratio - 1) > clip).mean(),
            }

        return self.policy.optimizer.minimise(loss, numbers["max_grad_norm"])
