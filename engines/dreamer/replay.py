"""A replay buffer of sequences: one fixed-size ring buffer for each game."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.common.interfaces import Indices

Array = NDArray[Any]
COLUMNS = "inputs", "actions", "rewards", "first", "terminal"
CANDIDATES_PER_SAMPLE = 256


class Replay:
    """A step holds inputs, and the action, reward and termination that led to them.

    An episode of n decisions takes n + 1 steps, so each game has a count of its own. A sequence may run
    from one episode into the next, which `first` marks, but never across the ring buffer's write position.
    """

    def __init__(
        self, capacity: int, games: int, input_size: int, action_size: int, seed: int, images: bool = False
    ) -> None:
        self.length = capacity // games
        shape = games, self.length
        # Unlike `zeros`, `full` commits its memory at once, so any later growth is a real leak.
        self.inputs = np.full((*shape, input_size), 0, np.uint8 if images else np.float32)
        self.actions = np.full((*shape, action_size), 0, np.float32)
        self.rewards = np.zeros(shape, np.float32)
        self.first = np.zeros(shape, np.bool_)
        self.terminal = np.zeros(shape, np.bool_)
        self.written = np.zeros(games, np.int64)
        self._rng = np.random.default_rng(seed)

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
        games, centres = self._sample_uniform(count)
        if num_prioritised := self._rng.binomial(count, rewarding_share):
            games[:num_prioritised], centres[:num_prioritised] = self._sample_by_reward(num_prioritised)
        starts = centres - self._rng.integers(length, size=count)
        starts = starts.clip((self.written - self.held)[games], self.written[games] - length)
        steps = starts + np.arange(length)[:, None]
        at = games, steps % self.length
        rewards = self._smoothed_rewards(games, steps, smoothing) if smoothing else self.rewards[at]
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
        """Splits the steps evenly among the games, whose number and capacity may have changed."""
        games = len(self.written)
        per_game = len(state["first"]) // games
        num_kept = min(per_game, self.length)
        for name in COLUMNS:
            column = getattr(self, name)[:, :num_kept]
            split = state[name][: games * per_game].reshape(games, per_game, *column.shape[2:])
            column[:] = split[:, per_game - num_kept :]
        self.first[:, 0] = True
        self.written[:] = num_kept

    def _write(self, games: Indices, *values: Array | float) -> None:
        at = games, self.written[games] % self.length
        for name, value in zip(COLUMNS, values, strict=True):
            getattr(self, name)[at] = value
        self.written[games] += 1

    def _sample_uniform(self, count: int) -> tuple[Indices, Indices]:
        games = self._rng.integers(len(self.written), size=count)
        return games, self.written[games] - 1 - self._rng.integers(self.held[games])

    def _sample_by_reward(self, count: int) -> tuple[Indices, Indices]:
        """Steps drawn by their squared reward from many candidates, which needs no index to maintain."""
        games, steps = self._sample_uniform(count * CANDIDATES_PER_SAMPLE)
        weights = self.rewards[games, steps % self.length].astype(np.float64) ** 2 + 1e-12
        picks = self._rng.choice(len(weights), count, replace=False, p=weights / weights.sum())
        return games[picks], steps[picks]

    def _smoothed_rewards(self, games: Indices, steps: Indices, sigma: float) -> Array:
        """Gaussian smoothing of rewards over time, within each episode, so that its return is unchanged."""
        radius = int(np.ceil(2 * sigma))
        kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
        kernel /= kernel.sum()
        oldest, newest = (self.written - self.held)[games], self.written[games] - 1
        rewards = self.rewards[games, steps % self.length]
        smoothed = rewards.copy()
        for direction in (-1, 1):
            same_episode = ~self.first[games, steps % self.length]
            for distance in range(1, radius + 1):
                others = steps + direction * distance
                at = games, others % self.length
                same_episode &= (others >= oldest) & (others <= newest) & ~self.first[at]
                smoothed += kernel[radius + distance] * same_episode * (self.rewards[at] - rewards)
        return smoothed
