"""Twin delayed deep deterministic policy gradients (Fujimoto et al., 2018)."""

from __future__ import annotations

from dataclasses import InitVar, dataclass
from typing import Any

from gymnasium import spaces

from engines.mlx_baselines.common.arrays import Array, standard_normal
from engines.mlx_baselines.common.backend import mx
from engines.mlx_baselines.common.base_class import EnvChoice, PolicyChoice
from engines.mlx_baselines.common.buffers import ReplayBuffer
from engines.mlx_baselines.common.noise import ActionNoise
from engines.mlx_baselines.common.off_policy_algorithm import OffPolicyAlgorithm
from engines.mlx_baselines.common.samples import Transitions
from engines.mlx_baselines.common.schedules import Scheduled
from engines.mlx_baselines.common.updates import Measures
from engines.mlx_baselines.common.weights import follow
from engines.mlx_baselines.td3.policies import CnnPolicy, MlpPolicy, MultiInputPolicy, TD3Policy

POLICIES = {"MlpPolicy": MlpPolicy, "CnnPolicy": CnnPolicy, "MultiInputPolicy": MultiInputPolicy}


@dataclass(eq=False, repr=False)
class TD3(OffPolicyAlgorithm[TD3Policy]):
    policy: InitVar[PolicyChoice]
    env: InitVar[EnvChoice]
    learning_rate: Scheduled = 1e-3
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
    policy_delay: int = 2
    target_policy_noise: float = 0.2
    target_noise_clip: float = 0.5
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
        self.actor, self.actor_target = self.policy.actor, self.policy.actor_target
        self.critic, self.critic_target = self.policy.critic, self.policy.critic_target

    def _parts(self) -> dict[str, Any]:
        optimizers = {"actor.optimizer": self.actor.optimizer, "critic.optimizer": self.critic.optimizer}
        return {"policy": self.policy, **optimizers}

    def _learn_from(self, batch: Transitions, discounts: Array, gradient_step: int) -> Measures:
        noise = self.target_policy_noise * standard_normal(batch.actions.shape)
        noise = noise.clip(-self.target_noise_clip, self.target_noise_clip)
        return self.update(batch, noise, discounts, self.tau, self._n_updates % self.policy_delay == 0)

    def _step(
        self, samples: list[Any], noise: mx.array, discounts: mx.array, tau: mx.array, update_actor: bool
    ) -> Measures:
        batch = Transitions(*samples)
        next_actions = mx.clip(self.actor_target(batch.next_observations) + noise, -1, 1)
        next_values = self.critic_target.least(batch.next_observations, next_actions)
        targets = batch.rewards + (1 - batch.dones) * discounts * next_values

        def critic_loss() -> tuple[mx.array, Measures]:
            error = self.critic.error(batch.observations, batch.actions, targets)
            return error, {"critic_loss": error}

        def actor_loss() -> tuple[mx.array, Measures]:
            loss = -self.critic.q1_forward(batch.observations, self.actor(batch.observations)).mean()
            return loss, {"actor_loss": loss}

        measures: Measures = self.critic.optimizer.minimise(critic_loss)
        if update_actor:
            measures |= self.actor.optimizer.minimise(actor_loss)
            self.critic.follow_features(self.actor)
            follow(self.critic_target, self.critic, tau)
            follow(self.actor_target, self.actor, tau)
        return measures
