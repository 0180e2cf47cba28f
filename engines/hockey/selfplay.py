"""The pool of policy snapshots, and prioritised fictitious self-play (PFSP) over it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engines.common.interfaces import Config, Policy, PolicyFactory, State, Weights
from engines.hockey.players import trained

SCORE_DECAY = 0.98
MIN_PRIORITY = 0.01  # so that a snapshot that always loses is still sampled now and then


@dataclass(eq=False)
class Snapshot:
    weights: Weights
    player: Policy
    score: float = 0.5
    """A moving average of the learner's result against it: 1 for a win, 0.5 for a draw."""

    def record(self, winner: int) -> None:
        self.score += (1 - SCORE_DECAY) * ((winner + 1) / 2 - self.score)


def priorities(scores: NDArray[np.float64], mode: str) -> NDArray[np.float64]:
    """Each snapshot's sampling probability, from the learner's scores against them."""
    weights = {"variance": scores * (1 - scores), "hard": (1 - scores) ** 2, "uniform": np.ones_like(scores)}
    floored = np.maximum(weights[mode], MIN_PRIORITY)
    return np.asarray(floored / floored.sum())


class Pool:
    def __init__(
        self, config: Config, current_weights: Callable[[], Weights], build_policy: PolicyFactory
    ) -> None:
        self.settings = config["selfplay"]
        self.snapshots: deque[Snapshot] = deque(maxlen=self.settings["pool_size"])
        self._config, self._current_weights, self._build_policy = config, current_weights, build_policy
        self._episodes_until_snapshot: int = self.settings["start_episode"]

    def count_episodes(self, ended: int) -> None:
        self._episodes_until_snapshot -= ended
        if self._episodes_until_snapshot <= 0:
            self._episodes_until_snapshot = self.settings["interval"]
            self._add(self._current_weights())

    def _add(self, weights: Weights, score: float = 0.5) -> None:
        env = self._config["env"]
        player = trained(lambda: self._build_policy(weights, self._config), env)
        self.snapshots.append(
            Snapshot(weights, player.make_policy(env["num_envs"], 0, env["keep_mode"]), score)
        )

    def sample(self, rng: np.random.Generator) -> Snapshot:
        probs = priorities(np.array([snapshot.score for snapshot in self.snapshots]), self.settings["pfsp"])
        return self.snapshots[rng.choice(len(probs), p=probs)]

    def state(self) -> State:
        snapshots = [{"weights": snapshot.weights, "score": snapshot.score} for snapshot in self.snapshots]
        return {"snapshots": snapshots, "until_next": self._episodes_until_snapshot}

    def restore(self, state: State) -> None:
        self._episodes_until_snapshot = state["until_next"]
        for snapshot in state["snapshots"]:
            self._add(snapshot["weights"], snapshot["score"])
