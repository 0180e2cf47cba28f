"""Frees space: whole runs, or their checkpoints alone. Links are removed, and never followed."""

from __future__ import annotations

import os
import re
import shutil
import stat
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from engines.checkpoints import MANIFEST
from engines.util.files import scratch_name
from lab import formatting
from lab.cleanup.retention import Need, Needs
from lab.scheduling import control
from lab.store import labbook
from lab.store.catalog import Catalog
from lab.store.run import FINISHED, Run

RUN, CHECKPOINTS, LEFTOVERS = "run", "checkpoints", "leftovers"
SCRATCH = re.compile(r"\..+\.[0-9a-f]{8}\.tmp")
RESERVED = re.compile(r"\.\d{4}-\d\d-\d\dT\d{6}Z(-\d+)?")
# Anything younger may still be being written.
ABANDONED_SECONDS = 3600


@dataclass
class Removal:
    """`emptied` marks a run that is left without any checkpoint."""

    what: str
    run: Run | None
    paths: list[Path]
    emptied: bool = False
    size: int = 0


@dataclass
class Plan:
    removals: list[Removal] = field(default_factory=list)
    spared: dict[str, str] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum(removal.size for removal in self.removals)


def plan_rm(catalog: Catalog, run_ids: list[str]) -> Plan:
    runs = list(filter(None, map(catalog.get, dict.fromkeys(run_ids))))
    needs = Needs(catalog, runs).by_run
    return Plan(
        [Removal(RUN, run, [run.dir]) for run in runs if run.id not in needs],
        {run.id: needs[run.id].reason for run in runs if run.id in needs},
    )


def plan_gc(catalog: Catalog, task: str | None, unfinished: bool) -> Plan:
    """The checkpoints that nothing needs, and what killed processes left half written."""
    # Of an imported or damaged run, nobody knows which files matter.
    runs = [run for run in catalog.runs if run.task and not run.imported and task in (None, run.task)]
    carried_on = {
        run.request.resume_from for run in catalog.runs if run.request.finishing and run.last_checkpoint
    }
    resumable = {
        run.id: Need(f"`lab resume {run.id}` needs it; --unfinished takes it too")
        for run in runs
        if not unfinished and run.state != FINISHED and run.last_checkpoint and run.id not in carried_on
    }
    needs = resumable | Needs(catalog, [run for run in runs if run.id not in resumable]).by_run
    plan = Plan()
    for run in runs:
        folder, need = run.dir / "checkpoints", needs.get(run.id)
        if run.dir.is_symlink() or folder.is_symlink():
            plan.spared[run.id] = "its checkpoints lie behind a link"
            continue
        paths = _superseded(run, need) if need else _listed(folder)
        if need and (run.last_checkpoint or run.active):
            plan.spared[run.id] = need.reason
        if paths or (run.last_checkpoint and not need):
            plan.removals.append(Removal(CHECKPOINTS, run, paths, emptied=not need))
        if not run.active and (left := _abandoned([run.dir, *[folder] * bool(need)], SCRATCH)):
            plan.removals.append(Removal(LEFTOVERS, run, left))
    if task is None and (left := _abandoned([catalog.workspace.runs], SCRATCH, RESERVED)):
        plan.removals.append(Removal(LEFTOVERS, None, left))
    return plan


def _superseded(run: Run, need: Need) -> list[Path]:
    """A needed run's earlier checkpoints. A script's own files stay, as several may make up one."""
    files = _listed(run.dir / "checkpoints")
    stems = {_stem(path.name) for path in files if path.name.endswith(MANIFEST)}
    needed = {_stem(Path(saved).name) for saved in (run.checkpoint, run.last_checkpoint) if saved}
    for parts in need.paths:
        if len(parts) < 2 or (parts[0] == "checkpoints" and _stem(parts[1]) not in stems):
            return []  # a folder or a pattern, which may mean any of them
        needed.add(_stem(parts[1]))
    return [path for path in files if _stem(path.name) in stems - needed] if needed else []


