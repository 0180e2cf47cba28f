"""Wrappers that change each observation by itself."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common.preprocessing import Space, is_image_space, is_image_space_channels_first
from engines.mlx_baselines.common.refusals import Invalid
from engines.mlx_baselines.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvObs,
    VecEnvStepReturn,
    VecEnvWrapper,
)


class _ObservationWrapper(VecEnvWrapper):
    @abstractmethod
    def _changed(self, observations: VecEnvObs) -> VecEnvObs:
        """For one observation or a batch."""

    def reset(self) -> VecEnvObs:
        return self._changed(self.venv.reset())

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        for info in infos:
            if "terminal_observation" in info:
                info["terminal_observation"] = self._changed(info["terminal_observation"])
        return self._changed(observations), rewards, dones, infos


class VecExtractDictObs(_ObservationWrapper):
    def __init__(self, venv: VecEnv, key: str) -> None:
        space = venv.observation_space
        if not isinstance(space, spaces.Dict) or key not in space.spaces:
            raise Invalid(f"the observations are {space}; give a Dict that has {key!r}")
        super().__init__(venv, space[key])
        self.key = key

    def _changed(self, observations: VecEnvObs) -> VecEnvObs:
        return observations[self.key]


class VecTransposeImage(_ObservationWrapper):
    """Puts the channels of images first, where they are last. Policies take either layout."""

    def __init__(self, venv: VecEnv, skip: bool = False) -> None:
        space = venv.observation_space
        if not (is_image_space(space) or isinstance(space, spaces.Dict)):
            raise Invalid(f"{space} has no image of bytes; leave out VecTransposeImage")
        super().__init__(venv, space if skip else self.transpose_space(space))
        self._moved = _channels_last(space) and not skip
        self._moved_keys = [
            key for key, part in getattr(space, "spaces", {}).items() if _channels_last(part) and not skip
        ]

    @classmethod
    def transpose_space(cls, observation_space: Space) -> Space:
        space = observation_space
        if isinstance(space, spaces.Dict):
            return spaces.Dict([(key, cls.transpose_space(part)) for key, part in space.items()])
        if isinstance(space, spaces.Box) and _channels_last(space):
            return spaces.Box(0, 255, cls.transpose_image(space.low).shape, np.uint8)
        return space

    @staticmethod
    def transpose_image(image: VecEnvObs) -> VecEnvObs:
        return np.moveaxis(image, -1, -3)

    def _changed(self, observations: VecEnvObs) -> VecEnvObs:
        if self._moved_keys:
            return {
                **observations,
                **{key: self.transpose_image(observations[key]) for key in self._moved_keys},
            }
        return self.transpose_image(observations) if self._moved else observations


def _channels_last(space: Space) -> bool:
    return is_image_space(space) and not is_image_space_channels_first(space)
