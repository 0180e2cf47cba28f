"""Frame stacking for a VecEnv."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from engines.mlx_baselines.common.preprocessing import Space, is_image_space, is_image_space_channels_first
from engines.mlx_baselines.common.refusals import Invalid, unsupported
from engines.mlx_baselines.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvObs,
    VecEnvStepReturn,
    VecEnvWrapper,
)


class VecFrameStack(VecEnvWrapper):
    """Joins frames along the channel axis, oldest first, with zeros before an episode's start.

    Each part of a Dict is stacked by itself, and `channels_order` may then be a dictionary too.
    """

    def __init__(
        self, venv: VecEnv, n_stack: int, channels_order: str | Mapping[str, str | None] | None = None
    ) -> None:
        super().__init__(venv)
        if n_stack < 1:
            raise Invalid(f"n_stack is {n_stack}; use 1 or more")
        space, sizes = venv.observation_space, (n_stack, self.num_envs)
        self._stack: _Frames | _DictFrames = (
            _DictFrames(space, sizes, channels_order)
            if isinstance(space, spaces.Dict)
            else _Frames(space, sizes, channels_order)
        )
        self.observation_space = self._stack.space

    def reset(self) -> VecEnvObs:
        return self._stack.push(self.venv.reset(), np.ones(self.num_envs, bool))

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        for index in np.flatnonzero(dones):
            if (last := infos[index].get("terminal_observation")) is not None:
                infos[index]["terminal_observation"] = self._stack.ending_with(last, int(index))
        return self._stack.push(observations, np.asarray(dones, bool)), rewards, dones, infos


class _Frames:
    def __init__(self, space: Space, sizes: tuple[int, int], order: object) -> None:
        if not isinstance(space, spaces.Box):
            unsupported(f"stacking {space}", "use gymnasium.wrappers.FrameStackObservation")
        if order not in (None, "first", "last"):
            raise Invalid(f"channels_order is {order!r}; use first, last or None")
        detected = order is None and is_image_space(space) and is_image_space_channels_first(space)
        self._axis = -len(space.shape) if detected or order == "first" else -1
        self._frames = np.zeros((*sizes, *space.shape), space.dtype)
        low, high = (np.concatenate([bound] * sizes[0], self._axis) for bound in (space.low, space.high))
        self.space = spaces.Box(low, high, dtype=low.dtype.type)

    def push(self, observations: VecEnvObs, starts: NDArray[np.bool_]) -> VecEnvObs:
        self._frames[:-1] = self._frames[1:]
        self._frames[:, starts] = 0
        self._frames[-1] = observations
        return np.concatenate(self._frames, self._axis)

    def ending_with(self, last: VecEnvObs, index: int) -> VecEnvObs:
        return np.concatenate([*self._frames[1:, index], last], self._axis)


class _DictFrames:
    def __init__(self, space: spaces.Dict, sizes: tuple[int, int], order: object) -> None:
        orders = order if isinstance(order, Mapping) else dict.fromkeys(space, order)
        if unknown := set(orders) - set(space):
            raise Invalid(f"channels_order has {', '.join(sorted(unknown))}; use the keys {', '.join(space)}")
        self._parts = {key: _Frames(part, sizes, orders.get(key)) for key, part in space.items()}
        self.space = spaces.Dict([(key, part.space) for key, part in self._parts.items()])

    def push(self, observations: VecEnvObs, starts: NDArray[np.bool_]) -> VecEnvObs:
        return {key: part.push(observations[key], starts) for key, part in self._parts.items()}

    def ending_with(self, last: VecEnvObs, index: int) -> VecEnvObs:
        return {key: part.ending_with(last[key], index) for key, part in self._parts.items()}
