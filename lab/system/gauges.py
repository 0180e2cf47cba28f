"""CPU, memory and GPU, of the machine and of one run's process tree."""

from __future__ import annotations

import time
from contextlib import suppress

import psutil

from engines.util.process_errors import PSUTIL_ERRORS
from lab.system.gpu import memory_of, read_gpu

Reading = dict[str, float | None]
TREE_SECONDS = 5.0


class MachineGauges:
    def __init__(self, gpu: str | None = None) -> None:
        self._gpu = gpu
        self._before = psutil.cpu_times()

    def read(self) -> Reading:
        """CPU is in percent of the whole machine, since the last reading."""
        before, self._before = self._before, psutil.cpu_times()
        total, idle = sum(self._before) - sum(before), self._before.idle - before.idle
        gpu = read_gpu(self._gpu)
        return {
            "machine_cpu": round(100 * (1 - idle / total), 1) if total > 0 else None,
            "machine_memory": psutil.virtual_memory().percent,
            "gpu": gpu.busy,
            "gpu_memory": gpu.memory,
        }


class TreeGauges:
    def __init__(self, pid: int, gpu: str | None = None) -> None:
        self.busy_processes = 0.0
        """Cores in use at the last reading, with no process counted for more than one."""
        self.gpu_memory: float | None = None
        """What the tree held on `gpu` then."""
        self._gpu = gpu
        self._tree: list[psutil.Process] = []
        with suppress(*PSUTIL_ERRORS):  # asyncio reaps a job as soon as it ends
            self._tree.append(psutil.Process(pid))
        self._cpu_seconds: dict[int, float] = {}
        self._created_at = self._read_at = self._listed_at = time.monotonic()

    def read(self, idle_pid: int | None = None) -> Reading:
        """CPU is in percent of one core, as in top. Memory is resident bytes; an idle fork adds none."""
        now = time.monotonic()
        # Listing children reads every process on the machine, so it is done sparingly once they are up.
        if now - self._listed_at > TREE_SECONDS or now - self._created_at < 2 * TREE_SECONDS:
            self._listed_at = now
            with suppress(*PSUTIL_ERRORS, IndexError):
                self._tree[1:] = self._tree[0].children(recursive=True)
        used, memory = [], 0
        for process in self._tree:
            with suppress(*PSUTIL_ERRORS), process.oneshot():
                seconds = sum(process.cpu_times()[:2])
                used.append(seconds - self._cpu_seconds.get(process.pid, 0.0))
                self._cpu_seconds[process.pid] = seconds
                memory += process.memory_info().rss if process.pid != idle_pid else 0
        elapsed, self._read_at = now - self._read_at, now
        self.busy_processes = sum(min(1.0, seconds / elapsed) for seconds in used)
        if self._gpu:
            self.gpu_memory = memory_of([process.pid for process in self._tree], self._gpu)
        return {"cpu": round(100 * sum(used) / elapsed, 1), "memory": memory} if memory else {}
