"""Loads runs' metrics in a thread, in chunks, so that a million rows never delay a key press."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from textual.message import Message

from lab.analysis.series import Series
from lab.store.run import Run
from tui.state.failures import Failures
from tui.state.run_metrics import RunMetrics
from tui.state.workspace_watcher import CoalescedMessage

MAX_CACHED_RUNS = 12
REPORT_SECONDS, RETRY_SECONDS, PAUSE_SECONDS = 1.0, 1.0, 0.12


class MetricsLoaded(CoalescedMessage):
    pass


class MetricsStore:
    def __init__(self, post: Callable[[Message], object]) -> None:
        self._post, self._failures = post, Failures(post)
        self._loaded: dict[Path, RunMetrics] = {}
        self._requested: list[RunMetrics] = []
        self._wake = threading.Event()
        self._closed = False
        self._paused_until = 0.0

    def request(self, runs: list[Run]) -> None:
        """Schedules these runs for loading, and evicts the least recently requested."""
        for run in runs:
            if run.dir in self._loaded:
                self._loaded[run.dir] = self._loaded.pop(run.dir)
            else:
                self._loaded[run.dir] = RunMetrics(run, self._wake.set)
        for folder in list(self._loaded)[: -max(MAX_CACHED_RUNS, len(runs))]:
            del self._loaded[folder]
        self._requested = [self._loaded[run.dir] for run in runs]
        self._wake.set()

    def pause_briefly(self) -> None:
        """Pauses loading, so that the UI thread has the GIL while it handles a key."""
        self._paused_until = time.monotonic() + PAUSE_SECONDS

    def give_way(self) -> None:
        """Called between chunks by a thread that loads."""
        if (seconds := self._paused_until - time.monotonic()) > 0:
            time.sleep(seconds)

    def series(self, run: Run) -> Mapping[str, Series]:
        return self._loaded.get(run.dir, {})

    def serve(self) -> None:
        while not self._closed:
            self._wake.wait(RETRY_SECONDS if self._failures.errors else None)
            self._wake.clear()
            reported, has_new_rows = time.monotonic(), False
            while not self._closed and self._read_more():
                has_new_rows = True
                time.sleep(max(0.001, self._paused_until - time.monotonic()))
                if time.monotonic() - reported > REPORT_SECONDS:
                    reported = time.monotonic()
                    self._post(MetricsLoaded())
            if has_new_rows:
                self._post(MetricsLoaded())

    def _read_more(self) -> bool:
        """A run that cannot be read does not keep the others from loading."""
        more, errors = False, []
        for metrics in self._requested:
            try:
                more |= metrics.read_more()
            except Exception as error:
                errors.append(error)
        with self._failures.reading("metrics"):
            if errors:
                raise errors[0]
        return more

    def close(self) -> None:
        self._closed = True
        self._wake.set()
