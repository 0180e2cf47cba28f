"""The links in `models/` and `best.json`. They follow from the run folders, and nothing reads them back."""

from __future__ import annotations

import os
from pathlib import Path

from engines.files import scratch_name, write_json
from lab.catalog import Catalog
from lab.runs import Run
from lab.workspace import FORMAT


def publish(catalog: Catalog, ended: Run) -> None:
    """Brings the links of a run's task up to date, and makes them the workspace's own."""
    workspace = catalog.workspace
    home = workspace.models / ended.task
    best, latest = catalog.best(ended.task), catalog.latest_saved(ended.task, ended.env_name)
    home.mkdir(parents=True, exist_ok=True)
    for name, run, checkpoint in (
        ("best.pt", best, best and best.checkpoint),
        ("latest.pt", latest, latest and latest.last_checkpoint),
    ):
        target = run.dir / checkpoint if run and checkpoint else None
        _link(home / name, target)
        _link(workspace.models / name, target and home / name)
    if best is None:
        (workspace.runs / "best.json").unlink(missing_ok=True)
        return
    document = {
        **(best.eval or {}).get("metrics", {}),
        "format": FORMAT,
        "run_id": best.id,
        "task": ended.task,
        "score": best.score,
        "interval": best.interval,
        "eval": best.eval,
        "model_path": best.checkpoint and os.path.relpath(best.dir / best.checkpoint, workspace.root),
        "timestamp": best.ended_at,
    }
    for folder in (home, workspace.runs):
        write_json(folder / "best.json", document)


def _link(link: Path, target: Path | None) -> None:
    if target is None:
        link.unlink(missing_ok=True)
        return
    scratch = scratch_name(link)
    scratch.symlink_to(os.path.relpath(target, link.parent))
    scratch.replace(link)
