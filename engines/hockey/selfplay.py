"""The pool of past selves, and prioritised fictitious self-play (PFSP) over it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engines.common.interfaces import Config, Policy, PolicyFrom, State, Weights
from engines.hockey.players import trained

SCORE_DECAY = 0.98
LEAST_PRIORITY = 0.01  # so that a beaten snapshot is still met now and then


@dataclass(eq=False)
class Snapshot:
    weights: Weights
    player: Policy
    score: float = 0.5
    """The learner's against it, lately: 1 for a win and a half for a draw."""

    def record(self, winner: int) -> None:
        self.score += (1 - SCORE_DECAY) * ((winner + 1) / 2 - self.score)


def priorities(scores: NDArray[np.float64], mode: str) -> NDArray[np.float64]:
    """How often to meet each snapshot, from the learner's scores against them."""
    weights = {"variance": scores * (1 - scores), "hard": (1 - scores) ** 2, "uniform": np.ones_like(scores)}
    floored = np.maximum(weights[mode], LEAST_PRIORITY)
    return np.asarray(floored / floored.sum())


class Pool:
    def __init__(self, config: Config, current: Callable[[], Weights], policy_from: PolicyFrom) -> None:
        self.settings = config["selfplay"]
        self.snapshots: deque[Snapshot] = deque(maxlen=self.settings["pool_size"])
        self._config, self._current, self._policy_from = config, current, policy_from
        self._until_next: int = self.settings["start_episode"]

    def count_episodes(self, ended: int) -> None:
        self._until_next -= ended
        if self._until_next <= 0:
            self._until_next = self.settings["interval"]
            self._add(self._current())

    def _add(self, weights: Weights, score: float = 0.5) -> None:
        env = self._config["env"]
        player = trained(lambda: self._policy_from(weights, self._config), env)
        self.snapshots.append(Snapshot(weights, player.seat(env["num_envs"], 0, env["keep_mode"]), score))

    def draw(self, rng: np.random.Generator) -> Snapshot:
        chances = priorities(np.array([snapshot.score for snapshot in self.snapshots]), self.settings["pfsp"])
        return self.snapshots[rng.choice(len(chances), p=chances)]

    def state(self) -> State:
        snapshots = [{"weights": snapshot.weights, "score": snapshot.score} for snapshot in self.snapshots]
        return {"snapshots": snapshots, "until_next": self._until_next}

    def restore(self, state: State) -> None:
        self._until_next = state["until_next"]
        for snapshot in state["snapshots"]:
            self._add(snapshot["weights"], snapshot["score"])
