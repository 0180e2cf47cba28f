"""Scores a checkpoint on fresh episodes, outside any run. It changes nothing in the workspace."""

from __future__ import annotations

import random
import sys
import tempfile
from pathlib import Path
from typing import Any

from engines.checkpoints import Checkpoint, CheckpointError
from engines.files import user_path, write_json
from engines.settings import MAX_SEED
from engines.tables import flatten
from lab import resuming
from lab.catalog import Catalog
from lab.config import InvalidConfig, resolve
from lab.documents import Document
from lab.errors import JobFailed, LabError
from lab.jobs import JobProcess
from lab.recipes import Recipe
from lab.runs import EVALUATED


def locate(catalog: Catalog, target: str, task: str | None) -> tuple[Checkpoint, Recipe | None, str]:
    """The checkpoint that RUN or PATH means, the recipe it was trained with, and the folder it ran in."""
    if resuming.is_path(target) and not Path(target).is_dir():
        path = user_path(target).resolve()
        run = catalog.holding(path)
    else:
        run = catalog.find(Path(target).name, task)
        if run.checkpoint is None:
            raise LabError(f"run {run.id} has no checkpoint; name another run, or a file")
        path = run.dir / run.checkpoint
    try:
        checkpoint = Checkpoint.read(path)
    except CheckpointError as error:
        raise LabError(str(error)) from None
    if run:
        return checkpoint, Recipe.saved_in(run.dir), run.folder if Path(run.folder or "?").is_dir() else "."
    if checkpoint.config:
        return (
            checkpoint,
            Recipe(path.name, path.parent, Document(path.name, flatten(checkpoint.config))),
            ".",
        )
    return checkpoint, None, "."


def evaluate(
    catalog: Catalog,
    checkpoint: Checkpoint,
    recipe: Recipe,
    sets: dict[str, str],
    folder: str,
    episodes: int | None,
    seed: int | None,
) -> dict[str, Any]:
    # Evaluation has its own value for such keys, which would otherwise silently win.
    values = resolve(catalog.workspace, recipe, any_host=True).values
    recipe = recipe.setting(
        {f"eval.{name}" if f"eval.{name}" in values else name: v for name, v in sets.items()}
    )
    # Rules about this machine's cores and devices are about training.
    config = resolve(catalog.workspace, recipe)
    if not config.ok and not (anywhere := resolve(catalog.workspace, recipe, any_host=True)).ok:
        raise InvalidConfig(recipe.name, anywhere.problems)
    engine, nested = config.engine, config.nested
    if not engine.evaluates:
        raise LabError(f"{recipe.name} cannot score a checkpoint; give its config an eval_command")
    try:
        engine.restoration(checkpoint, finishing=False)
    except CheckpointError as error:
        raise LabError(str(error)) from None
    seed = random.SystemRandom().randint(0, MAX_SEED) if seed is None else seed
    given = {
        "checkpoint": str(checkpoint.path),
        "seed": seed,
        "episodes": episodes or nested["eval"]["final_episodes"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        write_json(Path(scratch, "config.json"), nested)
        job = JobProcess.outside_any_run(config, "evaluate", Path(scratch), folder, sys.stderr, **given)
        try:
            job.process.wait()
        finally:
            result = job.finish()
    if "error" in result:
        raise JobFailed(f"evaluation failed: {result['error']}")
    return {**result, "seed": seed, "source": EVALUATED, "checkpoint": str(checkpoint.path)}
