"""Replay of sequences: one ring of steps for each game, of fixed size."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.common.interfaces import Indices

Array = NDArray[Any]
COLUMNS = "inputs", "actions", "rewards", "first", "terminal"
CANDIDATES = 256


class Replay:
    """A step holds inputs, and the action, reward and ending that led to them.

    An episode of n decisions takes n + 1 steps, so each game has a count of its own. A sequence may run
    from one episode into the next, which `first` marks, but never across the seam of its ring.
    """

    def __init__(self, capacity: int, games: int, input_size: int, action_size: int, seed: int) -> None:
        self.length = capacity // games
        shape = games, self.length
        # Unlike zeros, `full` takes its memory at once, so that any later growth is a leak.
        self.inputs = np.full((*shape, input_size), 0, np.float32)
        self.actions = np.full((*shape, action_size), 0, np.float32)
        self.rewards = np.zeros(shape, np.float32)
        self.first = np.zeros(shape, np.bool_)
        self.terminal = np.zeros(shape, np.bool_)
        self.written = np.zeros(games, np.int64)
        self._random = np.random.default_rng(seed)

    @property
    def held(self) -> Indices:
        return np.minimum(self.written, self.length)

    def begin(self, games: Indices, inputs: Array) -> None:
        """Starts an episode in each of these games."""
        self._write(games, inputs, 0, 0, True, False)

    def extend(self, actions: Array, rewards: Array, reached: Array, terminated: Array) -> None:
        """Adds a step to every game."""
        self._write(np.arange(len(self.written)), reached, actions, rewards, False, terminated)

    def sample(
        self, count: int, length: int, rewarding_share: float = 0, smoothing: float = 0
    ) -> tuple[Array, ...]:
        """Inputs, actions, rewards, first and terminal, each [length, count]."""
        games, centres = self._anywhere(count)
        if favoured := self._random.binomial(count, rewarding_share):
            games[:favoured], centres[:favoured] = self._rewarding(favoured)
        starts = centres - self._random.integers(length, size=count)
        starts = starts.clip((self.written - self.held)[games], self.written[games] - length)
        steps = starts + np.arange(length)[:, None]
        at = games, steps % self.length
        rewards = self._smoothed(games, steps, smoothing) if smoothing else self.rewards[at]
        return self.inputs[at], self.actions[at], rewards, self.first[at], self.terminal[at]

    def state(self) -> dict[str, Array]:
        """Every step, game after game and oldest first. A game's oldest step counts as a start."""
        held = self.held
        games, starts = np.repeat(np.arange(len(held)), held), held.cumsum() - held
        steps = np.arange(len(games)) + (self.written - held - starts)[games]
        state = {name: getattr(self, name)[games, steps % self.length] for name in COLUMNS}
        state["first"][starts[held > 0]] = True
        return state

    def restore(self, state: Mapping[str, Array]) -> None:
        """Deals the steps out evenly, so the number of games and the capacity may have changed."""
        games = len(self.written)
        share = len(state["first"]) // games
        each = min(share, self.length)
        for name in COLUMNS:
            column = getattr(self, name)[:, :each]
            dealt = state[name][: games * share].reshape(games, share, *column.shape[2:])
            column[:] = dealt[:, share - each :]
        self.first[:, 0] = True
        self.written[:] = each

    def _write(self, games: Indices, *values: Array | float) -> None:
        at = games, self.written[games] % self.length
        for name, value in zip(COLUMNS, values, strict=True):
            getattr(self, name)[at] = value
        self.written[games] += 1

    def _anywhere(self, count: int) -> tuple[Indices, Indices]:
        games = self._random.integers(len(self.written), size=count)
        return games, self.written[games] - 1 - self._random.integers(self.held[games])

    def _rewarding(self, count: int) -> tuple[Indices, Indices]:
        """Steps drawn by their squared reward from many candidates, which needs no index to maintain."""
        games, steps = self._anywhere(count * CANDIDATES)
        weights = self.rewards[games, steps % self.length].astype(np.float64) ** 2 + 1e-12
        picks = self._random.choice(len(weights), count, replace=False, p=weights / weights.sum())
        return games[picks], steps[picks]

    def _smoothed(self, games: Indices, steps: Indices, sigma: float) -> Array:
        """A Gaussian blur in time. Steps trade reward only within their episode, so its sum is unchanged."""
        reach = int(np.ceil(2 * sigma))
        kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
        kernel /= kernel.sum()
        oldest, newest = (self.written - self.held)[games], self.written[games] - 1
        own = self.rewards[games, steps % self.length]
        smoothed = own.copy()
        for direction in (-1, 1):
            joined = ~self.first[games, steps % self.length]
            for distance in range(1, reach + 1):
                others = steps + direction * distance
                at = games, others % self.length
                joined &= (others >= oldest) & (others <= newest) & ~self.first[at]
                smoothed += kernel[reach + distance] * joined * (self.rewards[at] - own)
        return smoothed
