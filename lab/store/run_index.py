"""What it takes to find and rank runs without reading their records, cached outside the workspace.

An entry counts only while its record is unchanged, so the cache can be lost or stale at no harm.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec import DecodeError, Struct, msgpack

from engines.util.files import atomic_write
from engines.util.user_folders import USER_FOLDERS
from lab.store import labels
from lab.store.run import FINISHED, TRAIN, Run
from lab.store.workspace import FORMAT, Workspace

Stamp = tuple[int, ...]
T = TypeVar("T")


class Entry(Struct, array_like=True, gc=False):
    id: str
    stamp: Stamp
    created_at: str
    started_at: str
    name: str | None
    group: str | None
    tags: tuple[str, ...]
    state: str
    baseline: str
    env_name: str
    task: str
    unguessed_task: str | None
    trains: bool
    active: bool
    imported: bool
    scored: bool
    rank: tuple[float, float] | None
    score: float | None
    cut_off: bool
    saved: bool
    sps: float | None
    settled: bool
    """Nothing but a change to its record or labels can change it."""

    @classmethod
    def of(cls, run: Run, stamp: Stamp) -> Entry:
        return cls(
            id=run.id,
            stamp=stamp,
            created_at=run.created_at,
            started_at=run.started_at or "",
            name=run.name,
            group=run.group,
            tags=run.labels.tags,
            state=run.state,
            baseline=run.request.baseline,
            env_name=run.request.env_name,
            task=run.task,
            unguessed_task=run.request.unguessed_task,
            trains=run.kind == TRAIN and bool(run.task),
            active=run.active,
            imported=run.imported,
            scored=run.state == FINISHED and bool(run.eval),
            rank=run.rank,
            score=run.score,
            cut_off=bool(run.eval and run.eval.get("cut_off")),
            saved=bool(run.last_checkpoint) and not (run.imported or run.void),
            sps=run.progress.usage.get("sps"),
            settled=bool(run.task) and not (run.active or run.imported or run.from_spare),
        )


def stamp_of(folder: str) -> Stamp:
    """Of its record, or else its folder, and of its labels."""
    return (_stamp(folder + "/run.json") or _stamp(folder)) + _stamp(f"{folder}/{labels.FILE}")


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path each costs more than the call)
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_size


def load(workspace: Workspace) -> dict[str, Entry]:
    return {entry.id: entry for entry in load_cache(workspace, Entry.__struct_fields__, list[Entry]) or ()}


def save(workspace: Workspace, entries: Iterable[Entry]) -> None:
    save_cache(workspace, Entry.__struct_fields__, [entry for entry in entries if entry.settled])


def _file(workspace: Workspace, layout: object) -> Path:
    """`layout` tells one kind of cache from another, and from what another release stored."""
    key = hashlib.sha256(ascii((workspace.root, FORMAT, layout)).encode()).hexdigest()[:16]
    return USER_FOLDERS.user_cache_path / "runs" / f"{key}.msgpack"


def load_cache(workspace: Workspace, layout: object, kind: type[T]) -> T | None:
    try:
        return msgpack.decode(_file(workspace, layout).read_bytes(), type=kind)
    except (OSError, DecodeError, UnicodeError):
        return None


def save_cache(workspace: Workspace, layout: object, contents: object) -> None:
    path = _file(workspace, layout)
    with suppress(OSError, OverflowError, UnicodeError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as scratch:
            scratch.write_bytes(msgpack.encode(contents))
