"""Deep Q-learning (Mnih et al., 2015)."""

from __future__ import annotations

import warnings
from dataclasses import InitVar, dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common.arrays import Array
from engines.mlx_baselines.common.backend import mx, nn
from engines.mlx_baselines.common.base_class import EnvChoice, PolicyChoice
from engines.mlx_baselines.common.buffers import ReplayBuffer
from engines.mlx_baselines.common.off_policy_algorithm import OffPolicyAlgorithm
from engines.mlx_baselines.common.preprocessing import as_batch, one_hot
from engines.mlx_baselines.common.samples import Transitions
from engines.mlx_baselines.common.schedules import LinearSchedule, Schedule, Scheduled
from engines.mlx_baselines.common.updates import Measures
from engines.mlx_baselines.common.weights import follow
from engines.mlx_baselines.dqn.policies import CnnPolicy, DQNPolicy, MlpPolicy, MultiInputPolicy

POLICIES = {"MlpPolicy": MlpPolicy, "CnnPolicy": CnnPolicy, "MultiInputPolicy": MultiInputPolicy}


@dataclass(eq=False, repr=False)
class DQN(OffPolicyAlgorithm[DQNPolicy]):
    policy: InitVar[PolicyChoice]
    env: InitVar[EnvChoice]
    learning_rate: Scheduled = 1e-4
    buffer_size: int = 1_000_000
    learning_starts: int = 100
    batch_size: int = 32
    tau: float = 1.0
    gamma: float = 0.99
    train_freq: int | tuple[int, str] = 4
    gradient_steps: int = 1
    replay_buffer_class: type[ReplayBuffer] | None = None
    replay_buffer_kwargs: dict[str, Any] | None = None
    optimize_memory_usage: bool = False
    n_steps: int = 1
    target_update_interval: int = 10_000
    exploration_fraction: float = 0.1
    exploration_initial_eps: float = 1.0
    exploration_final_eps: float = 0.05
    max_grad_norm: float = 10
    stats_window_size: int = 100
    tensorboard_log: str | None = None
    policy_kwargs: dict[str, Any] | None = None
    verbose: int = 0
    seed: int | None = None
    device: Any = "auto"
    _init_setup_model: InitVar[bool] = True

    policy_aliases = POLICIES
    action_spaces = (spaces.Discrete,)
    progress = (*OffPolicyAlgorithm.progress, "exploration_rate", "_n_calls")
    exploration_rate = 0.0
    _n_calls = 0

    def _build(self) -> None:
        super()._build()
        if self.n_envs > self.target_update_interval:
            warnings.warn(
                "The number of environments used is greater than target_update_interval, so the target moves "
                f"every {self.n_envs} steps; raise the interval to that",
                stacklevel=1,
            )
        self.q_net, self.q_net_target = self.policy.q_net, self.policy.q_net_target
        self.exploration_schedule: Schedule = LinearSchedule(
            self.exploration_initial_eps, self.exploration_final_eps, self.exploration_fraction
        )

    def _parts(self) -> dict[str, Any]:
        return {"policy": self.policy, "policy.optimizer": self.policy.optimizer}

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, Any]:
        if deterministic or np.random.random() >= self.exploration_rate:
            return super().predict(observation, state, episode_start, deterministic)
        batch, vectorized = as_batch(observation, self.observation_space)
        count = len(next(iter(batch.values())) if isinstance(batch, dict) else batch)
        actions = np.array([self.action_space.sample() for _ in range(count)])
        return actions if vectorized else actions[0, ...], state

    def _on_step(self) -> None:
        self._n_calls += 1
        if self._n_calls % max(self.target_update_interval // self.n_envs, 1) == 0:
            with mx.stream(self.device):
                follow(self.q_net_target, self.q_net, self.tau)
                mx.eval(self.q_net_target)
        self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        self.logger.record("rollout/exploration_rate", self.exploration_rate)

    def _learn_from(self, batch: Transitions, discounts: Array, gradient_step: int) -> Measures:
        return self.update(batch, discounts, self.max_grad_norm)

    def _step(self, samples: list[Any], discounts: mx.array, max_grad_norm: mx.array) -> Measures:
        batch = Transitions(*samples)
        best_next = self.q_net_target(batch.next_observations).max(axis=1, keepdims=True)
        targets = batch.rewards + (1 - batch.dones) * discounts * best_next

        def loss() -> tuple[mx.array, Measures]:
            values = self.q_net(batch.observations)
            chosen = (values * one_hot(batch.actions, values.shape[1])).sum(axis=1, keepdims=True)
            error = nn.losses.smooth_l1_loss(chosen, targets)
            return error, {"loss": error}

        return self.policy.optimizer.minimise(loss, max_grad_norm)
