"""Finds where a NaN first appears."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.mlx_baselines.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvObs,
    VecEnvStepReturn,
    VecEnvWrapper,
)


class VecCheckNan(VecEnvWrapper):
    """Warns, or raises ValueError, when an action, an observation or a reward is not finite."""

    def __init__(
        self, venv: VecEnv, raise_exception: bool = False, warn_once: bool = True, check_inf: bool = True
    ) -> None:
        super().__init__(venv)
        self.raise_exception, self.warn_once, self.check_inf = raise_exception, warn_once, check_inf
        self._warned = False
        self._observations: VecEnvObs = None

    def reset(self) -> VecEnvObs:
        self._observations = self.venv.reset()
        self._check("the environment's reset", None, observations=self._observations)
        return self._observations

    def step_async(self, actions: NDArray[Any]) -> None:
        self._check("the model", self._observations, actions=actions)
        self._actions = actions
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        self._observations, rewards, dones, infos = self.venv.step_wait()
        self._check("the environment's step", self._actions, observations=self._observations, rewards=rewards)
        return self._observations, rewards, dones, infos

    def _check(self, source: str, given: Any, **values: Any) -> None:
        if self._warned and self.warn_once:
            return
        if found := [fault for name, value in values.items() for fault in self._faults(name, value)]:
            message = f"{', '.join(found)}; look at {source}" + (
                "" if given is None else f", which was given {given}"
            )
            if self.raise_exception:
                raise ValueError(message)
            self._warned = True
            warnings.warn(message, stacklevel=3)

    def _faults(self, name: str, value: Any) -> Iterator[str]:
        if isinstance(value, (dict, tuple)):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self._faults(f"{name}.{key}", part)
        elif np.isnan(value).any():
            yield f"found nan in {name}"
        elif self.check_inf and np.isinf(value).any():
            yield f"found inf in {name}"
