"""Assigns an opponent to each training game, and tracks the learner's results against them."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import Any

import numpy as np

from engines.common.interfaces import Flags, Floats, Indices, Policy
from engines.envs.hockey.rules import ACTIONS, MIRRORED_ACTION, MIRRORED_OBSERVATION
from engines.hockey.player_names import BOTS, MIXED, SELF
from engines.hockey.players import load_player
from engines.hockey.selfplay import Pool, Snapshot

RECENT_GAMES = 500
OUTCOMES = {"win_rate": 1, "draw_rate": 0, "loss_rate": -1}
# One draw from the pool serves several games, since each snapshot in play costs a forward pass.
SNAPSHOTS_IN_PLAY = 6


class Opponents:
    def __init__(self, env: dict[str, Any], seed: int, pool: Pool | None) -> None:
        count, names = env["num_envs"], BOTS if env["opponent"] in (MIXED, SELF) else (env["opponent"],)
        self._rng = np.random.default_rng(seed)
        self._fixed_opponents = {
            name if name in BOTS else "other": load_player(name).make_policy(
                count, seed + index, env["keep_mode"]
            )
            for index, name in enumerate(names)
        }
        self._pool, self._mirrored = pool, np.zeros((count, 1), bool)
        self._sampled_snapshots: list[Snapshot] = []
        self._opponent_of: list[str | Snapshot] = [""] * count
        self._game_masks: dict[str | Snapshot, Flags] = defaultdict(lambda: np.zeros(count, bool))
        self._recent: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=RECENT_GAMES))

    def assign(self, games: Indices) -> None:
        fixed_names = list(self._fixed_opponents)
        for game, (pool_draw, fixed_draw) in zip(
            games.tolist(), self._rng.random((len(games), 2)).tolist(), strict=True
        ):
            opponent: str | Snapshot = fixed_names[int(fixed_draw * len(fixed_names))]
            if self._pool and self._pool.snapshots and pool_draw >= self._pool.settings["weak_ratio"]:
                if not self._sampled_snapshots:
                    self._sampled_snapshots = [self._pool.sample(self._rng)] * max(
                        1, len(self._opponent_of) // SNAPSHOTS_IN_PLAY
                    )
                opponent = self._sampled_snapshots.pop()
            self._opponent_of[game] = opponent
            self._game_masks[opponent][game] = True
        if self._pool and self._pool.settings["mirror"]:
            self._mirrored[games] = self._rng.random((len(games), 1)) < 0.5

    def act(self, observations: Floats, first: Flags) -> Floats:
        actions = np.empty((len(observations), ACTIONS), np.float32)
        if mirroring := self._mirrored.any():
            observations = np.where(self._mirrored, observations * MIRRORED_OBSERVATION, observations)
        for opponent, mask in self._game_masks.items():
            player: Policy = self._fixed_opponents[opponent] if isinstance(opponent, str) else opponent.player
            games = np.flatnonzero(mask)
            actions[games] = player.act(observations[games], games, first[games])
        return np.where(self._mirrored, actions * MIRRORED_ACTION, actions) if mirroring else actions

    def finish(self, games: Indices, winners: Indices) -> None:
        for game, winner in zip(games.tolist(), winners.tolist(), strict=True):
            opponent = self._opponent_of[game]
            self._game_masks[opponent][game] = False
            if isinstance(opponent, Snapshot):
                opponent.record(winner)
            self._recent["stats"].append(winner)
            self._recent[f"stats/{opponent if isinstance(opponent, str) else SELF}"].append(winner)
        for opponent in [opponent for opponent, mask in self._game_masks.items() if not mask.any()]:
            del self._game_masks[opponent]
        if self._pool:
            self._pool.count_episodes(len(games))

    def metrics(self) -> dict[str, float]:
        rates = {
            f"{group}/{name}": winners.count(winner) / len(winners)
            for group, winners in self._recent.items()
            for name, winner in OUTCOMES.items()
        }
        return rates | (self._pool.metrics() if self._pool else {})
