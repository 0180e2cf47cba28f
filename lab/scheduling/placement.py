"""Where a run trains: on this machine, or through Slurm."""

from __future__ import annotations

from dataclasses import replace

from lab.config.recipes import Recipe
from lab.config.resolve import Config, resolve
from lab.errors import LabError
from lab.scheduling.slurm.commands import cluster_name
from lab.store.workspace import LOCAL, SLURM, Workspace


def choose(workspace: Workspace, asked: str | None = None) -> str:
    """`asked` is the value of `--on`. Without it, lab.toml decides."""
    on = asked or workspace.settings().on
    if on == SLURM and cluster_name() is None:
        raise LabError("there is no Slurm here: sbatch is not on PATH; use a login node, or give --on local")
    return on


def resolve_on(workspace: Workspace, recipe: Recipe, on: str | None = None) -> Config:
    """Checks a recipe for where it will run. What a login node lacks, a compute node may well have."""
    config = resolve(workspace, recipe)
    if (on or workspace.settings().on) == LOCAL or not config.problems:
        return config
    everywhere = resolve(workspace, recipe, any_host=True).problems
    keys = {(problem.key, problem.level) for problem in everywhere}
    problems = []
    for problem in config.problems:
        if (problem.key, problem.level) in keys or config.checked is None:
            problems.append(problem)
        elif problem.level == "error" and not (problem.key == "train.device" and _asks_for_gpus(workspace)):
            message = f"{problem.message} (checked here; the compute node may differ)"
            problems.append(replace(problem, level="warning", message=message))
    return replace(config, problems=problems)


def _asks_for_gpus(workspace: Workspace) -> bool:
    settings = workspace.settings()
    return settings.slurm_gpus not in ("", "0") or "gpu" in settings.slurm_options
