"""One player's games on the server: its moves, and its record."""

from __future__ import annotations

from collections import Counter, deque

import numpy as np

from engines.common.interfaces import Floats
from engines.envs.hockey.rules import ACTIONS, OBSERVATIONS
from engines.hockey.players import Player

ROUNDS = 4
REPLIES_KEPT = 100_000
_RACKETS_AT_START = np.array([-3, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0, 0])
_ONLY_GAME = np.zeros(1, np.int64)


def is_kick_off(seen: Floats) -> bool:
    """Rackets and puck are at rest where a round starts. Timers say nothing: they carry over."""
    still = abs(seen[:12] - _RACKETS_AT_START).max() < 1e-4 and not seen[14:16].any()
    return bool(still and 0.999 < abs(seen[12]) < 2.001)


class Contestant:
    def __init__(self, player: Player, seed: int) -> None:
        self._seated = player.seat(1, seed, True)
        self._previous = np.zeros(OBSERVATIONS, np.float32)
        self.rounds = self.steps = 0
        self.record: Counter[str] = Counter()
        self.reply_seconds: deque[float] = deque(maxlen=REPLIES_KEPT)
        # Whatever has to load or compile does so now, and not while the server waits.
        self._seated.act(self._previous[None], _ONLY_GAME, np.ones(1, bool))

    def begin_game(self) -> None:
        self.rounds = 0

    def act(self, observation: list[float]) -> list[float]:
        seen = np.zeros(OBSERVATIONS, np.float32)
        seen[: len(observation)] = np.nan_to_num(observation[:OBSERVATIONS]).clip(-1e6, 1e6)
        # The server announces no round. While nobody moves, the same kick-off is seen again and again.
        first = not self.rounds or (is_kick_off(seen) and not np.array_equal(seen[:16], self._previous[:16]))
        self.rounds, self.steps, self._previous = self.rounds + first, self.steps + 1, seen
        action = self._seated.act(seen[None], _ONLY_GAME, np.array([first]))[0, :ACTIONS]
        return [float(value) for value in np.nan_to_num(action).clip(-1, 1)]

    def end_game(self, won: bool, goals_for: float, goals_against: float) -> str:
        """The server reports a loss, a draw and a game that the other side left all alike."""
        played_out = max(self.rounds, goals_for + goals_against) >= ROUNDS and goals_for <= goals_against
        outcome = (
            "wins"
            if won
            else "aborted"
            if not played_out
            else "draws"
            if goals_for == goals_against
            else "losses"
        )
        self.record.update(
            {"games": 1, outcome: 1, "goals_for": int(goals_for), "goals_against": int(goals_against)}
        )
        return outcome

    def metrics(self) -> dict[str, float]:
        names = ("games", "wins", "draws", "losses", "aborted", "goals_for", "goals_against", "reconnects")
        found: dict[str, float] = {name: self.record[name] for name in names}
        if self.reply_seconds:
            replies = 1000 * np.array(self.reply_seconds)
            found |= {
                "reply_ms": float(np.median(replies)),
                "reply_ms_p99": float(np.percentile(replies, 99)),
            }
        return found

    def summary(self) -> str:
        found = self.metrics()
        parts = ["won {wins}, drew {draws}, lost {losses}".format_map(found)]
        parts += [f"{found['aborted']} aborted"] if found["aborted"] else []
        parts += [f"99% of replies within {found['reply_ms_p99']:.2g} ms"] if self.reply_seconds else []
        return "; ".join(parts)
