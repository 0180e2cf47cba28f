"""Frame stacking for a VecEnv."""

from __future__ import annotations

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common.preprocessing import is_image_space, is_image_space_channels_first
from engines.mlx_baselines.common.refusals import unsupported
from engines.mlx_baselines.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvObs,
    VecEnvStepReturn,
    VecEnvWrapper,
)


class VecFrameStack(VecEnvWrapper):
    """Joins frames along the channel axis, oldest first, with zeros before an episode's start."""

    def __init__(self, venv: VecEnv, n_stack: int, channels_order: str | None = None) -> None:
        super().__init__(venv)
        space = venv.observation_space
        if not isinstance(space, spaces.Box):
            unsupported(f"stacking {space}", "use gymnasium.wrappers.FrameStackObservation")
        if channels_order not in (None, "first", "last"):
            raise ValueError(f"channels_order is {channels_order!r}; use first, last or None")
        detected = channels_order is None and is_image_space(space) and is_image_space_channels_first(space)
        self._axis = -len(space.shape) if detected or channels_order == "first" else -1
        self._frames = np.zeros((n_stack, self.num_envs, *space.shape), space.dtype)
        low, high = (np.concatenate([bound] * n_stack, self._axis) for bound in (space.low, space.high))
        self.observation_space = spaces.Box(low, high, dtype=low.dtype.type)

    def reset(self) -> VecEnvObs:
        self._frames[:-1], self._frames[-1] = 0, self.venv.reset()
        return np.concatenate(self._frames, self._axis)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self._frames[:-1] = self._frames[1:]
        for index in np.flatnonzero(dones):
            if (last := infos[index].get("terminal_observation")) is not None:
                infos[index]["terminal_observation"] = np.concatenate(
                    [*self._frames[:-1, index], last], self._axis
                )
            self._frames[:, index] = 0
        self._frames[-1] = observations
        return np.concatenate(self._frames, self._axis), rewards, dones, infos
