"""Watches a job from outside: metrics, gauges and health."""

from __future__ import annotations

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from statistics import fmean, median
from typing import TYPE_CHECKING, Any, Literal

from engines.health import Alert
from engines.runtime import append_line
from engines.util.files import to_json
from lab import formatting
from lab.execution.usage_meter import UsageMeter
from lab.store import usage
from lab.store.run import Run
from lab.store.workspace import LOCAL
from lab.system import machine
from lab.system.gauges import MachineGauges, Reading, TreeGauges
from lab.system.tail import Tail

if TYPE_CHECKING:
    from engines.spec import Engine

RECENT_ROWS = 200
SPS_WINDOW_SECONDS = 10.0
WARMUP_READINGS = 60
MEMORY_READINGS = 600
AVERAGED_GAUGES: tuple[Literal["cpu", "gpu", "machine_cpu"], ...] = ("cpu", "gpu", "machine_cpu")


class HealthMonitor:
    def __init__(self, run: Run, engine: Engine[Any] | None, pid: int, offset: int = 0) -> None:
        """Without an engine, training checks are skipped. Metrics before `offset` are an earlier job's."""
        self.run = run
        self.engine = engine
        self._rows = Tail(run.dir / "metrics.jsonl")
        self._rows.skip_to(offset)
        self._share = usage.share_of(run.dir)
        self._machine = MachineGauges(run.launch.gpu)
        self._tree = TreeGauges(pid, self._share.gpu if self._share else None)
        self._meter = UsageMeter(run) if engine and run.launch.launcher == LOCAL else None
        self._cores = machine.cores()
        self._history: dict[str, list[float]] = defaultdict(list)
        self._readings: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=MEMORY_READINGS))
        self._totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0])
        self._first: tuple[float, int] | None = None
        self._recent: deque[tuple[float, int]] = deque()
        self._started = time.monotonic()
        self._restarts = 0
        self._published: dict[str, list[float]] = {}

    @property
    def has_rows(self) -> bool:
        return self._first is not None

    def read_metrics(self, status: Mapping[str, Any]) -> None:
        """A job whose rows have steps of several kinds publishes the run's own."""
        while True:
            rows = self._rows.rows()
            if self._rows.restarts != self._restarts:
                self._restarts, self.run.progress.metrics = self._rows.restarts, {}
            for row in rows:
                self._add_row(row, counts="last" not in status)
            if not self._rows.behind:
                break
        for name in ("first", "last"):
            if name in status and status[name] != self._published.get(name):
                self._published[name] = status[name]
                self._count(*status[name])
        for values in self._history.values():
            del values[1:-RECENT_ROWS]  # the first is kept for checks that compare with the start

    def _add_row(self, row: dict[str, Any], counts: bool) -> None:
        try:
            step, elapsed = int(row.pop("step", self.run.progress.steps)), float(row.pop("time", 0.0))
            values = {name: float(value) for name, value in row.items()}
        except (OverflowError, TypeError, ValueError):
            return  # a damaged row is no reason to end the run
        self.run.progress.metrics |= row
        for name, value in values.items():
            self._history[name].append(value)
        if counts:
            self._count(step, elapsed)

    def _count(self, step: int, elapsed: float) -> None:
        if self._first is None or step < self.run.progress.steps:
            self._first = elapsed, step
            self._recent.clear()
        self.run.progress.steps = step
        self._recent.append((elapsed, self.run.progress.steps))
        while len(self._recent) > 2 and elapsed - self._recent[1][0] > SPS_WINDOW_SECONDS:
            self._recent.popleft()
        if elapsed > self._first[0]:
            self.run.progress.usage["sps"] = round(
                (self.run.progress.steps - self._first[1]) / (elapsed - self._first[0]), 1
            )

    def read_gauges(self, idle_pid: int | None = None) -> Reading:
        """Changes nothing in the run, so it can be called from a thread."""
        return self._tree.read(idle_pid) | self._machine.read()

    def record_gauges(self, reading: Reading, stalled: bool) -> None:
        reading = reading | {"sps": 0.0 if stalled else self._recent_sps()}
        for name, value in reading.items():
            if value is not None:
                self._readings[name].append(value)
                self._totals[name][0] += value
                self._totals[name][1] += 1
        for name in AVERAGED_GAUGES:
            if name in self._totals:
                self.run.progress.usage[name] = round(self._totals[name][0] / self._totals[name][1], 1)
        if memory := reading.get("memory"):
            self.run.progress.usage["memory"] = max(memory, self.run.progress.usage.get("memory", 0))
        if self._meter:
            self._meter.add(reading, self._tree.busy_processes, self._tree.gpu_memory, self.has_rows)
        row = {"time": round(time.monotonic() - self._started, 1), **reading}
        append_line(self.run.dir / "gauges.jsonl", to_json(row))

    def _recent_sps(self) -> float | None:
        if len(self._recent) < 2 or self._recent[-1][0] <= self._recent[0][0]:
            return None
        (start, first), (end, last) = self._recent[0], self._recent[-1]
        return round((last - first) / (end - start), 1)

    def alerts(self) -> list[Alert]:
        training_alerts = [*self._idle_cores(), *self.engine.health(self._history)] if self.engine else []
        return [*self._general_alerts(), *training_alerts]

    def _general_alerts(self) -> Iterator[Alert]:
        non_finite = [
            name for name, value in self.run.progress.metrics.items() if value in ("nan", "inf", "-inf")
        ]
        if non_finite:
            yield Alert(
                "NaN",
                f"{', '.join(non_finite[:3])} is not finite",
                "check rewards, or lower the learning rate",
            )
        memory = list(self._readings["memory"])[WARMUP_READINGS:]
        if len(memory) >= 180:
            third = len(memory) // 3
            early, middle, late = (median(memory[start : start + third]) for start in (0, third, 2 * third))
            if middle > 1.1 * early and late > 1.1 * middle:
                message = f"memory grew from {formatting.count(early)}B to {formatting.count(late)}B"
                yield Alert("growing memory", message, "unless a replay buffer is filling, look for a leak")

    def _idle_cores(self) -> Iterator[Alert]:
        if self.run.launch.launcher != LOCAL:
            return  # the rest of a cluster's node is not this run's to use
        busy, gpu = (list(self._readings[name])[-WARMUP_READINGS:] for name in ("machine_cpu", "gpu"))
        idle = self._cores * (1 - fmean(busy) / 100) if len(busy) == WARMUP_READINGS else 0
        if idle >= max(3, 0.75 * self._cores) and (not gpu or fmean(gpu) < 30):
            yield Alert("idle cores", f"about {idle:.0f} of {self._cores} cores are idle", self._use_more())

    def _use_more(self) -> str:
        if self._share is None:
            return 'use more workers, or run several at once with max_parallel = "auto" in lab.toml'
        return "use more workers or threads, or queue more runs; `lab queue` says what any are waiting for"
