"""The curves that a chart needs of runs: only the chosen metrics, and each from the start of training."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import Any

from engines.scores import finite
from lab.analysis import lineage
from lab.analysis.reported import read_chunks
from lab.analysis.series import MAX_BUCKETS, Series, add_rows
from lab.store.run import Run
from lab.system.tail import CHUNK, Tail


class TrainingTail:
    """Follows a run's rows like a `Tail`, after those of the runs that it finishes.

    Their times add up, without the wait between them or the time of what was trained again.
    """

    def __init__(self, run: Run) -> None:
        self._run, self._own = run, Tail(run.dir / "metrics.jsonl")
        self._earlier: list[tuple[Tail, float]] | None = None
        self._provisional = False
        self._before = self._latest = 0.0
        self.offset = self.restarts = 0

    def rows(self, limit: int = CHUNK) -> list[dict[str, Any]]:
        if self._provisional and _has_begun(self._run):
            self._restart()
        if self._earlier is None:
            # Where the earlier parts end is known only once this one has a row.
            self._provisional = self._run.request.finishing and not _has_begun(self._run)
            spans = _spans(self._run)[:-1]
            self._earlier = [(Tail(part.dir / "metrics.jsonl"), last_step) for part, last_step in spans]
        while self._earlier:
            tail, last_step = self._earlier[0]
            before = tail.offset
            rows = self._shifted([row for row in tail.rows(limit) if _step(row) <= last_step])
            if tail.offset != before:
                self.offset += abs(tail.offset - before)
                self._latest = max([self._latest, *filter(None, (finite(row.get("time")) for row in rows))])
                return rows
            self._before, self._earlier = self._latest, self._earlier[1:]
        before, rows = self._own.offset, self._own.rows(limit)
        if self._own.restarts:
            self._restart()
            return []
        self.offset += self._own.offset - before
        return self._shifted(rows)

    def _restart(self) -> None:
        self._own, self._earlier, self._before, self._latest = Tail(self._own.path), None, 0.0, 0.0
        self.offset, self.restarts = self.offset + 1, self.restarts + 1

    def _shifted(self, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        for row in rows if self._before else ():
            if (seconds := finite(row.get("time"))) is not None:
                row["time"] = seconds + self._before
        return rows


class Follower:
    """Some metrics of a training, in at most `most` buckets each."""

    def __init__(self, run: Run, metrics: Collection[str], most: int = MAX_BUCKETS) -> None:
        self.metrics, self.most = frozenset(metrics), most
        self.series: dict[str, Series] = {}
        self._tail, self._kept = TrainingTail(run), ("step", "time", *metrics)

    def read_more(self, limit: int = CHUNK) -> bool:
        """Reads the next chunk. False once there is nothing new."""
        tail = self._tail
        before, restarts = tail.offset, tail.restarts
        rows = [{name: row[name] for name in self._kept if name in row} for row in tail.rows(limit)]
        if tail.restarts != restarts:
            self.series = {}
        add_rows(self.series, rows, self.most)
        return tail.offset != before


def load(run: Run, metrics: Collection[str]) -> dict[str, Series]:
    follower = Follower(run, metrics)
    while follower.read_more():
        pass
    return follower.series


def _spans(run: Run) -> list[tuple[Run, float]]:
    """Each part, with its last step that counts. What came after its checkpoint was trained again."""
    spans, last_step = [], math.inf
    for part in reversed(lineage.parts_of(run)):
        spans.append((part, last_step))
        if part.request.finishing and part.resume:
            # A script may go on from an earlier step than it last reported, or count from zero again.
            first_step = next(_steps(part), math.inf)
            last_step = min(last_step, part.resume["step"] or math.inf, math.nextafter(first_step, -math.inf))
    return spans[::-1]


def _has_begun(run: Run) -> bool:
    return next(_steps(run), None) is not None


def _steps(run: Run) -> Iterator[float]:
    return (step for rows in read_chunks(run.dir) for row in rows if (step := _step(row)) > -math.inf)


def _step(row: dict[str, Any]) -> float:
    return step if isinstance(step := row.get("step"), int | float) else -math.inf
