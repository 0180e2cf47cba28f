"""Who is on the other side of each training game, and how the learner has fared against them."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import Any

import numpy as np

from engines.common.interfaces import Flags, Floats, Indices, Policy
from engines.envs.hockey.rules import ACTIONS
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
        self._anchors = {
            name if name in BOTS else "other": load_player(name).seat(count, seed + place, env["keep_mode"])
            for place, name in enumerate(names)
        }
        self._pool = pool
        self._drawn: list[Snapshot] = []
        self._facing: list[str | Snapshot] = [""] * count
        self._games_of: dict[str | Snapshot, Flags] = defaultdict(lambda: np.zeros(count, bool))
        self._recent: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=RECENT_GAMES))

    def assign(self, games: Indices) -> None:
        anchors = list(self._anchors)
        for game, (kind, which) in zip(
            games.tolist(), self._rng.random((len(games), 2)).tolist(), strict=True
        ):
            rival: str | Snapshot = anchors[int(which * len(anchors))]
            if self._pool and self._pool.snapshots and kind >= self._pool.settings["weak_ratio"]:
                if not self._drawn:
                    self._drawn = [self._pool.draw(self._rng)] * max(
                        1, len(self._facing) // SNAPSHOTS_IN_PLAY
                    )
                rival = self._drawn.pop()
            self._facing[game] = rival
            self._games_of[rival][game] = True

    def act(self, observations: Floats, first: Flags) -> Floats:
        actions = np.empty((len(observations), ACTIONS), np.float32)
        for rival, facing in self._games_of.items():
            player: Policy = self._anchors[rival] if isinstance(rival, str) else rival.player
            games = np.flatnonzero(facing)
            actions[games] = player.act(observations[games], games, first[games])
        return actions

    def finish(self, games: Indices, winners: Indices) -> None:
        for game, winner in zip(games.tolist(), winners.tolist(), strict=True):
            rival = self._facing[game]
            self._games_of[rival][game] = False
            if isinstance(rival, Snapshot):
                rival.record(winner)
            self._recent["stats"].append(winner)
            self._recent[f"stats/{rival if isinstance(rival, str) else SELF}"].append(winner)
        for rival in [rival for rival, facing in self._games_of.items() if not facing.any()]:
            del self._games_of[rival]
        if self._pool:
            self._pool.count_episodes(len(games))

    def metrics(self) -> dict[str, float]:
        rates = {
            f"{group}/{name}": winners.count(winner) / len(winners)
            for group, winners in self._recent.items()
            for name, winner in OUTCOMES.items()
        }
        return rates | ({"selfplay/pool_size": len(self._pool.snapshots)} if self._pool else {})
