"""Flat actions for any Gymnasium action space."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray


def action_codec(space: spaces.Space[Any]) -> tuple[spaces.Space[Any], Callable[[Any], Any]]:
    """The space that the policy acts in, and the function that turns its actions into the environment's."""
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(int(space.n)), lambda action: int(action) + int(space.start)
    if isinstance(space, spaces.MultiDiscrete):
        flat = spaces.MultiDiscrete(space.nvec.ravel())
        return flat, lambda action: action.reshape(space.shape) + space.start
    if isinstance(space, spaces.MultiBinary):
        flat = spaces.MultiDiscrete([2] * spaces.flatdim(space))
        return flat, lambda action: action.reshape(space.shape).astype(space.dtype)
    if isinstance(space, spaces.Box):
        bounded = space.is_bounded()
        centre, half_range = (
            ((space.high + space.low) / 2, (space.high - space.low) / 2) if bounded else (0, 1)
        )
        limit = 1.0 if bounded else np.inf

        def decode(action: NDArray[Any]) -> Any:
            scaled = centre + half_range * action.reshape(space.shape)
            return np.clip(scaled, space.low, space.high).astype(space.dtype)

        return spaces.Box(-limit, limit, (spaces.flatdim(space),), np.float32), decode
    raise ValueError(f"action space {space} is not supported; wrap it as Box, Discrete or MultiDiscrete")
