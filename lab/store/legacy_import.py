"""Workspaces that older autopilot scripts wrote, before the lab. Reading changes nothing."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from engines import registry
from engines.scores import Objective, finite
from engines.util.dotted_keys import flatten
from engines.util.files import atomic_write, read_object, write_json
from lab.store.labels import ROLES
from lab.store.run import FINISHED, IMPORTED_SUFFIX, LOST, TRAINING_AVERAGE, Run
from lab.store.run_parts import Progress, Request
from lab.store.workspace import Workspace

OBJECTIVE = Objective("success_rate", tie_breaker="mean_reward")
SCORES = ("success_rate", "mean_reward", "episode_length", "collision_rate")


def read_run(folder: Path, record: dict[str, Any]) -> Run:
    config = read_object(folder / "config.json") or {}
    summary = read_object(folder / "summary.json") or {}
    trainer = read_object(folder / "trainer_summary.json") or {}
    reported = summary | trainer.get("metrics", {})
    metrics = {name: reported[name] for name in (*SCORES, "sps") if finite(reported.get(name)) is not None}
    env_name, about = str(config.get("env_name", "unknown")), record.get("metadata", {})
    total = config.get("train", {}).get("total_timesteps")
    run = Run(
        folder,
        FINISHED if metrics else LOST,
        None if metrics else "no result was recorded",
        kind="eval" if total == 0 or folder.name.startswith("eval") else "train",
        created_at=record.get("created_at") or trainer.get("timestamp") or "",
        started_at=record.get("created_at"),
        ended_at=trainer.get("timestamp") or record.get("created_at"),
        task=env_name.replace(os.sep, "_") + IMPORTED_SUFFIX,
        request=Request(
            engine=_engine_of(env_name),
            env_name=env_name,
            baseline=Path(about.get("config_template", "")).stem,
            parent=about.get("parent_run"),
            changes=_changes(read_object(folder / "config_diff.json") or {}),
            objective=OBJECTIVE,
            headline=list(SCORES),
            total_steps=total,
        ),
        progress=Progress(
            steps=int(finite(reported.get("agent_steps")) or 0),
            metrics=metrics,
            usage={"sps": metrics["sps"]} if "sps" in metrics else {},
        ),
    )
    if metrics:
        scores = {name: metrics[name] for name in SCORES if name in metrics}
        run.eval = {"episodes": 0, "metrics": scores, "intervals": {}, "source": TRAINING_AVERAGE}
    if (folder / "model_path.txt").is_file():
        run.checkpoint = run.last_checkpoint = (folder / "model_path.txt").read_text().strip() or None
    return run


@cache
def _engine_of(env_name: str) -> str:
    return registry.engine_for_env(env_name) or ""


def _changes(diff: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    flat = flatten(diff)
    names = [name.removesuffix(".new") for name in flat if name.endswith(".new") and name.count(".") > 1]
    names.sort(key=lambda name: not name.startswith("train."))
    return {name: (flat.get(f"{name}.old"), flat[f"{name}.new"]) for name in names}


@dataclass(frozen=True)
class Champion:
    """A run that the workspace named best or latest, and where its weights are, if anywhere."""

    run: Run
    weights: Path | None


def champions(workspace: Workspace, runs: list[Run]) -> dict[str, Champion]:
    """The imported best and latest, whether or not they have been registered yet."""
    trained = [run for run in runs if run.imported and run.kind == "train" and run.rank]
    if not trained:
        return {}
    home = workspace.models / trained[-1].task
    registered = (home / "best.json").exists()
    named = read_object(home / "best.json" if registered else workspace.runs / "best.json") or {}
    best = next((run for run in trained if run.id == named.get("run_id")), None)
    chosen = {"best": best or max(trained, key=lambda run: run.rank or ()), "latest": trained[-1]}
    found = {}
    for role, run in chosen.items():
        places = [(home if registered else workspace.models) / f"{role}.pt"]
        places += [
            run.dir / path for path in (role == "best" and named.get("model_path"), run.checkpoint) if path
        ]
        found[role] = Champion(run, next((path for path in places if path.is_file()), None))
    return found


def register(workspace: Workspace, runs: list[Run]) -> None:
    """Copies the imported best and latest to their own folder, before a new run can replace them."""
    found = champions(workspace, runs)
    home = workspace.models / found["latest"].run.task if found else workspace.models / "imported"
    if (home / "best.json").exists():
        return
    weights = {role: champion.weights for role, champion in found.items()}
    for role in ROLES:
        loose = workspace.models / f"{role}.pt"
        source = weights.get(role) or (loose if loose.is_file() and not loose.is_symlink() else None)
        if source:
            home.mkdir(parents=True, exist_ok=True)
            with atomic_write(home / f"{role}.pt") as scratch:
                shutil.copyfile(source, scratch)
    if found:
        home.mkdir(parents=True, exist_ok=True)
        named = read_object(workspace.runs / "best.json") or {}
        write_json(home / "best.json", {**named, "run_id": found["best"].run.id})
