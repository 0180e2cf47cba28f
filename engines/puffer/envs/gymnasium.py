"""Copies of any Gymnasium environment as one PufferEnv."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from engines.common.actions import action_codec
from engines.puffer.envs.base import EpisodicEnv, Logs, Transition


class GymnasiumBatch(EpisodicEnv):
    """Observations are flattened, and bounded continuous actions are rescaled from [-1, 1].

    PufferLib's own emulation spends a step on each reset and lets values leak across a timeout.
    """

    def __init__(
        self,
        make: Callable[[], gymnasium.Env[Any, Any]],
        num_envs: int,
        reward_scale: float = 1.0,
        buf: Any = None,
        stream: int = 0,
    ) -> None:
        self.envs = [make() for _ in range(num_envs)]
        self._env_observation_space, self._env_action_space = (
            self.envs[0].observation_space,
            self.envs[0].action_space,
        )
        self.single_observation_space = spaces.Box(
            -np.inf, np.inf, (spaces.flatdim(self._env_observation_space),), np.float32
        )
        self.single_action_space, self._decode = action_codec(self._env_action_space)
        self.num_agents = num_envs
        super().__init__(("mean_reward", "episode_length"), stream, buf)
        self._reward_scale = reward_scale
        self._episode_totals = np.zeros((num_envs, 2))

    def reset(self, seed: int | None = None) -> tuple[NDArray[np.float32], Logs]:
        self._episode_totals.fill(0)
        for index, env_seed in enumerate(self.seeds(seed).generate_state(self.num_agents).tolist()):
            self._store_observation(index, self.envs[index].reset(seed=env_seed)[0])
        return self.observations, []

    def step(self, actions: NDArray[Any]) -> Transition:
        for index, env in enumerate(self.envs):
            observation, reward, terminated, truncated, _ = env.step(self._decode(actions[index]))
            self._episode_totals[index] += (float(reward), 1)
            self.rewards[index] = float(reward) * self._reward_scale
            self.terminals[index] = terminated or truncated
            if terminated or truncated:
                self.outcomes[index] = self._episode_totals[index]
                self._episode_totals[index] = 0
                observation, _ = env.reset()
            self._store_observation(index, observation)
        return self.transition()

    def _store_observation(self, index: int, observation: Any) -> None:
        self.observations[index] = spaces.flatten(self._env_observation_space, observation)

    def close(self) -> None:
        for env in self.envs:
            env.close()
