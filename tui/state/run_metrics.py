"""One run's metrics, by name. Of a run with thousands, only the first few and those in view are loaded."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from lab.analysis.curves import TrainingTail
from lab.analysis.series import CHUNK_BYTES, Series, add_rows
from lab.store.run import Run

MAX_PRELOADED, MAX_ASKED = 64, 16
NOT_METRICS = frozenset(("step", "time"))
LOADING = Series()
"""Stands in for a metric that was asked for, until it is read."""


class _Reader:
    """One pass over a training's rows, for some of its metrics."""

    def __init__(self, run: Run, kept: frozenset[str]) -> None:
        self.tail, self.kept = TrainingTail(run), kept
        self.series: dict[str, Series] = {}

    def add(self, rows: list[dict[str, Any]]) -> None:
        kept, series = self.kept | NOT_METRICS, dict(self.series)
        narrow = [row if row.keys() <= kept else {key: row[key] for key in row.keys() & kept} for row in rows]
        add_rows(series, narrow)
        self.series = series


class RunMetrics(Mapping[str, Series]):
    """One thread reads while another looks, so what both use is replaced, never changed."""

    def __init__(self, run: Run, wake: Callable[[], object]) -> None:
        self._run, self._headline, self._wake = run, frozenset(run.request.headline), wake
        self._asked: tuple[str, ...] = ()
        self._start_over()

    def _start_over(self) -> None:
        self._names: dict[str, None] = {}
        self._first, self._others = _Reader(self._run, self._headline), _Reader(self._run, frozenset())
        self._earlier: dict[str, Series] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Series:
        if name not in self._first.kept:
            self._asked = (name, *(other for other in self._asked if other != name))[:MAX_ASKED]
            if name not in self._others.kept:
                self._wake()
        loaded = (self._first.series, self._earlier, self._others.series)
        return next((series[name] for series in loaded if name in series), LOADING)

    def read_more(self) -> bool:
        """Reads the next chunk of the file. False once there is nothing new."""
        try:
            return self._read_first() | self._read_others()
        except Exception:
            self._start_over()  # or the rows of that chunk would be missing from the charts
            raise

    def _read_first(self) -> bool:
        reader, before = self._first, self._first.tail.offset
        rows = [row for row in reader.tail.rows(CHUNK_BYTES) if "step" in row]
        if reader.tail.restarts:
            self._start_over()
            return True
        names = self._names
        if not set().union(*rows) - NOT_METRICS <= names.keys():
            names = names | dict.fromkeys(name for name in chain(*rows) if name not in NOT_METRICS)
            reader.kept |= set(islice(names, MAX_PRELOADED))
        reader.add(rows)
        self._names = names
        return reader.tail.offset != before

    def _read_others(self) -> bool:
        asked = frozenset(self._asked)
        if not asked <= self._others.kept:
            # The other charts keep their curves while the file is read again.
            shown = self._others.series | self._earlier
            self._earlier = {name: shown[name] for name in asked & shown.keys()}
            self._others = _Reader(self._run, asked)
        reader, before = self._others, self._others.tail.offset
        if reader.kept:
            reader.add(reader.tail.rows(CHUNK_BYTES))
        if reader.tail.offset == before:
            self._earlier = {}
        return reader.tail.offset != before
