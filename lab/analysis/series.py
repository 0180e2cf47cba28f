"""A run's metrics in bounded memory. Long series are downsampled into buckets that keep min and max."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lab.system.tail import Tail

Floats = NDArray[np.float64]
MAX_BUCKETS = 16_384
CHUNK_BYTES = 1 << 17
# The rows of a bucket array. LOW and HIGH are over finite values; NON_FINITE counts the others.
STEP, LOW, HIGH, TOTAL, COUNT, NON_FINITE, TIME = range(7)


def merged(buckets: Floats, starts: NDArray[np.intp]) -> Floats:
    """Joins the runs of neighbouring buckets that begin at `starts`."""
    joined = np.add.reduceat(buckets, starts, axis=1)
    joined[STEP] = np.maximum.reduceat(buckets[STEP], starts)
    joined[TIME] = np.fmax.reduceat(buckets[TIME], starts)
    joined[LOW] = np.minimum.reduceat(buckets[LOW], starts)
    joined[HIGH] = np.maximum.reduceat(buckets[HIGH], starts)
    return joined


class Series:
    """`buckets` is replaced, never changed, so another thread may read it."""

    def __init__(self) -> None:
        self.buckets: Floats = np.zeros((7, 0))
        self.last = float("nan")
        self._rows_per_bucket = 1

    def along(self, time: bool) -> Floats:
        """The buckets to chart. Against time, their STEP is in seconds."""
        buckets = self.buckets
        if time:
            buckets = buckets[:, np.isfinite(buckets[TIME])]
            buckets[STEP] = buckets[TIME]
        return buckets

    def extend(
        self, steps: list[Any], values: list[Any], times: list[Any] | None = None, most: int = MAX_BUCKETS
    ) -> None:
        try:
            step, value = np.array([steps, values], dtype=float)
        except (TypeError, ValueError):
            return
        seconds = np.full(len(step), np.nan)
        with suppress(TypeError, ValueError):
            seconds[:] = times
        finite = np.abs(value) < 1e300
        bounds = [np.where(finite, value, otherwise) for otherwise in (np.inf, -np.inf, 0.0)]
        fresh = np.array([np.nan_to_num(step), *bounds, finite, ~finite, seconds])
        buckets, size = self.buckets, self._rows_per_bucket
        # The last bucket is filled up before another begins.
        room = size - int(buckets[COUNT, -1] + buckets[NON_FINITE, -1]) if buckets.size else 0
        if room > 0:
            buckets, fresh = buckets[:, :-1], np.hstack([buckets[:, -1:], fresh])
        starts = np.arange(room + 1 if room > 0 else size, fresh.shape[1], size)
        buckets = np.hstack([buckets, merged(fresh, np.concatenate([[0], starts]))])
        while buckets.shape[1] > most:
            buckets = merged(buckets, np.arange(0, buckets.shape[1], 2))
            self._rows_per_bucket *= 2
        self.buckets, self.last = buckets, float(value[-1])


class Metrics:
    def __init__(self, run_dir: Path) -> None:
        self.series: dict[str, Series] = {}
        self._tail = Tail(run_dir / "metrics.jsonl")
        self._restarts = 0

    def read_more(self) -> bool:
        """Reads the next chunk of the file. False once there is nothing new."""
        before = self._tail.offset
        rows = self._tail.rows(CHUNK_BYTES)
        series = dict(self.series) if self._tail.restarts == self._restarts else {}
        self._restarts = self._tail.restarts
        add_rows(series, rows)
        self.series = series
        return self._tail.offset != before


def add_rows(series: dict[str, Series], rows: list[dict[str, Any]], most: int = MAX_BUCKETS) -> None:
    rows_by_keys: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
    for row in rows:
        rows_by_keys[tuple(row)].append(row)
    points: dict[str, list[list[Any]]] = {}
    for names, group in rows_by_keys.items():
        columns = dict(zip(names, zip(*(row.values() for row in group), strict=True), strict=True))
        for name in names if "step" in columns else ():
            steps, values, times = points.setdefault(name, [[], [], []])
            steps += columns["step"]
            values += columns[name]
            times += columns.get("time") or [None] * len(group)
    for name, (steps, values, times) in points.items():
        if name not in ("step", "time"):
            if len(rows_by_keys) > 1 and all(isinstance(step, int | float) for step in steps):
                order = sorted(range(len(steps)), key=steps.__getitem__)
                steps, values, times = ([each[index] for index in order] for each in (steps, values, times))
            if name not in series:
                series[name] = Series()
            series[name].extend(steps, values, times, most)