def _stem(name: str) -> str:
    return name.partition(".")[0]


def _listed(folder: Path) -> list[Path]:
    """Manifests come last, so that a removal which was cut short can be repeated."""
    found = folder.iterdir() if folder.is_dir() else ()
    return sorted(found, key=lambda path: (path.name.endswith(MANIFEST), path.name))


def _abandoned(folders: list[Path], *patterns: re.Pattern[str]) -> list[Path]:
    found = []
    for folder in folders:
        for name in os.listdir(folder) if folder.is_dir() else ():  # noqa: PTH208 (few names become a Path)
            if name[0] == "." and any(pattern.fullmatch(name) for pattern in patterns):
                with suppress(FileNotFoundError):
                    if time.time() - (folder / name).lstat().st_mtime > ABANDONED_SECONDS:
                        found.append(folder / name)
    return found


def measure(plan: Plan) -> Plan:
    """Fills in the sizes. A file that runs share frees nothing until the last of them lets it go."""
    seen = Counter[tuple[int, int]]()
    for removal in plan.removals:
        for status in (status for path in removal.paths for status in _files_in(str(path))):
            if status.st_nlink > 1:
                seen[status.st_dev, status.st_ino] += 1
            if status.st_nlink == seen.get((status.st_dev, status.st_ino), 1):
                removal.size += status.st_size
    return plan


def _files_in(path: str) -> Iterator[os.stat_result]:
    with suppress(OSError):
        status = os.lstat(path)
        if not stat.S_ISDIR(status.st_mode):
            yield status
            return
        for entry in list(os.scandir(path)):
            yield from _files_in(entry.path)


def carry_out(catalog: Catalog, agreed: Plan, plan_again: Callable[[], Plan]) -> Plan:
    """Removes what was agreed to and is still not needed, for a run may have been queued meanwhile."""
    workspace = catalog.workspace
    control.prepare(workspace)
    shown = {(removal.what, removal.run and removal.run.id): removal for removal in agreed.removals}
    with workspace.lock("queue"):
        catalog.refresh()
        plan = plan_again()
        unchanged = [
            before
            for now in plan.removals
            if (before := shown.get((now.what, now.run and now.run.id)))
            and set(before.paths) <= set(now.paths)
            and before.emptied == now.emptied
        ]
        done = Plan(unchanged, plan.spared)
        hidden = [_hide(removal.paths[0]) for removal in done.removals if removal.what == RUN]
        for removal in done.removals:
            if removal.what != RUN:
                _clear(catalog, removal)
    for folder in hidden:
        _delete(folder)
    _record(catalog, done)
    return done


def _hide(folder: Path) -> Path:
    """A run leaves the catalog in one step, so nobody sees half of it."""
    return folder.rename(scratch_name(folder))


def _clear(catalog: Catalog, removal: Removal) -> None:
    # Files go before the record is written, since the disk may be full.
    for path in removal.paths:
        _delete(path)
    if removal.emptied and removal.run and (run := catalog.get(removal.run.id)):
        run.checkpoint = run.last_checkpoint = None
        run.save()


def _delete(path: Path) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(path.lstat().st_mode):
            shutil.rmtree(path)
        else:
            path.unlink()


def _record(catalog: Catalog, done: Plan) -> None:
    for what, action in ((RUN, "runs removed"), (CHECKPOINTS, "checkpoints removed")):
        removals = [removal for removal in done.removals if removal.what == what]
        if run_ids := [removal.run.id for removal in removals if removal.run]:
            several = len(run_ids) > 1
            labbook.append(
                catalog.workspace,
                action,
                f"{len(run_ids)} runs" if several else f"Run {run_ids[0]}",
                f"freed {formatting.size(Plan(removals).size)}",
                details=" ".join(run_ids) if several else "",
            )
