"""The links in `models/` and `best.json`. They follow from the run folders, and nothing reads them back."""

from __future__ import annotations

import os
from pathlib import Path

from engines.util.files import scratch_name, write_json
from lab.store import checkpoint_fallback
from lab.store.catalog import Catalog
from lab.store.run import Run
from lab.store.workspace import FORMAT

LINKS = ("best.pt", "latest.pt")


def publish(catalog: Catalog, ended: Run) -> None:
    """Brings the links of a run's task up to date, and makes them the workspace's own."""
    _publish(catalog, ended.task, ended.request.env_name, as_own=True)


def mend(catalog: Catalog) -> None:
    """Points the links past run folders that were deleted by hand."""
    workspace = catalog.workspace
    if not workspace.internals.is_dir() or not _tasks_with_dead_links(catalog):
        return
    own_links = [workspace.models / name for name in LINKS]
    with workspace.lock("models"):
        catalog.refresh()
        for task in _tasks_with_dead_links(catalog):
            latest = catalog.latest(task)
            own = any(link.is_symlink() and link.readlink().parent.name == task for link in own_links)
            _publish(catalog, task, latest.request.env_name if latest else "", own)


def _tasks_with_dead_links(catalog: Catalog) -> set[str]:
    models = catalog.workspace.models
    # Plain strings, since a Path each would show at a thousand tasks.
    return {
        task
        for task in (os.listdir(models) if models.is_dir() else ())  # noqa: PTH208
        for link in (f"{models}/{task}/{name}" for name in LINKS)
        if not os.access(link, os.F_OK) and os.path.lexists(link) and _has_lost_its_run(Path(link))
    }


def _has_lost_its_run(link: Path) -> bool:
    parts = link.readlink().parts
    return parts[:3] == (os.pardir, os.pardir, "runs") and not Path(link.parent, *parts[:4]).exists()


def _publish(catalog: Catalog, task: str, env_name: str, as_own: bool) -> None:
    workspace = catalog.workspace
    home = workspace.models / task
    # A run that still trains deletes its older checkpoints, and a link to one would go dead.
    chosen = {
        role: checkpoint_fallback.choose(catalog, role, task, env_name, ended=True)
        for role in ("best", "latest")
    }
    best = chosen["best"].run
    for folder in (workspace.models, home):
        folder.mkdir(exist_ok=True)
    folders = [home, workspace.runs] if as_own else [home]
    for role, choice in chosen.items():
        name, target = f"{role}.pt", choice.path
        _link(home / name, target)
        if as_own:
            _link(workspace.models / name, target and home / name)
    if best is None:
        for folder in folders:
            (folder / "best.json").unlink(missing_ok=True)
        return
    document = {
        **(best.eval["metrics"] if best.eval else {}),
        "format": FORMAT,
        "run_id": best.id,
        "task": task,
        "score": best.score,
        "interval": best.interval,
        "eval": best.eval,
        "model_path": best.checkpoint and os.path.relpath(best.dir / best.checkpoint, workspace.root),
        "timestamp": best.ended_at,
    }
    for folder in folders:
        write_json(folder / "best.json", document)


def _link(link: Path, target: Path | None) -> None:
    if target is None:
        link.unlink(missing_ok=True)
        return
    scratch = scratch_name(link)
    scratch.symlink_to(os.path.relpath(target, link.parent))
    scratch.replace(link)
