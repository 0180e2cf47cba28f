"""Which checkpoint a run resumes from, and which state is restored."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engines.checkpoints import Checkpoint, CheckpointError
from engines.util.files import user_path
from lab import formatting
from lab.errors import LabError
from lab.store import checkpoint_fallback
from lab.store.catalog import Catalog
from lab.store.labels import ROLES
from lab.store.run import Run
from lab.store.run_parts import Resume

if TYPE_CHECKING:
    from engines.spec import Engine


class NothingToResume(LabError):
    """There is no checkpoint yet, though a run that is still active may write one."""


def resume_source(config: Mapping[str, Any]) -> str | None:
    autopilot = config["autopilot"]
    return autopilot["resume_from"] or "latest" if autopilot["resume_mode"] == "continue" else None


def is_path(source: str) -> bool:
    return os.sep in source or (source not in ROLES and Path(source).is_file())


def plan_resume(catalog: Catalog, engine: Engine[Any], task: str, source: str, finishing: bool) -> Resume:
    """The `resume` entry for `run.json`. Raises rather than let a run silently start fresh."""
    skipped: list[str] = []
    run, path = _locate(catalog, source, task, engine.settings.env_name, skipped)
    try:
        checkpoint = Checkpoint.read(path)
        checkpoint.verify()
        restoration = engine.restoration(checkpoint, finishing)
    except CheckpointError as error:
        raise LabError(f"cannot resume from {source}: {error}") from None
    scored = run is not None and run.checkpoint and (run.dir / run.checkpoint).resolve() == checkpoint.path
    return {
        "source": source,
        "run": run.id if run else None,
        "checkpoint": str(checkpoint.path),
        "step": checkpoint.step if checkpoint.step is not None else run.progress.steps if run else None,
        "score": (run.describe_score() if run and scored else "") or _last_evaluation(checkpoint, engine),
        "restores": list(restoration.restores),
        "loses": restoration.loses,
        "passed_over": skipped,
    }


def _locate(
    catalog: Catalog, source: str, task: str, env_name: str, skipped: list[str]
) -> tuple[Run | None, Path]:
    if is_path(source):
        path = user_path(source)
        path = (path if path.exists() else catalog.workspace.root / path).resolve()
        if not path.is_dir():
            return catalog.run_containing(path), path
        source = path.name
    if source in ROLES:
        choice = checkpoint_fallback.choose(catalog, source, task, env_name)
        skipped += choice.passed_over
        if choice.path:
            return choice.run, choice.path
        if skipped:
            raise LabError(f"cannot resume from {source}: {skipped[0]}")
        if (run := choice.run) is None:
            raise NothingToResume(
                f"task {task} has no {source} checkpoint yet; train it first, or start fresh"
            )
    else:
        run = catalog.find(source)
    saved = run.checkpoint if source == "best" else run.last_checkpoint
    if saved is None:
        raise NothingToResume(
            f"run {run.id} has no checkpoint; start it afresh with `lab run {run.dir / 'config.json'}`"
        )
    return run, run.dir / saved


def _last_evaluation(checkpoint: Checkpoint, engine: Engine[Any]) -> str:
    score = engine.objective and engine.objective.score(checkpoint.evaluation)
    if engine.objective is None or score is None:
        return ""
    return f"{engine.objective.metric} {formatting.number(score)} (during training)"


def describe_resume(resume: Resume) -> list[str]:
    facts = [f"run {resume['run']}" if resume["run"] else resume["checkpoint"]]
    facts += [f"step {resume['step']:,}"] if resume["step"] is not None else []
    facts += [resume["score"]] if resume["score"] else []
    reasons: dict[str, list[str]] = {}
    for part, reason in resume["loses"].items():
        reasons.setdefault(reason, []).append(part)
    return [
        *(f"passing over a checkpoint: {damage}" for damage in resume.get("passed_over", ())),
        f"resuming from {', '.join(facts)}",
        f"restores: {', '.join(resume['restores'])}",
        *(f"does not restore: {', '.join(parts)} ({reason})" for reason, parts in reasons.items()),
    ]
