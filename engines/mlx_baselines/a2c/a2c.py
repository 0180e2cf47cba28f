"""Advantage actor-critic (Mnih et al., 2016)."""

from __future__ import annotations

from dataclasses import InitVar, dataclass
from typing import Any, Self

from engines.mlx_baselines.common.backend import mx
from engines.mlx_baselines.common.base_class import EnvChoice, PolicyChoice
from engines.mlx_baselines.common.buffers import RolloutBuffer, RolloutBufferSamples
from engines.mlx_baselines.common.hooks import MaybeCallback
from engines.mlx_baselines.common.on_policy_algorithm import OnPolicyAlgorithm, entropy_loss_of, standardised
from engines.mlx_baselines.common.schedules import Scheduled
from engines.mlx_baselines.common.updates import Measures, means


@dataclass(eq=False, repr=False)
class A2C(OnPolicyAlgorithm):
    policy: InitVar[PolicyChoice]
    env: InitVar[EnvChoice]
    learning_rate: Scheduled = 7e-4
    n_steps: int = 5
    gamma: float = 0.99
    gae_lambda: float = 1.0
    ent_coef: Scheduled = 0.0
    vf_coef: float = 0.5
    max_grad_norm: float = 0.5
    rms_prop_eps: float = 1e-5
    use_rms_prop: bool = True
    use_sde: bool = False
    sde_sample_freq: int = -1
    rollout_buffer_class: type[RolloutBuffer] | None = None
    rollout_buffer_kwargs: dict[str, Any] | None = None
    normalize_advantage: bool = False
    stats_window_size: int = 100
    tensorboard_log: str | None = None
    policy_kwargs: dict[str, Any] | None = None
    verbose: int = 0
    seed: int | None = None
    device: Any = "auto"
    _init_setup_model: InitVar[bool] = True

    def _setup_model(self) -> None:
        given = self.policy_kwargs or {}
        if self.use_rms_prop and "optimizer_class" not in given:
            options = {"eps": self.rms_prop_eps, **(given.get("optimizer_kwargs") or {})}
            self.policy_kwargs = given | {"optimizer_class": "RMSprop", "optimizer_kwargs": options}
        super()._setup_model()

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 100,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Rollouts are short, so it logs less often."""
        return super().learn(
            total_timesteps, callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        )

    def train(self) -> None:
        self._schedule_learning_rate()
        self._n_updates += 1
        (batch,) = self.rollout_buffer.get()
        self._record_rollout(means([self.update(batch, self._weights(), bool(self.normalize_advantage))]))

    def _step(self, samples: list[Any], numbers: Measures, normalize: bool) -> Measures:
        batch = RolloutBufferSamples(*samples)
        advantages = standardised(batch.advantages) if normalize else batch.advantages

        def loss() -> tuple[mx.array, Measures]:
            values, log_prob, entropy = self.policy.evaluate_actions(batch.observations, batch.actions)
            policy_loss = -(advantages * log_prob).mean()
            value_loss = mx.square(values.squeeze(1) - batch.returns).mean()
            entropy_loss = entropy_loss_of(entropy, log_prob)
            total = policy_loss + numbers["ent_coef"] * entropy_loss + numbers["vf_coef"] * value_loss
            return total, {"policy_loss": policy_loss, "value_loss": value_loss, "entropy_loss": entropy_loss}

        return self.policy.optimizer.minimise(loss, numbers["max_grad_norm"])
