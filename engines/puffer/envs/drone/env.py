"""The drone environment as a native PufferEnv."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from engines.envs.drone import physics
from engines.envs.randomness import generator_from
from engines.puffer.constants import MAX_EVAL_AGENTS
from engines.puffer.envs.base import EpisodicEnv, Logs, Transition


class Drone(EpisodicEnv):
    """`num_envs` arenas of `num_drones` quadrotors. An action is four motor commands in [-1, 1]."""

    def __init__(
        self, num_envs: int = 1, num_drones: int = 4, buf: Any = None, seed: int | None = 0, stream: int = 0
    ) -> None:
        self.single_observation_space = Box(-np.inf, np.inf, (physics.OBSERVATIONS,), np.float32)
        self.single_action_space = Box(-1.0, 1.0, (4,), np.float32)
        self.num_agents = num_envs * num_drones
        super().__init__(physics.OUTCOMES, stream, buf)
        self.arenas = np.zeros((num_envs, num_drones), physics.DRONE)
        self._generator = generator_from(self.seeds(seed))

    @classmethod
    def evaluation_options(cls, options: dict[str, Any], episodes: int) -> dict[str, Any]:
        return {**options, "num_envs": math.ceil(min(episodes, MAX_EVAL_AGENTS) / options["num_drones"])}

    def reset(self, seed: int | None = None) -> tuple[NDArray[np.float32], Logs]:
        if seed is not None:
            self._generator = generator_from(self.seeds(seed))
        self.arenas.fill(0)
        physics.reset(self.arenas, self._generator, self.observations)
        return self.observations, []

    def step(self, actions: NDArray[np.float32]) -> Transition:
        self.actions[:] = actions
        physics.step(
            self.arenas,
            self._generator,
            self.actions,
            self.observations,
            self.rewards,
            self.terminals,
            self.outcomes,
        )
        return self.transition()


ENV = Drone
