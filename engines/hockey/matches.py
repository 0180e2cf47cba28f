"""Plays two players against each other."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engines.envs.hockey import rules
from engines.envs.hockey.games import Games, make_games
from engines.envs.hockey.rules import ACTIONS, GOAL_REWARD, Mode
from engines.hockey.players import Player

MAX_PARALLEL_OFFICIAL_GAMES = 64
RESULT = np.dtype([("winner", np.int64), ("side", np.int64), ("reward", np.float64), ("steps", np.int64)])


@dataclass(frozen=True)
class MatchSettings:
    backend: str = "fast"
    mode: Mode = Mode.NORMAL
    keep_mode: bool = True
    alternate: bool = True


class Match:
    """Rounds of `count` parallel games. Sides and serves alternate, so every four games are balanced."""

    def __init__(
        self, player: Player, opponent: Player, settings: MatchSettings, count: int, seed: int
    ) -> None:
        seeds = np.random.SeedSequence(seed).generate_state(3).tolist()
        self.games: Games = make_games(settings.backend, count, settings.mode, settings.keep_mode, seeds[0])
        self._policies = (
            player.make_policy(count, seeds[1], settings.keep_mode),
            opponent.make_policy(count, seeds[2], settings.keep_mode),
        )
        self._settings, self._played = settings, 0
        self.results = np.zeros(count, RESULT)

    def round(self) -> Iterator[None]:
        """Yields after each step. At its end `results` are complete, as the first player sees them."""
        games, count, limit = self.games, len(self.results), rules.time_limit(self._settings.mode)
        numbers, self._played = self._played + np.arange(count), self._played + count
        results = self.results = np.zeros(count, RESULT)
        # The training modes start the two sides differently.
        sides = results["side"] = (
            numbers // 2 % 2 * (self._settings.alternate and self._settings.mode is Mode.NORMAL)
        )
        games.reset(np.arange(count), numbers % 2)
        actions = np.zeros((count, 2, ACTIONS), np.float32)
        while len(live := np.flatnonzero(~games.over)):
            first = results["steps"][live] == 0
            for side, policy in zip((sides[live], 1 - sides[live]), self._policies, strict=True):
                actions[live, side] = policy.act(games.observations[live, side], live, first)
            games.step(actions)
            results["steps"][live] += 1
            results["reward"][live] += rules.closeness(games.observations[live, sides[live]], limit)
            yield
        results["winner"] = games.winners * (1 - 2 * sides)
        results["reward"] += GOAL_REWARD * results["winner"]


def play(
    player: Player, opponent: Player, settings: MatchSettings, games: int, seed: int, beat: Callable[[], None]
) -> NDArray[np.void]:
    max_parallel = min(
        player.max_parallel_games,
        opponent.max_parallel_games,
        MAX_PARALLEL_OFFICIAL_GAMES if settings.backend == "official" else games,
    )
    rounds = -(-games // max_parallel)
    match, results = Match(player, opponent, settings, -(-games // rounds), seed), []
    for _ in range(rounds):
        for _ in match.round():
            beat()
        results.append(match.results)
    return np.concatenate(results)[:games]


def record_of(results: NDArray[np.void]) -> NDArray[np.int64]:
    """Wins, draws and losses."""
    return np.bincount(1 - results["winner"], minlength=3)
