"""A run's own working folder, from its start to its end. Then only what the run wrote stays there."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engines import registry
from engines.health import Alert
from engines.util.files import WORK_FOLDER, read_object, write_json
from lab.errors import LabError
from lab.snapshots.building import Builder, Placement
from lab.snapshots.store import CodeStore, has_snapshot
from lab.store.run import Run
from lab.store.workspace import Workspace
from lab.system import file_system

if TYPE_CHECKING:
    from engines.spec import Engine

RECORD = "attempts/work.json"


def _stamp(path: str) -> list[int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns]


def _some(paths: list[str]) -> str:
    return ", ".join(paths[:3]) + (f" (and {len(paths) - 3} more)" if len(paths) > 3 else "")


def prepare(workspace: Workspace, run: Run, project: Path) -> Placement | None:
    """Brings the record of the run's code up to its start, and builds its folder if it has a snapshot."""
    store, folder = CodeStore(workspace), run.dir / WORK_FOLDER
    if earlier_attempt := read_object(run.dir / RECORD):
        return {"original": earlier_attempt["original"], "folder": str(folder)}
    if (queued := store.manifest_of(run)) is None:
        if has_snapshot(run.config()):
            raise LabError(
                f"its snapshot is missing from {store.folder}; `lab rerun {run.id}` queues it anew"
            )
        return None
    manifest = store.refresh(queued, project)
    if changed := sorted(path for path in queued.files if manifest.files.get(path) != queued.files[path]):
        store.attach(run, manifest)
        run.say(f"warning: it runs {_some(changed)} as it is now, which has changed since it was queued")
    if not manifest.snapshot:
        return None
    shutil.rmtree(folder, ignore_errors=True)
    builder = Builder(workspace, manifest, project, folder)
    try:
        placement = builder.build()
    except OSError as error:
        if error.errno not in file_system.UNSUPPORTED:
            raise
        remedy = "use a disk with symbolic links, or --set snapshot=false"
        raise LabError(f"its snapshot cannot be built here ({error.strerror}); {remedy}") from None
    placed = {path.removeprefix(f"{folder}{os.sep}"): _stamp(path) for path in builder.placed}
    repositories = [str(path.relative_to(folder) / ".git") for path in builder.repositories]
    record = {"placed": placed, "linked_files": builder.linked_files, "repositories": repositories}
    write_json(run.dir / RECORD, placement | record)
    if builder.unmirrored:
        run.say(
            f"warning: {_some(builder.unmirrored)} is a link, which os.walk and rglob do not enter from the "
            "folder above; move the code beside it elsewhere, or --set snapshot=false"
        )
    return placement


def engine_in(placement: Placement | None, config: Mapping[str, Any]) -> Engine[Any]:
    """An engine that sees the snapshot's code, which by now may differ from the project's."""
    if placement and "cwd" in config:
        inside = Path(placement["folder"], Path(config["cwd"]).relative_to(placement["original"]))
        config = {**config, "cwd": str(inside)}
    return registry.engine_for(config)


def shared_file_alerts(run: Run) -> list[Alert]:
    linked = (read_object(run.dir / RECORD) or {}).get("linked_files", {})
    changed = [path for path, written in linked.items() if (_stamp(path) or [0])[-1] != written]
    message = f"{_some(changed)} changed while the run had it linked, as all runs do"
    return (
        [Alert("shared file", message, "if the script writes it, move the old one away")] if changed else []
    )


def tidy(run: Run) -> None:
    """Removes what was placed in the folder and is unchanged, and then the folders that are empty."""
    record, folder = read_object(run.dir / RECORD), run.dir / WORK_FOLDER
    if record is None:
        return
    for path, stamp in record["placed"].items():
        with suppress(OSError):
            if _stamp(placed := f"{folder}/{path}") == stamp:
                os.unlink(placed)  # noqa: PTH108
    for path in record["repositories"]:
        shutil.rmtree(folder / path, ignore_errors=True)
    for parent, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            shutil.rmtree(parent) if parent.endswith(f"{os.sep}__pycache__") else os.rmdir(parent)  # noqa: PTH106
    (run.dir / RECORD).unlink()


@contextmanager
def restored(workspace: Workspace, run: Run | None, config: Mapping[str, Any]) -> Iterator[Placement | None]:
    """A temporary folder like the one that the run ended in, if it had one."""
    manifest = run and CodeStore(workspace).manifest_of(run)
    if run is None or not manifest or not manifest.snapshot or not config.get("snapshot"):
        yield None
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve() / WORK_FOLDER
        if (run.dir / WORK_FOLDER).is_dir() and not run.active:
            shutil.copytree(run.dir / WORK_FOLDER, folder, symlinks=True, copy_function=os.symlink)
        yield Builder(workspace, manifest, Path(config["cwd"]), folder).build()
