"""The folder in which a run with `editable` files is scored: the unedited code, which training never saw."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from engines import registry
from engines.util.files import WORK_FOLDER
from lab.errors import JobFailed
from lab.snapshots.building import Builder, Placement
from lab.snapshots.selection import SOURCE_SUFFIXES
from lab.snapshots.store import CodeStore, Manifest, project_folder
from lab.store.run import Run
from lab.store.workspace import Workspace


def code_of(workspace: Workspace, run: Run | None, config: Mapping[str, Any]) -> Manifest | None:
    """The run's code, if it is to be scored apart. An unedited run is too, so that all sit the same exam."""
    manifest = run and project_folder(config) and CodeStore(workspace).manifest_of(run)
    if manifest and manifest.snapshot and (manifest.originals or config.get("editable")):
        return manifest
    return None


@contextmanager
def folder(workspace: Workspace, run: Run, code: Manifest, config: Mapping[str, Any]) -> Iterator[Placement]:
    """Built anew from the kept files each time. Of what training wrote, it has only the saved models."""
    project = Path(project_folder(config) or "")
    if changed := CodeStore(workspace).changed_unkept(code, project):
        raise JobFailed(
            f"{changed[0]} has changed since the run began, and there is no copy of it to score with, "
            f"since it {code.unkept[changed[0]]}; restore it"
        )
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve() / WORK_FOLDER
        placement = Builder(workspace, code.unedited(), project, root).build()
        _link_saves(run, config, root)
        yield placement


def _link_saves(run: Run, config: Mapping[str, Any], root: Path) -> None:
    for save in registry.engine_for(config).saves_in_work_folder(run.dir):
        link = root / save.relative_to(run.dir / WORK_FOLDER)
        in_the_project = link.parent.resolve() != link.parent  # behind a link to the user's own folder
        if in_the_project or link.is_dir() or link.name.endswith((*SOURCE_SUFFIXES, ".pyc")):
            continue
        if link.exists():
            # The project's may be a stale policy, and the run's may replace an opponent. Neither is safe.
            link.unlink()
            if run.active:
                run.say(
                    f"warning: training rewrote the project's {link.name}, so scoring finds neither by its "
                    "relative path; pass {checkpoint}, or move the old one away"
                )
        else:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(save)
