"""Turns a training job's gauges into its footprint, by which the supervisor starts runs beside it."""

from __future__ import annotations

from collections import deque
from statistics import fmean
from typing import NamedTuple

from lab.store import usage
from lab.store.run import Run
from lab.store.usage import Footprint
from lab.store.workload import Workload
from lab.system.gauges import Reading
from lab.system.gpu import read_gpu

# There is one reading a second. A script that reports nothing is taken to be under way after this many,
SILENT_READINGS = 12
# and one that has reported, after this many more even if its steps stand still.
SLOW_STEP_READINGS = 4
KEPT_READINGS, GROWTH_READINGS = 600, 60
# Less than a CUDA context takes, and more than a desktop's use wavers.
GPU_NOISE_BYTES = 100e6


class Sample(NamedTuple):
    cores: float
    processes: float
    memory: float
    gpu_load: float | None


class UsageMeter:
    def __init__(self, run: Run) -> None:
        self._run, share = run, usage.share_of(run.dir)
        self._seen = Footprint(
            run_id=run.id, workload=Workload.of(run), campaign=run.request.campaign, share=share
        )
        self._gpu_before = read_gpu(share.gpu) if share and share.gpu else None
        self._samples: deque[Sample] = deque(maxlen=KEPT_READINGS)
        self._silent_readings = 0
        self._first_step: int | None = None
        usage.save_footprint(run.dir, self._seen)  # a run may end before its first reading

    def add(self, reading: Reading, processes: float, own_gpu_memory: float | None, has_rows: bool) -> None:
        """`processes` and `own_gpu_memory` are as `TreeGauges` has them."""
        run, seen = self._run, self._seen
        if not (memory := reading.get("memory")):
            return
        gpu_load = self._measure_gpu(reading, own_gpu_memory)
        self._samples.append(Sample((reading.get("cpu") or 0) / 100, processes, memory, gpu_load))
        self._notice_start_up_ending(has_rows)
        samples = list(self._samples)
        # The first one's processor time was spent on starting.
        settled = samples[1:] or samples
        seen.cores, seen.processes = fmean(s.cores for s in settled), fmean(s.processes for s in settled)
        # The last reading may come after the script has exited.
        if seen.steady and memory > seen.memory_now / 2:
            seen.growth = _growth([sample.memory for sample in samples[-GROWTH_READINGS:]])
        seen.memory, seen.memory_now = max(seen.memory, memory), memory
        seen.steps, seen.sps = run.progress.steps, run.progress.usage.get("sps")
        if loads := [sample.gpu_load for sample in settled if sample.gpu_load is not None]:
            seen.gpu_load = fmean(loads)
        usage.save_footprint(run.dir, seen)

    def _notice_start_up_ending(self, has_rows: bool) -> None:
        progress = self._run.progress
        if self._first_step is not None:
            advanced = progress.steps > self._first_step
            self._seen.steady |= advanced or len(self._samples) > SLOW_STEP_READINGS
            return
        self._silent_readings += progress.phase != "starting"
        if has_rows or self._silent_readings >= SILENT_READINGS:
            self._first_step = progress.steps if has_rows else -1
            self._samples = deque([self._samples[-1]], KEPT_READINGS)

    def _measure_gpu(self, reading: Reading, own_memory: float | None) -> float | None:
        """Records its memory on the GPU, and returns its load, as far as they can be told from others'."""
        if (before := self._gpu_before) is None:
            return None
        share = usage.share_of(self._run.dir)
        alone = share is not None and not share.gpu_shared
        # In a container the driver does not know our pids, which leaves what the card has gained.
        if own_memory is None and alone and (used := reading.get("gpu_memory")) is not None:
            gained = used - (before.memory or 0)
            own_memory = gained if gained > GPU_NOISE_BYTES else 0.0
        if own_memory is not None:
            self._seen.gpu_memory = max(own_memory, self._seen.gpu_memory or 0)
        if not alone:
            return None
        if own_memory == 0:
            return 0.0
        # A load that the driver will not tell, or that another program hides, is taken to be full.
        load, foreign = reading.get("gpu"), before.busy or 0
        return 100.0 if load is None or foreign > 50 else max(0.0, load - foreign)


def _growth(memory: list[float]) -> float:
    """The lesser slope of two halves, so that one allocation does not pass for a buffer that is filling."""
    middle, last = len(memory) // 2, len(memory) - 1
    spans = [(start, end) for start, end in ((0, middle), (middle, last)) if end > start]
    return max(0.0, min(((memory[end] - memory[start]) / (end - start) for start, end in spans), default=0))
