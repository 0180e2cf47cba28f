"""Hockey as a native PufferEnv."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from engines.common.interfaces import Floats
from engines.envs.hockey.rules import GOAL_REWARD
from engines.hockey.features import Inputs
from engines.hockey.opponents import OUTCOMES
from engines.hockey.selfplay import Pool
from engines.hockey.training_env import HockeyEnvBatch
from engines.puffer.envs.base import EpisodicEnv, Logs, Transition


class Hockey(EpisodicEnv):
    """`env` is the config's table. A goal's reward is scaled to 1, where PufferLib clips rewards."""

    pool: Pool | None = None
    """For self-play, the trainer sets it before the first reset."""

    def __init__(self, buf: Any = None, seed: int | None = 0, stream: int = 0, **env: Any) -> None:
        inputs = Inputs(env)
        self.single_observation_space = Box(-np.inf, np.inf, (inputs.size,), np.float32)
        self.single_action_space = Box(-1.0, 1.0, (inputs.action_size,), np.float32)
        self.num_agents, self._env = env["num_envs"], env
        super().__init__(tuple(OUTCOMES), stream, buf)

    def reset(self, seed: int | None = None) -> tuple[Floats, Logs]:
        env_seed = int(self.seeds(seed).generate_state(1)[0])
        self._envs = HockeyEnvBatch(self._env, self._env["gamma"], env_seed, self.pool, bootstraps=False)
        self.observations[:] = self._envs.inputs
        return self.observations, []

    def step(self, actions: Floats) -> Transition:
        step = self._envs.step(actions)
        self.observations[:], self.terminals[:] = self._envs.inputs, step.terminated
        self.rewards[:] = step.rewards / GOAL_REWARD
        self.outcomes[:] = self._envs.winners[:, None] == list(OUTCOMES.values())
        return self.transition()


ENV = Hockey
