"""The curves of a comparison, in bounded memory: one for each config, and when it reached a score."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from lab.analysis import lineage, reach
from lab.analysis.bands import Band
from lab.analysis.compare import Comparison, Group
from lab.analysis.curves import Follower
from lab.analysis.reach import Reach, Reached
from lab.analysis.series import CHUNK_BYTES, STEP, Series
from lab.store.run import FINISHED, Run

MAX_CHARTED, MAX_SEEDS, MAX_READ = 6, 30, 200
"""The configs on a chart, the seeds that are read of a config, and the runs that are read in all."""
FEW_RUNS, FINE_BUCKETS, COARSE_BUCKETS = 8, 4096, 400


@dataclass(frozen=True)
class Charted:
    place: int
    series: dict[str, Series]
    legend: str


class ComparedCurves:
    """Keeps what it has read, so that a comparison of running runs reads only their new rows."""

    def __init__(self, between_chunks: Callable[[], object] = lambda: None) -> None:
        self._between_chunks = between_chunks
        self._followers: dict[str, Follower] = {}
        self._buckets = FINE_BUCKETS

    def begin(self, comparison: Comparison) -> None:
        """Forgets the runs that are no longer needed."""
        ids = {run.id for place in _within_budget(comparison) for run in _read_of(comparison.groups[place])}
        self._buckets = FINE_BUCKETS if len(ids) <= FEW_RUNS else COARSE_BUCKETS
        self._followers = {
            run_id: follower
            for run_id, follower in self._followers.items()
            if run_id in ids and follower.most == self._buckets
        }

    def _series(self, run: Run, metrics: Collection[str]) -> dict[str, Series]:
        follower = self._followers.pop(run.id, None)  # so that one which fails halfway is not kept
        if follower is None or not follower.metrics >= set(metrics):
            follower = Follower(run, metrics, self._buckets)
        while follower.read_more(CHUNK_BYTES):
            self._between_chunks()
        self._followers[run.id] = follower
        return follower.series

    def charted(
        self, comparison: Comparison, places: Sequence[int], metrics: Collection[str]
    ) -> list[Charted]:
        charted = []
        for place in places:
            group = comparison.groups[place]
            drawn = _drawn_of([(run, self._series(run, metrics)) for run in _read_of(group)])
            finished = all(run.state == FINISHED for run, _ in drawn)
            by_metric = {name: [own[name] for _, own in drawn if name in own] for name in metrics}
            series = {name: _joined(found, finished) for name, found in by_metric.items() if found}
            count, total = len(drawn), len(group.seeds)
            seeds = f"{count} of {total} seeds" if count < total else f"{total} seed{'s' * (total > 1)}"
            charted.append(
                Charted(place, series, f"{comparison.labels[place]} ({seeds if drawn else 'no curve'})")
            )
        return charted

    def reach(self, comparison: Comparison, metric: str, score: float | None = None) -> Reach | None:
        """Without a `score`, one is chosen. None if the leader made no progress to choose it by."""
        leader = comparison.groups[comparison.ranked[0]]
        if score is None:
            curves = self._curves(leader, metric)
            finished = [series for run, series in curves if run.state == FINISHED]
            score = reach.default_score(finished or [series for _, series in curves], leader.sign)
        if score is None:
            return None
        found: list[Reached | None] = [None] * len(comparison.groups)
        for place in _within_budget(comparison):
            group = comparison.groups[place]
            if group.kind[:3] == leader.kind[:3] and (curves := self._curves(group, metric)):
                found[place] = reach.of_seeds(curves, score, leader.sign)
        return Reach(metric, score, found)

    def _curves(self, group: Group, metric: str) -> list[tuple[Run, Series]]:
        """A seed that ended without the curve has an empty one: it did not get there."""
        read = [(run, self._series(run, [metric]).get(metric)) for run in _read_of(group)]
        # Without its first part, a seed would seem to have got there only when it was resumed.
        read = [(run, series) for run, series in read if not lineage.parts_of(run)[0].request.finishing]
        if not any(series for _, series in read):
            return []
        return [(run, series or Series()) for run, series in read if series or not run.active]


def _read_of(group: Group) -> list[Run]:
    return group.seeds[:MAX_SEEDS]


def _within_budget(comparison: Comparison) -> list[int]:
    places, runs = [], 0
    for place in comparison.ranked:
        if (runs := runs + len(_read_of(comparison.groups[place]))) > MAX_READ:
            break
        places.append(place)
    return places


def _drawn_of(read: list[tuple[Run, dict[str, Series]]]) -> list[tuple[Run, dict[str, Series]]]:
    """The seeds that finished, or else those furthest on: a short one would cut the mean short."""
    ends = {
        run.id: max(float(one.buckets[STEP].max(initial=0)) for one in series.values())
        for run, series in read
        if any(one.buckets.size for one in series.values())
    }
    read = [pair for pair in read if pair[0].id in ends]
    furthest = max(ends.values(), default=0)
    finished = [pair for pair in read if pair[0].state == FINISHED]
    return finished or [pair for pair in read if ends[pair[0].id] >= min(furthest, furthest / 2)]


def _joined(seeds: list[Series], finished: bool) -> Series:
    return Band(seeds, finished) if len(seeds) > 1 else seeds[0]
