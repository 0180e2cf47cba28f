"""The lab's copies of an environment as the library's `VecEnv`."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from engines.gym.copies import Copies
from engines.gym.episodes import EpisodeLog
from engines.mlx_baselines.common.vec_env.base_vec_env import VecEnv, VecEnvObs, VecEnvStepReturn, stack


class LabVecEnv(VecEnv):
    def __init__(self, copies: Copies, resumed: bool) -> None:
        super().__init__(copies.count, copies.observation_space, copies.action_space)
        self.copies, self.log = copies, EpisodeLog(copies.count, resumed)

    def reset(self) -> VecEnvObs:
        seeds, self._seeds = self._seeds, [None] * self.num_envs
        return stack(self.copies.reset(dict(enumerate(seeds))), self.observation_space)

    def step_async(self, actions: NDArray[Any]) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        steps = self.copies.step(range(self.num_envs), self._actions)
        self.log.add(steps)
        infos = [
            {"terminal_observation": step.reached, "TimeLimit.truncated": step.truncated}
            if step.episode
            else {}
            for step in steps
        ]
        observations = stack([step.observation for step in steps], self.observation_space)
        rewards = np.array([step.reward for step in steps], np.float32)
        return observations, rewards, np.array([bool(info) for info in infos]), infos

    def close(self) -> None:
        self.copies.close()

    def _out_of_reach(self, *_: Any, **__: Any) -> NoReturn:
        raise AttributeError("the copies may be in other processes")

    get_attr = set_attr = env_method = env_is_wrapped = _out_of_reach
