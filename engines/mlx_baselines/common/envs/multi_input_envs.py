"""A maze that takes both parts of a dictionary to see."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))  # left, down, right, up
MAX_STEPS = 100


class SimpleMultiObsEnv(gymnasium.Env[Any, Any]):
    """A walk along a grid's border to its last cell. `vec` tells the row, and `img` the column."""

    def __init__(
        self,
        num_col: int = 4,
        num_row: int = 4,
        random_start: bool = True,
        discrete_actions: bool = True,
        channel_last: bool = True,
    ) -> None:
        shape = (64, 64, 1) if channel_last else (1, 64, 64)
        self.observation_space = spaces.Dict(
            {"vec": spaces.Box(0, 1, (5,), np.float64), "img": spaces.Box(0, 255, shape, np.uint8)}
        )
        self.action_space = spaces.Discrete(4) if discrete_actions else spaces.Box(0, 1, (4,))
        self.random_start, self.discrete_actions = random_start, discrete_actions
        self._cells = [
            (row, column)
            for row in range(num_row)
            for column in range(num_col)
            if row in (0, num_row - 1) or column in (0, num_col - 1)
        ]
        # The same in every copy, so that what one teaches holds in the others.
        signs = np.random.default_rng(0)
        self._vectors, self._images = (
            signs.random((num_row, 5)),
            signs.integers(256, size=(num_col, *shape), dtype=np.uint8),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._cell = self._cells[self.np_random.integers(len(self._cells) - 1) if self.random_start else 0]
        self.count = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        down, right = MOVES[int(action if self.discrete_actions else np.argmax(action))]
        if (cell := (self._cell[0] + down, self._cell[1] + right)) in self._cells:
            self._cell = cell
        self.count += 1
        arrived = self._cell == self._cells[-1]
        return (
            self._observation(),
            1.0 if arrived else -0.1,
            arrived,
            self.count > MAX_STEPS,
            {"got_to_end": arrived},
        )

    def _observation(self) -> dict[str, Any]:
        return {"vec": self._vectors[self._cell[0]].copy(), "img": self._images[self._cell[1]].copy()}
