"""Monitor, for a whole VecEnv."""

from __future__ import annotations

import warnings
from contextlib import suppress

import numpy as np

from engines.mlx_baselines.common.monitor import EpisodeLog, Monitor
from engines.mlx_baselines.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvObs,
    VecEnvStepReturn,
    VecEnvWrapper,
)


class VecMonitor(VecEnvWrapper):
    def __init__(
        self, venv: VecEnv, filename: str | None = None, info_keywords: tuple[str, ...] = ()
    ) -> None:
        super().__init__(venv)
        with suppress(AttributeError, NotImplementedError):  # not every VecEnv can be asked
            if venv.env_is_wrapped(Monitor)[0]:
                warnings.warn(
                    "the environments have a Monitor, whose statistics VecMonitor overwrites; use only one",
                    stacklevel=2,
                )
        self.info_keywords = info_keywords
        self._log = EpisodeLog(filename, None, info_keywords)
        self.episode_returns, self.episode_lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, int)

    def reset(self) -> VecEnvObs:
        self.episode_returns[:] = self.episode_lengths[:] = 0
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self.episode_returns += rewards
        self.episode_lengths += 1
        for index in np.flatnonzero(dones):
            extras = {key: infos[index][key] for key in self.info_keywords}
            episode = self._log.add(self.episode_returns[index], self.episode_lengths[index], extras)
            infos[index]["episode"] = episode
            self.episode_returns[index] = self.episode_lengths[index] = 0
        return observations, rewards, dones, infos
