"""Finds a checkpoint and the config to play it under, and scores it on fresh episodes."""

from __future__ import annotations

import random
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engines import registry
from engines.checkpoints import Checkpoint, CheckpointError
from engines.common.policy_files import config_of
from engines.settings import MAX_SEED
from engines.util.dotted_keys import flatten
from engines.util.files import user_path
from engines.util.references import is_factory
from lab.config.recipes import Recipe, load_recipe
from lab.config.resolve import Config, InvalidConfig, resolve
from lab.errors import LabError
from lab.execution.one_off_job import OneOffJob
from lab.lifecycle import resume
from lab.parsing.documents import Document
from lab.snapshots import exam, work_folder
from lab.snapshots.store import CodeStore, has_snapshot
from lab.store import checkpoint_fallback
from lab.store.catalog import Catalog
from lab.store.labels import ROLES
from lab.store.run import EVALUATED, Run
from lab.store.workspace import Workspace


@dataclass(frozen=True)
class EvalTarget:
    checkpoint: Checkpoint
    config: Config
    run: Run | None
    folder: str = "."

    def job(self, kind: str, seed: int | None, **arguments: Any) -> OneOffJob:
        given = {"checkpoint": str(self.checkpoint.path), "seed": fresh_seed(seed), **arguments}
        return OneOffJob.for_config(self.config, kind, self.folder, **given)


def fresh_seed(seed: int | None) -> int:
    return random.SystemRandom().randint(0, MAX_SEED) if seed is None else seed


def names_a_file(target: str) -> bool:
    return resume.is_path(target) and not Path(target).is_dir()


def baseline_of_named_policy(catalog: Catalog, target: str) -> str | None:
    """The baseline of a built-in policy, such as a scripted one. A run or file of that name wins."""
    with suppress(LabError):
        if target in ROLES or resume.is_path(target) or catalog.find(target):
            return None
    return registry.baseline_for(target)


def resolve_target(
    catalog: Catalog, target: str, task: str | None, config: str | None, sets: dict[str, str]
) -> EvalTarget:
    """Resolves RUN or PATH to a checkpoint and a config: `config` if given, else its training config."""
    if baseline := baseline_of_named_policy(catalog, target):
        recipe = load_recipe(catalog.workspace, config or baseline)
        return EvalTarget(Checkpoint(Path(target)), _resolve(catalog.workspace, recipe, sets), None)
    run, path = locate(catalog, target, task)
    try:
        checkpoint = Checkpoint.read(path)
        if config:
            recipe = load_recipe(catalog.workspace, config)
        else:
            recipe = Recipe.saved_in(run.dir) if run else _recipe_from_checkpoint(checkpoint)
        resolved = _resolve(catalog.workspace, recipe, sets)
        if not resolved.engine.evaluates:
            raise LabError(
                f"{recipe.name} cannot score a checkpoint; give its config an eval_command, "
                "or score its metrics with --objective"
            )
        resolved.engine.check_playable(checkpoint)
    except CheckpointError as error:
        raise LabError(str(error)) from None
    # A `module:factory` is imported from the folder in which the user named it.
    use_run_folder = (
        run and Path(run.launch.folder or "?").is_dir() and not any(map(is_factory, sets.values()))
    )
    return EvalTarget(checkpoint, resolved, run, run.launch.folder if run and use_run_folder else ".")


def locate(catalog: Catalog, target: str, task: str | None) -> tuple[Run | None, Path]:
    """The checkpoint that RUN or PATH means, and its run."""
    if names_a_file(target):
        path = user_path(target).resolve()
        return catalog.run_containing(path), path
    run = catalog.find(Path(target).name, task)
    if run.checkpoint is None:
        raise LabError(f"run {run.id} has no checkpoint; name another run, or a file")
    path = run.dir / run.checkpoint
    return _skip_damaged(catalog, target, run, path) if target in ROLES else (run, path)


def _skip_damaged(catalog: Catalog, role: str, run: Run, path: Path) -> tuple[Run, Path]:
    if damage := checkpoint_fallback.corruption(path):
        choice = checkpoint_fallback.choose(catalog, role, run.task, run.request.env_name)
        if choice.run and choice.path:
            print(f"warning: using {choice.path}, since {damage}", file=sys.stderr)
            return choice.run, choice.path
    return run, path


def _recipe_from_checkpoint(checkpoint: Checkpoint) -> Recipe:
    path, values = checkpoint.path, config_of(checkpoint) or registry.adopted_config(checkpoint)
    if values is None:
        raise LabError(f"{path} does not say what it was trained on; add --config CONFIG")
    return Recipe(path.name, path.parent, Document(path.name, flatten(values)))


def _resolve(workspace: Workspace, recipe: Recipe, sets: dict[str, str]) -> Config:
    trained = resolve(workspace, recipe, any_host=True).checked
    recipe = recipe.setting(trained.for_evaluation(sets) if trained else sets)
    # Checks of this machine's cores and devices apply only to training.
    config = resolve(workspace, recipe)
    if any(problem.level == "error" and problem.key.startswith("eval.") for problem in config.problems):
        raise InvalidConfig(recipe.name, config.problems)
    if not config.ok and not (anywhere := resolve(workspace, recipe, any_host=True)).ok:
        raise InvalidConfig(recipe.name, anywhere.problems)
    for name in filter(config.engine.ignores_in_evaluation, sets):
        print(f"warning: {name} is for training, and changes nothing here", file=sys.stderr)
    return config


def evaluate(
    workspace: Workspace, target: EvalTarget, episodes: int | None, seed: int | None, verbose: bool = False
) -> dict[str, Any]:
    episodes = episodes or target.config.nested["eval"]["final_episodes"]
    job = target.job("evaluate", seed, episodes=episodes, verbose=verbose, on_request=True)
    about = {"seed": job.arguments["seed"], "source": EVALUATED, "checkpoint": str(target.checkpoint.path)}
    run, config = target.run, target.config.nested
    if run and config.get("module_folder") and (edited := CodeStore(workspace).edited_since(run)):
        print(f"warning: {edited} has changed since run {run.id} was scored", file=sys.stderr)
    code = exam.code_of(workspace, run, config) if has_snapshot(config) else None
    with (
        exam.folder(workspace, run, code, config)
        if run and code
        else work_folder.restored(workspace, run, config) as work
    ):
        job.arguments |= {"work": work} if work else {}
        return {**job.run("evaluation"), **about}
