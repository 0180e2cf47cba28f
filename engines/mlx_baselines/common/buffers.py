"""The rollout buffer, and the names of all the buffers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from engines.mlx_baselines.common.arrays import Array
from engines.mlx_baselines.common.base_buffer import BaseBuffer, map_arrays, put
from engines.mlx_baselines.common.preprocessing import Space
from engines.mlx_baselines.common.replay_buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from engines.mlx_baselines.common.samples import (
    DictReplayBufferSamples,
    ReplayBufferSamples,
    RolloutBufferSamples,
)

if TYPE_CHECKING:
    pass

__all__ = [
    "BaseBuffer",
    "DictReplayBuffer",
    "DictReplayBufferSamples",
    "DictRolloutBuffer",
    "NStepReplayBuffer",
    "ReplayBuffer",
    "ReplayBufferSamples",
    "RolloutBuffer",
    "RolloutBufferSamples",
]


class RolloutBuffer(BaseBuffer):
    def __init__(
        self,
        buffer_size: int,
        observation_space: Space,
        action_space: Space,
        device: Any = "auto",
        gae_lambda: float = 1,
        gamma: float = 0.99,
        n_envs: int = 1,
    ) -> None:
        super().__init__(buffer_size, observation_space, action_space, device, n_envs)
        self.gae_lambda, self.gamma = gae_lambda, gamma
        self.episode_starts, self.values, self.log_probs = self._zeros(), self._zeros(), self._zeros()
        self.advantages, self.returns = self._zeros(), self._zeros()

    def add(
        self, obs: Array, action: Array, reward: Array, episode_start: Array, value: Array, log_prob: Array
    ) -> None:
        step = self.pos
        put(self.observations, step, obs)
        self.actions[step] = action.reshape(self.n_envs, -1)
        self.rewards[step], self.episode_starts[step] = reward, episode_start
        self.values[step], self.log_probs[step] = value.reshape(-1), log_prob
        self.pos += 1
        self.full = self.pos == self.buffer_size

    def compute_returns_and_advantage(self, last_values: Array, dones: Array) -> None:
        """Generalised advantage estimation (Schulman et al., 2015)."""
        discounts = self.gamma * (1 - np.concatenate([self.episode_starts[1:], dones[None]]))
        next_values = np.concatenate([self.values[1:], np.asarray(last_values).reshape(1, -1)])
        deltas, decay = self.rewards + discounts * next_values - self.values, discounts * self.gae_lambda
        advantage = 0.0
        for step in reversed(range(self.buffer_size)):
            self.advantages[step] = advantage = deltas[step] + decay[step] * advantage
        self.returns = self.advantages + self.values

    def get(self, batch_size: int | None = None) -> Iterator[RolloutBufferSamples]:
        """The whole rollout once, in shuffled batches."""
        if not self.full:
            raise ValueError(f"the rollout has {self.pos} of its {self.buffer_size} steps; fill it first")
        order = np.random.permutation(self.buffer_size * self.n_envs)
        size = int(batch_size or len(order))
        for start in range(0, len(order), size):
            yield self._get_samples(order[start : start + size])

    def _get_samples(self, batch_inds: Array) -> RolloutBufferSamples:
        envs, steps = np.divmod(batch_inds, self.buffer_size)
        stores = self.observations, self.actions, self.values, self.log_probs, self.advantages, self.returns
        return RolloutBufferSamples(*(map_arrays(lambda part: part[steps, envs], store) for store in stores))


class DictRolloutBuffer(RolloutBuffer):
    pass
