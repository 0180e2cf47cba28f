"""A learner's past selves: a pool of them for prioritised fictitious self-play (PFSP), and its rating."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engines.checkpoints import Checkpoint
from engines.common.interfaces import Config, Policy, PolicyFactory, State, Weights
from engines.hockey import ratings
from engines.hockey.matches import MatchSettings, play, record_of
from engines.hockey.player_names import SELF_RATING, opponents_in
from engines.hockey.players import Player, load_player, trained

SCORE_DECAY = 0.98
MIN_PRIORITY = 0.01  # so that a snapshot that always loses is still sampled now and then
MAX_PAST_SELVES = 4


@dataclass(eq=False)
class Snapshot:
    weights: Weights
    player: Policy
    score: float = 0.5
    """A moving average of the learner's result against it: 1 for a win, 0.5 for a draw."""
    number: int = 0

    def record(self, winner: int) -> None:
        self.score += (1 - SCORE_DECAY) * ((winner + 1) / 2 - self.score)


def priorities(scores: NDArray[np.float64], mode: str) -> NDArray[np.float64]:
    """Each snapshot's sampling probability, from the learner's scores against them."""
    weights = {"variance": scores * (1 - scores), "hard": (1 - scores) ** 2, "uniform": np.ones_like(scores)}
    floored = np.maximum(weights[mode], MIN_PRIORITY)
    return np.asarray(floored / floored.sum())


def most_redundant(numbers: list[int]) -> int:
    """The place of the one whose loss leaves these ascending numbers most evenly spread. The ends stay."""
    gaps = np.subtract(numbers[2:], numbers[:-2])
    return 1 + int(gaps.argmin()) if len(gaps) else 0


class PastSelves:
    """Rates a learner against earlier versions of itself, from all over its run. The first is at the mean."""

    def __init__(
        self, current_weights: Callable[[], Weights], player_of: Callable[[Weights], Player]
    ) -> None:
        self._current_weights, self._player_of = current_weights, player_of
        self.versions: list[State] = []

    @property
    def _next_number(self) -> int:
        return int(self.versions[-1]["number"]) + 1 if self.versions else 0

    def rate(self, settings: MatchSettings, games: int, seed: int, beat: Callable[[], None]) -> float:
        """The learner as it is now, which then joins them."""
        weights, versions, rating = self._current_weights(), self.versions, float(ratings.MEAN_RATING)
        if versions:
            player, each = self._player_of(weights), math.ceil(games / len(versions))
            # With the same games each time, their luck would add up along the run.
            first_seed = seed + self._next_number * MAX_PAST_SELVES
            records = [
                record_of(play(player, self._player_of(past["weights"]), settings, each, own_seed, beat))
                for own_seed, past in enumerate(versions, first_seed)
            ]
            known = np.array([past["rating"] for past in versions])
            rating = float(ratings.performance(np.array(records), known))
        self._add(weights, rating)
        return rating

    def resume_from(self, checkpoint: Checkpoint) -> None:
        """A checkpoint is written before it is rated, so its own state lacks it."""
        if (rating := checkpoint.evaluation.get(SELF_RATING)) is not None:
            self._add(self._current_weights(), rating)

    def _add(self, weights: Weights, rating: float) -> None:
        versions = self.versions
        versions.append({"weights": weights, "number": self._next_number, "rating": rating})
        if len(versions) > MAX_PAST_SELVES:
            del versions[most_redundant([past["number"] for past in versions])]


class Pool:
    def __init__(
        self, config: Config, current_weights: Callable[[], Weights], build_policy: PolicyFactory
    ) -> None:
        self.settings = config["selfplay"]
        self.snapshots: list[Snapshot] = []
        self.past = PastSelves(current_weights, self._player_of)
        self._config, self._current_weights, self._build_policy = config, current_weights, build_policy
        self._episodes_until_snapshot: int = self.settings["start_episode"]
        self._guests = [
            Snapshot({}, self._policy_of(load_player(name)))
            for name in opponents_in(self.settings["players"])
        ]

    def _player_of(self, weights: Weights) -> Player:
        return trained(lambda: self._build_policy(weights, self._config), self._config["env"])

    def _policy_of(self, player: Player) -> Policy:
        return player.make_policy(self._config["env"]["num_envs"], 0, self._config["env"]["keep_mode"])

    def count_episodes(self, ended: int) -> None:
        self._episodes_until_snapshot -= ended
        if self._episodes_until_snapshot <= 0:
            self._episodes_until_snapshot = self.settings["interval"]
            self._add(self._current_weights())

    def _add(self, weights: Weights, score: float = 0.5, number: int | None = None) -> None:
        snapshots = self.snapshots
        if number is None:
            number = snapshots[-1].number + 1 if snapshots else 0
        snapshots.append(Snapshot(weights, self._policy_of(self._player_of(weights)), score, number))
        if len(snapshots) > self.settings["pool_size"]:
            spread = self.settings["keep"] == "spread"
            del snapshots[most_redundant([snapshot.number for snapshot in snapshots]) if spread else 0]

    def sample(self, rng: np.random.Generator) -> Snapshot:
        members = [*self.snapshots, *self._guests]
        probs = priorities(np.array([member.score for member in members]), self.settings["pfsp"])
        return members[rng.choice(len(probs), p=probs)]

    def metrics(self) -> dict[str, float]:
        return {"selfplay/pool_size": len(self.snapshots)}

    def state(self) -> State:
        snapshots = [
            {"weights": snapshot.weights, "score": snapshot.score, "number": snapshot.number}
            for snapshot in self.snapshots
        ]
        return {
            "snapshots": snapshots,
            "until_next": self._episodes_until_snapshot,
            "past": self.past.versions,
        }

    def restore(self, state: State) -> None:
        self._episodes_until_snapshot, self.past.versions = state["until_next"], state.get("past", [])
        for snapshot in state["snapshots"]:
            self._add(**snapshot)
