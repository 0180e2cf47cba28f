"""The cores and memory that this process may use, within its affinity and its control groups."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from engines.host import usable_cores

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# In each version of control groups: a limit, the use, and the prefix of memory.stat's lines.
MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


@dataclass(frozen=True)
class Machine:
    cores: int
    memory: float
    available: float
    """The memory that no program is using now."""


def read() -> Machine:
    system = psutil.virtual_memory()
    limits = [(system.total, system.available), *_memory_limits(system.total)]
    return Machine(cores(), min(total for total, _ in limits), min(free for _, free in limits))


def cores() -> int:
    return max(1, min([usable_cores(), *map(int, _cpu_quotas())]))


def _groups(controller: str) -> Iterator[Path]:
    """This process's groups and those above them, any of which may set a limit."""
    with suppress(OSError, ValueError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                # In a container the path may be the host's, and then only the top exists.
                group = Path(path.lstrip("/"))
                yield from (CGROUPS / controllers / each for each in (group, *group.parents))


def _cpu_quotas() -> Iterator[float]:
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no limit is written "max", or -1
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:
                    yield quota / period


def _memory_limits(installed: int) -> Iterator[tuple[int, int]]:
    """Each limit that can be reached, and how much of it is free."""
    for group in _groups("memory"):
        for limit_file, use_file, prefix in MEMORY_FILES:
            with suppress(OSError, ValueError):
                if (limit := int((group / limit_file).read_text())) >= installed:
                    continue
                used = int((group / use_file).read_text())
                counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                # Cached files count as used, but are given up on demand.
                cached = sum(int(counts.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
                yield limit, max(0, limit - used + cached)
