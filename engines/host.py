"""What a spec may ask about the machine, without loading a training library."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import psutil


def _no_runs(name: str) -> Path:
    raise LookupError(f"there is no workspace to find {name} in")


@dataclass(frozen=True)
class Host:
    """Where a config is checked. With `anywhere`, nothing that depends on this machine may be."""

    folder: Path  # the config's own, from which its relative paths start
    python: str | None = None  # the workspace's default interpreter for environments that are not ours
    anywhere: bool = False
    # A run's checkpoint, by any name that RUN can be. Raises LookupError with the remedy.
    checkpoint_of: Callable[[str], Path] = field(default=_no_runs, compare=False)

    def locate(self, program: str) -> str | None:
        """A program's absolute path, or None. Links are kept: a virtual environment is one."""
        program = os.path.expanduser(program)  # noqa: PTH111 (Path would drop a leading "./")
        found = shutil.which(self.folder / program if os.sep in program else program)
        return str(Path(found).absolute()) if found else None


@cache
def physical_cores() -> int:
    return psutil.cpu_count(logical=False) or os.cpu_count() or 1


@cache
def usable_cores() -> int:
    """Cores that this process may use, which a cluster or a container can limit."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else physical_cores()
    return min(allowed, physical_cores())
