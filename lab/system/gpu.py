"""GPU load on NVIDIA and Apple silicon. What cannot be read is None, never zero."""

from __future__ import annotations

import re
import shutil
import subprocess
from dataclasses import dataclass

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
        busy = memory = None
        try:
            by_index = name.isdigit()
            handle = (
                library.nvmlDeviceGetHandleByIndex(int(name))
                if by_index
                else library.nvmlDeviceGetHandleByUUID(name)
            )
            memory = float(library.nvmlDeviceGetMemoryInfo(handle).used)
            busy = float(library.nvmlDeviceGetUtilizationRates(handle).gpu)
        except library.NVMLError:
            pass  # a MIG slice, for one, reports memory alone
        readings.append(GpuReading(busy, memory))
    return max(readings, key=lambda reading: reading.busy or 0, default=GpuReading())
