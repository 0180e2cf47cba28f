"""Between a network's flat actions and those of any Gymnasium action space."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from engines.gym.constants import PLACEHOLDER_BOUND
from engines.runtime import JobError


class Actions:
    """`flat` is the space that the network acts in: choices from 0, or numbers within -1 to 1.

    A Box that is not `scaled` is acted on in its own units. By default, that is one without true bounds.
    """

    def __init__(self, space: spaces.Space[Any], scaled: bool | None = None) -> None:
        self.space: Any = space
        self.scaled = False
        self.flat: spaces.Space[Any]
        if isinstance(space, spaces.Discrete):
            self.kind, self.flat = "discrete", spaces.Discrete(int(space.n))
        elif isinstance(space, spaces.MultiDiscrete):
            self.kind, self.flat = "multi-discrete", spaces.MultiDiscrete(space.nvec.ravel())
        elif isinstance(space, spaces.MultiBinary):
            self.kind, self.flat = "multi-discrete", spaces.MultiDiscrete([2] * spaces.flatdim(space))
        elif isinstance(space, spaces.Box):
            self._fit_box(space, scaled)
        else:
            raise JobError(
                f"its actions are a {type(space).__name__}, which no engine takes; add an ActionWrapper "
                "that makes them a Box, Discrete or MultiDiscrete to `wrappers`"
            )

    def _fit_box(self, space: spaces.Box, scaled: bool | None) -> None:
        self.low, self.high = space.low.astype(np.float64), space.high.astype(np.float64)
        self.rounded = not np.issubdtype(space.dtype, np.floating)
        bounded = bool(np.all(np.abs([self.low, self.high]) < PLACEHOLDER_BOUND))
        self.scaled = bounded if scaled is None else scaled
        if self.scaled:
            # Half a unit more at each end gives every whole number an equal share of the range.
            self.centre, self.half_range = (
                (self.high + self.low) / 2,
                (self.high - self.low + self.rounded) / 2,
            )
        else:
            # An untrained policy starts at a bound rather than beyond it, where no action would differ.
            self.centre = np.zeros(space.shape) if bounded else np.clip(0.0, self.low, self.high)
            self.half_range = np.ones(space.shape)
        limit = 1.0 if self.scaled else np.inf
        self.kind = "bounded" if self.scaled else "unbounded"
        self.flat = spaces.Box(-limit, limit, (spaces.flatdim(space),), np.float32)

    def decode(self, actions: NDArray[Any]) -> NDArray[Any]:
        """The environment's actions, for a batch of the network's."""
        space = self.space
        actions = np.reshape(actions, (len(actions), *space.shape))
        if not isinstance(space, spaces.Box):
            return np.asarray(actions + getattr(space, "start", 0), space.dtype)
        scaled = self.centre + self.half_range * actions
        return np.asarray(
            np.clip(np.rint(scaled) if self.rounded else scaled, self.low, self.high), space.dtype
        )
