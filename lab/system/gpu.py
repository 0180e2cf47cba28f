"""GPU load on NVIDIA and Apple silicon. What cannot be read is None, never zero."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from engines.util.gpus import nvml

IOREG = ("ioreg", "-r", "-d", "1", "-w", "0", "-c", "IOAccelerator")


@dataclass(frozen=True)
class GpuReading:
    busy: float | None = None
    memory: float | None = None


def read_gpu(device: str | None = None) -> GpuReading:
    """`device` is an index or a UUID, as in CUDA_VISIBLE_DEVICES. Without one, the busiest is read."""
    if nvml():
        return _read_nvidia(device)
    if shutil.which(IOREG[0]):
        try:
            return parse_ioreg(subprocess.run(IOREG, capture_output=True, text=True, timeout=2).stdout)
        except (OSError, subprocess.TimeoutExpired, UnicodeDecodeError):
            pass
    return GpuReading()


def parse_ioreg(text: str) -> GpuReading:
    def highest(name: str) -> float | None:
        return max(map(float, re.findall(rf'"{name}"\s*=\s*(\d+)', text)), default=None)

    return GpuReading(highest("Device Utilization %"), highest("In use system memory"))


def _read_nvidia(device: str | None) -> GpuReading:
    library, readings = nvml(), []
    for name in [device] if device else map(str, range(library.nvmlDeviceGetCount())):
        with suppress(library.NVMLError):
            handle = _handle(name)
            # Asked apart: a GPU with unified memory answers only the load, and one under MIG only the memory.
            readings.append(GpuReading(_load(handle), _memory(handle)))
    return max(readings, key=lambda reading: (reading.busy or 0, reading.memory or 0), default=GpuReading())


def total_memory(device: str) -> float | None:
    if library := nvml():
        with suppress(library.NVMLError):
            return float(library.nvmlDeviceGetMemoryInfo(_handle(device)).total)
    return None


def memory_of(pids: Collection[int], device: str) -> float | None:
    """What these processes hold on an NVIDIA GPU. None if the driver lists none of them."""
    if library := nvml():
        with suppress(library.NVMLError):
            listed = library.nvmlDeviceGetComputeRunningProcesses(_handle(device))
            return sum(process.usedGpuMemory or 0 for process in listed if process.pid in pids) or None
    return None


def _handle(name: str) -> Any:
    library = nvml()
    if name.isdigit():
        return library.nvmlDeviceGetHandleByIndex(int(name))
    return library.nvmlDeviceGetHandleByUUID(name)


def _load(handle: Any) -> float | None:
    with suppress(nvml().NVMLError):
        return float(nvml().nvmlDeviceGetUtilizationRates(handle).gpu)
    return None


def _memory(handle: Any) -> float | None:
    library, used = nvml(), []
    with suppress(library.NVMLError):
        return float(library.nvmlDeviceGetMemoryInfo(handle).used)
    # A container or a job under MIG may ask about its own slices, and not about the whole card.
    with suppress(library.NVMLError):
        for index in range(library.nvmlDeviceGetMaxMigDeviceCount(handle)):
            with suppress(library.NVMLError):
                part = library.nvmlDeviceGetMigDeviceHandleByIndex(handle, index)
                used.append(float(library.nvmlDeviceGetMemoryInfo(part).used))
    return sum(used) if used else None
