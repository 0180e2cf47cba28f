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
        self._observed, self._acted = self.envs[0].observation_space, self.envs[0].action_space
        self.single_observation_space = spaces.Box(
            -np.inf, np.inf, (spaces.flatdim(self._observed),), np.float32
        )
        self.single_action_space, self._decode = action_codec(self._acted)
        self.num_agents = num_envs
        super().__init__(("mean_reward", "episode_length"), stream, buf)
        self._reward_scale = reward_scale
        self._running = np.zeros((num_envs, 2))

    def reset(self, seed: int | None = None) -> tuple[NDArray[np.float32], Logs]:
        self._running.fill(0)
        for index, own_seed in enumerate(self.seeds(seed).generate_state(self.num_agents).tolist()):
            self._show(index, self.envs[index].reset(seed=own_seed)[0])
        return self.observations, []

    def step(self, actions: NDArray[Any]) -> Transition:
        for index, env in enumerate(self.envs):
            observation, reward, terminated, truncated, _ = env.step(self._decode(actions[index]))
            self._running[index] += (float(reward), 1)
            self.rewards[index] = float(reward) * self._reward_scale
            self.terminals[index] = terminated or truncated
            if terminated or truncated:
                self.outcomes[index] = self._running[index]
                self._running[index] = 0
                observation, _ = env.reset()
            self._show(index, observation)
        return self.transition()

    def _show(self, index: int, observation: Any) -> None:
        self.observations[index] = spaces.flatten(self._observed, observation)

    def close(self) -> None:
        for env in self.envs:
            env.close()
