"""What a run was given of its machine, and what it and earlier runs were seen to use.

All of it is advice to the scheduler, so a file that is lost or damaged is as if nothing had been seen.
"""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec import DecodeError, Struct, json

from engines.util.files import atomic_write
from lab.store.workload import Workload
from lab.store.workspace import Workspace

T = TypeVar("T")
SHARE, FOOTPRINT = "attempts/share.json", "attempts/footprint.json"
KEPT_OF_A_PROGRAM, KEPT_ON_A_GPU, KEPT_IN_ALL = 20, 5, 400
# PyTorch, MKL, OpenBLAS, BLIS and numexpr follow the first. Their own variables would outrank it, and with
# it a value that the user or the script gives it. The others are for numba, Accelerate, TensorFlow and JAX.
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "PJRT_NPROC",
)


class Share(Struct, frozen=True):
    """What the supervisor gave a run under `max_parallel = "auto"`."""

    threads: int | None = None
    """For each of its processes. None leaves it the whole machine."""
    gpu: str | None = None
    gpu_shared: bool = False
    """Another run has used its GPU meanwhile, so the GPU's gauges do not tell what this one uses."""

    def variables(self) -> dict[str, str]:
        return dict.fromkeys(THREAD_VARIABLES, str(self.threads)) if self.threads else {}

    def describe(self) -> str:
        if self.threads is None:
            return ""
        return f"shares the machine, with {self.threads} thread{'s' * (self.threads > 1)} to a process"


class Footprint(Struct, kw_only=True):
    """What one run uses."""

    run_id: str
    workload: Workload
    campaign: str | None = None
    share: Share | None = None
    steady: bool = False
    """It was measured after its start-up."""
    finished: bool = False
    steps: int = 0
    sps: float | None = None
    cores: float = 0.0
    processes: float = 0.0
    """Its cores if no process counts for more than one, which is what it would use with one thread each."""
    memory: float = 0.0
    """The peak, in bytes."""
    memory_now: float = 0.0
    growth: float = 0.0
    """Of its memory lately, in bytes a second."""
    gpu_memory: float | None = None
    gpu_load: float | None = None
    """In percent."""

    @property
    def threads(self) -> int | None:
        return self.workload.threads or (self.share.threads if self.share else None)


def share_of(run_dir: Path) -> Share | None:
    return _read(run_dir / SHARE, Share)


def save_share(run_dir: Path, share: Share) -> None:
    _write(run_dir / SHARE, share)


def footprint_of(run_dir: Path) -> Footprint | None:
    return _read(run_dir / FOOTPRINT, Footprint)


def save_footprint(run_dir: Path, footprint: Footprint) -> None:
    _write(run_dir / FOOTPRINT, footprint)


def history(workspace: Workspace) -> list[Footprint]:
    """Of runs that have ended, oldest first."""
    return _read(workspace.internals / "footprints.json", list[Footprint]) or []


def remember(workspace: Workspace, footprint: Footprint) -> None:
    """The caller holds a lock that all ending runs take."""
    known = [*(other for other in history(workspace) if other.run_id != footprint.run_id), footprint]
    alike = [other for other in known if other.workload.program == footprint.workload.program]
    # Only a run that had a GPU to itself knows its load, and few do.
    on_a_gpu = [other.run_id for other in alike if other.gpu_load is not None][-KEPT_ON_A_GPU:]
    dropped = {other.run_id for other in alike[:-KEPT_OF_A_PROGRAM]}.difference(on_a_gpu)
    kept = [other for other in known if other.run_id not in dropped]
    _write(workspace.internals / "footprints.json", kept[-KEPT_IN_ALL:])


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        return json.decode(path.read_bytes(), type=kind)
    except (OSError, DecodeError, UnicodeError):
        return None


def _write(path: Path, contents: object) -> None:
    with suppress(OSError, UnicodeError), atomic_write(path, durable=False) as scratch:
        scratch.write_bytes(json.encode(contents))
