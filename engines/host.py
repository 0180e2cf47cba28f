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
    """The machine on which a config is checked. With `anywhere`, machine-specific checks are skipped."""

    folder: Path  # the config file's folder, the base of its relative paths
    python: str | None = None  # the workspace's default interpreter for environments that are not ours
    anywhere: bool = False
    # Resolves a RUN argument to that run's checkpoint. Raises LookupError with the remedy.
    checkpoint_of: Callable[[str], Path] = field(default=_no_runs, compare=False)

    def locate(self, program: str) -> str | None:
        """A program's absolute path, or None. Symlinks stay unresolved, since a venv's python is one."""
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
