"""Loads runs' metrics in a thread, a little at a time, so that a million rows never hold up a key."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from pathlib import Path

from textual.message import Message

from lab.analysis.series import Metrics, Series
from lab.store.run import Run
from tui.state.workspace_watcher import Latest

KEPT_RUNS = 12
REPORT_SECONDS, HOLD_SECONDS = 1.0, 0.12


class MetricsLoaded(Latest):
    pass


class MetricsStore:
    def __init__(self, post: Callable[[Message], object]) -> None:
        self._post = post
        self._loaded: dict[Path, Metrics] = {}
        self._wanted: list[Metrics] = []
        self._asked = threading.Event()
        self._closed = False
        self._held_until = 0.0

    def want(self, runs: list[Run]) -> None:
        """Brings these up to date, and forgets those that were wanted longest ago."""
        for run in runs:
            self._loaded[run.dir] = self._loaded.pop(run.dir) if run.dir in self._loaded else Metrics(run.dir)
        for folder in list(self._loaded)[: -max(KEPT_RUNS, len(runs))]:
            del self._loaded[folder]
        self._wanted = [self._loaded[run.dir] for run in runs]
        self._asked.set()

    def hold(self) -> None:
        """Leaves the interpreter to the interface for a moment, as while it answers a key."""
        self._held_until = time.monotonic() + HOLD_SECONDS

    def series(self, run: Run) -> dict[str, Series]:
        return self._loaded[run.dir].series if run.dir in self._loaded else {}

    def serve(self) -> None:
        while self._asked.wait() and not self._closed:
            self._asked.clear()
            reported, news = time.monotonic(), False
            while not self._closed and any([metrics.read_more() for metrics in self._wanted]):  # noqa: C419
                news = True
                time.sleep(max(0.001, self._held_until - time.monotonic()))
                if time.monotonic() - reported > REPORT_SECONDS:
                    reported = time.monotonic()
                    self._post(MetricsLoaded())
            if news:
                self._post(MetricsLoaded())

    def close(self) -> None:
        self._closed = True
        self._asked.set()
