"""How much a run will use, judged by the footprints of runs like it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low

from lab.store.usage import Footprint
from lab.store.workload import COPIES, PROCESSES, Workload

RECENT = 5
# Over the peak of a run that went all the way, and over one that is worked out from part of a run.
HEADROOM, PROJECTED_HEADROOM = 1.15, 1.3
RUNNER_BYTES = 60e6
# How long memory is taken to go on growing in a run of unknown length.
HORIZON_SECONDS = 600.0
# Reading a script's output, and helper threads, add a part of a core that is no reason to keep a whole one.
SPARE_CORE = 0.4


@dataclass(frozen=True)
class GpuDemand:
    memory: float
    load: float


class Demand:
    """`steps` and `seconds` are the run's length, where it is known. `footprints` are oldest first."""

    def __init__(
        self, workload: Workload, steps: int | None, seconds: float | None, footprints: Iterable[Footprint]
    ) -> None:
        self.workload, self._steps, self._seconds = workload, steps, seconds
        self._alike = [seen for seen in footprints if seen.workload.compares(workload) and self._tells(seen)]
        self._same = [seen for seen in self._alike if seen.workload.sizes == workload.sizes]

    def _tells(self, seen: Footprint) -> bool:
        """A run that was over before it could be measured says nothing about a much longer one."""
        return seen.steady or (seen.finished and not self._seconds and (self._steps or 0) <= 2 * seen.steps)

    @property
    def seen(self) -> bool:
        return bool(self._alike)

    @property
    def processes(self) -> int:
        """How many it keeps busy. Until it has been seen, as many as its settings name."""
        if not self.seen:
            return int(max([1, *(n for name, n in self.workload.sizes.items() if PROCESSES.search(name))]))
        recent = (self._same or self._alike)[-RECENT:]
        return whole_cores(median_low(seen.processes * self._more_processes(seen) for seen in recent))

    def cores(self, threads: int | None, machine_cores: int) -> int:
        """With this many threads to a process, or as many as it likes."""
        threads = self.workload.threads or threads
        known = self._same or self._alike
        # Best is a run with as many threads. One that had a single thread cannot tell if more would be used.
        known = (
            [seen for seen in known if seen.threads == threads]
            or [seen for seen in known if seen.threads != 1]
            or known
        )
        allowed = threads or machine_cores
        guesses = [_cores(seen, threads, allowed) * self._more_processes(seen) for seen in known[-RECENT:]]
        return min(machine_cores, whole_cores(median_low(guesses or [max(self.processes, allowed)])))

    def _more_processes(self, seen: Footprint) -> float:
        # Copies of an environment may or may not each have a process.
        kinds = (PROCESSES, COPIES) if whole_cores(seen.processes) > 1 else (PROCESSES,)
        return self.workload.larger_than(seen.workload, *kinds)

    @property
    def memory(self) -> float:
        """Its peak, with headroom. 0 until it has been seen."""
        if same := self._same:
            whole = [seen for seen in same if self._went_all_the_way(seen)]
            furthest = whole[-1] if whole else max(reversed(same), key=lambda seen: seen.steps)
            return RUNNER_BYTES + max(self._peak(furthest), *(HEADROOM * s.memory for s in same[-RECENT:]))
        # Memory grows at most in proportion to a size, so each gives an upper bound.
        measured = [seen for seen in self._alike if seen.memory] or self._alike
        bounds = [self._peak(seen) * self.workload.larger_than(seen.workload) for seen in measured]
        return RUNNER_BYTES + min(bounds) if bounds else 0.0

    def _went_all_the_way(self, seen: Footprint) -> bool:
        return seen.finished and not self._seconds and seen.steps >= 0.9 * (self._steps or 0)

    def _peak(self, seen: Footprint) -> float:
        if self._went_all_the_way(seen):
            return HEADROOM * seen.memory
        seconds = self._seconds or HORIZON_SECONDS
        if self._steps and seen.sps:
            seconds = max(0, self._steps - seen.steps) / seen.sps
        return PROJECTED_HEADROOM * (seen.memory + seen.growth * seconds)

    @property
    def gpu(self) -> GpuDemand | None:
        """None until one like it has had a GPU to itself."""
        loads = [seen.gpu_load for seen in self._same if seen.gpu_load is not None] or [
            seen.gpu_load * self.workload.larger_than(seen.workload)
            for seen in self._alike
            if seen.gpu_load is not None
        ]
        same = [seen.gpu_memory for seen in self._same if seen.gpu_memory is not None]
        bounds = [
            seen.gpu_memory * self.workload.larger_than(seen.workload)
            for seen in self._alike
            if seen.gpu_memory is not None
        ]
        if not loads or not bounds:
            return None
        memory = max(same[-RECENT:]) if same else min(bounds)
        return GpuDemand(HEADROOM * memory, min(100.0, median_low(loads[-RECENT:])))


def whole_cores(cores: float) -> int:
    """At least one, since a run that looks idle may only have been crowded out."""
    return max(1, math.ceil(cores - SPARE_CORE))


def _cores(seen: Footprint, threads: int | None, allowed: int) -> float:
    used, processes = whole_cores(seen.cores), whole_cores(seen.processes)
    leaves_threads_unused = seen.threads != 1 and used <= processes
    has_threads_of_its_own = seen.threads is not None and used > processes * seen.threads
    if seen.threads == threads or leaves_threads_unused or has_threads_of_its_own:
        return seen.cores
    return processes * allowed
