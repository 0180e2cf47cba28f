"""Metrics of the episodes that end in training."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from statistics import fmean

from engines.gym.constants import SUCCESS
from engines.gym.copies import Episode, Step

MIN_AVERAGED, MAX_AVERAGED = 20, 10_000


def columns_of(episodes: Iterable[Episode]) -> dict[str, list[float]]:
    """Each metric's values. An episode that says nothing of success, where others do, has failed."""
    episodes = list(episodes)
    names = dict.fromkeys(name for episode in episodes for name in episode)
    return {
        name: [episode.get(name, 0.0) for episode in episodes if name in episode or name == SUCCESS]
        for name in names
    }


class EpisodeLog:
    """All copies start together, so the first episodes to end are the shortest.

    After a resume they would draw a collapse that never happened, so nothing is reported until every copy
    has ended one.
    """

    def __init__(self, count: int, resumed: bool) -> None:
        self.ended = 0
        self._awaited = set(range(count) if resumed else ())
        self._episodes: deque[Episode] = deque(maxlen=MAX_AVERAGED)
        self._unreported = 0

    def add(self, steps: Sequence[Step]) -> None:
        for index, step in enumerate(steps):
            if step.episode:
                self._episodes.append(step.episode)
                self._awaited.discard(index)
                self.ended += 1
                self._unreported += 1

    def means(self) -> dict[str, float]:
        """Over the episodes since the last report, and at least the last few."""
        if self._awaited:
            return {}
        while len(self._episodes) > max(self._unreported, MIN_AVERAGED):
            self._episodes.popleft()
        self._unreported = 0
        return {name: fmean(values) for name, values in columns_of(self._episodes).items()}
