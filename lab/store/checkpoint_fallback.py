"""Resolves `best` and `latest` to a checkpoint that loads, skipping corrupt ones."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from engines.checkpoints import Checkpoint, CheckpointError, DamagedCheckpoint
from lab.store.catalog import Catalog
from lab.store.run import Run


@dataclass
class Choice:
    run: Run | None = None
    path: Path | None = None
    passed_over: list[str] = field(default_factory=list)


def choose(catalog: Catalog, role: str, task: str, env_name: str, ended: bool = False) -> Choice:
    """`ended` leaves active runs out of `latest`."""
    view, choice = copy.copy(catalog), Choice()
    while run := view.best(task, env_name) if role == "best" else view.latest_saved(task, env_name, ended):
        saved = run.checkpoint if role == "best" else run.last_checkpoint
        if saved is None or run.imported or not (problem := corruption(run.dir / saved)):
            return Choice(run, run.dir / saved if saved else None, choice.passed_over)
        choice.passed_over.append(problem)
        earlier = run.checkpoint if run.checkpoint != saved else None
        view.substitute(replace(run, eval=None, checkpoint=None, last_checkpoint=earlier))
    return choice


def corruption(path: Path) -> str | None:
    try:
        Checkpoint.read(path).verify()
    except DamagedCheckpoint as error:
        return str(error)
    except CheckpointError:
        pass  # missing or too new, which the loader reports
    return None
