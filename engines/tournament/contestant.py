"""One player's games on the server: its moves, and its record."""

from __future__ import annotations

from collections import Counter, deque

import numpy as np

from engines.common.interfaces import Floats
from engines.envs.hockey.rules import ACTIONS, OBSERVATIONS
from engines.hockey.players import Player

ROUNDS = 4
MAX_REPLY_TIMES = 100_000
_RACKETS_AT_START = np.array([-3, 0, 0, 0, 0, 0, 3, 0, 0, 0, 0, 0])
_ONLY_GAME = np.zeros(1, np.int64)


def is_kick_off(obs: Floats) -> bool:
    """Whether rackets and puck are at rest in their start positions. Timers carry over, so are ignored."""
    still = abs(obs[:12] - _RACKETS_AT_START).max() < 1e-4 and not obs[14:16].any()
    return bool(still and 0.999 < abs(obs[12]) < 2.001)


class Contestant:
    def __init__(self, player: Player, seed: int) -> None:
        self._policy = player.make_policy(1, seed, True)
        self._previous = np.zeros(OBSERVATIONS, np.float32)
        self.rounds = self.steps = 0
        self.record: Counter[str] = Counter()
        self.reply_seconds: deque[float] = deque(maxlen=MAX_REPLY_TIMES)
        # Whatever has to load or compile does so now, and not while the server waits.
        self._policy.act(self._previous[None], _ONLY_GAME, np.ones(1, bool))

    def begin_game(self) -> None:
        self.rounds = 0

    def act(self, observation: list[float]) -> list[float]:
        obs = np.zeros(OBSERVATIONS, np.float32)
        obs[: len(observation)] = np.nan_to_num(observation[:OBSERVATIONS]).clip(-1e6, 1e6)
        # The server does not announce rounds, and repeats the kick-off observation while nobody moves.
        first = not self.rounds or (is_kick_off(obs) and not np.array_equal(obs[:16], self._previous[:16]))
        self.rounds, self.steps, self._previous = self.rounds + first, self.steps + 1, obs
        action = self._policy.act(obs[None], _ONLY_GAME, np.array([first]))[0, :ACTIONS]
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
        metrics: dict[str, float] = {name: self.record[name] for name in names}
        if self.reply_seconds:
            replies = 1000 * np.array(self.reply_seconds)
            metrics |= {
                "reply_ms": float(np.median(replies)),
                "reply_ms_p99": float(np.percentile(replies, 99)),
            }
        return metrics

    def summary(self) -> str:
        metrics = self.metrics()
        parts = ["won {wins}, drew {draws}, lost {losses}".format_map(metrics)]
        parts += [f"{metrics['aborted']} aborted"] if metrics["aborted"] else []
        parts += [f"99% of replies within {metrics['reply_ms_p99']:.2g} ms"] if self.reply_seconds else []
        return "; ".join(parts)
