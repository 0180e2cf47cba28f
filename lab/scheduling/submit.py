"""Turns checked configs into queued runs."""

from __future__ import annotations

import itertools
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engines.spec import Problem
from engines.util.dotted_keys import flatten, nest
from engines.util.files import read_object, write_json, write_text
from engines.util.gpus import visible_gpus
from lab import formatting
from lab.config.editable import editable_files
from lab.config.recipes import Recipe
from lab.config.resolve import Config
from lab.errors import LabError
from lab.lifecycle import attempts
from lab.lifecycle.resume import NothingToResume, describe_resume, is_path, plan_resume, resume_source
from lab.scheduling import control, placement
from lab.scheduling.slurm import request
from lab.snapshots import work_folder
from lab.snapshots.packs import version_of
from lab.snapshots.store import CodeStore, Manifest, has_snapshot, project_folder
from lab.store import queue, saved_environment
from lab.store.catalog import Catalog
from lab.store.labels import ROLES, Labels, checked_name
from lab.store.run import FINISHED, TRAIN, WHY, Run
from lab.store.run_parts import Launch, Request, Resume
from lab.store.workspace import LOCAL, SLURM, Workspace
from lab.system.processes import host_name

TOTAL, MAX_STEPS = "train.total_timesteps", "eval.max_steps"
SEARCHED_RUNS = 50


@dataclass
class Submission:
    """A run ready to be queued. `resume` is provisional: the runner resolves it again at launch."""

    config: Config
    name: str | None = None
    parent: Run | None = None
    resume_from: str | None = None
    finishing: bool = False
    resume: Resume | None = None
    why: str = ""
    group: str | None = None
    tags: tuple[str, ...] = ()
    campaign: str | None = None
    next_step: str = ""
    on: str = LOCAL
    seconds: float | None = None
    """The time in which it is to end. Its job then settles the number of steps."""
    kind: str = TRAIN
    """The engine's job to call. Any but training takes no slot, and has no checkpoint and no score."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """Arguments of a non-training job. They are recorded, so they must hold no secret."""
    headline: list[str] | None = None
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """Further environment variables, which never enter the workspace."""
    code: Manifest | None = field(default=None, repr=False)
    """The code that it is to run. Without it, the project's is taken when the run is queued."""

    typed_before: Run | None = None
    """A typed command is its own baseline, so its changes are from this, the script's last run."""

    def remarks(self) -> list[str]:
        """What the lab chose, and what is not as one might assume. The run's log begins with them."""
        lines = [
            *self.config.recipe.chosen,
            *(f"warning: {line}" for line in (self.code.warnings() if self.code else ())),
        ]
        if self.code and self.code.patch:
            edited = ", ".join(self.code.originals)
            lines.append(f"it trains with patch {self.code.patch} of {edited}, and is scored without it")
        before = self.parent and not self.campaign and self.parent.provenance.code
        if self.parent and self.code and before and before != self.code.digest:
            lines.append(
                f"warning: its code is not that of run {self.parent.id}; `lab diff` shows what changed"
            )
        return lines

    def describe(self) -> list[str]:
        if self.resume:
            return describe_resume(self.resume)
        return (
            [f"resumes from {self.resume_from}, once the runs ahead have saved"] if self.resume_from else []
        )


def prepare_submission(
    catalog: Catalog,
    config: Config,
    name: str | None = None,
    parent: Run | None = None,
    on: str | None = None,
    seconds: float | None = None,
) -> Submission:
    """Checks everything that can be checked before a run is queued."""
    config = _as_guessed_before(catalog, config.require_ok(), on)
    submission = Submission(config, checked_name(name), parent, resume_source(config.nested))
    submission.on, submission.seconds = placement.choose(catalog.workspace, on), seconds
    if seconds:
        require_sizable(config)
    config.problems += _unequal_cut_offs(catalog, config) + _unequal_scoring(catalog, config)
    config.problems += _edited_environment(catalog, config)
    submission.typed_before = _typed_before(catalog, config)
    if submission.resume_from:
        try:
            submission.resume = plan_resume(
                catalog, config.engine, config.task, submission.resume_from, False
            )
        except NothingToResume:
            if not any(run.task == config.task for run in catalog.active):
                raise
        if submission.resume_from not in ROLES:
            pinned = submission.resume and is_path(submission.resume_from) and submission.resume["checkpoint"]
            submission.resume_from = pinned or catalog.find(submission.resume_from).id
    return submission


def require_sizable(config: Config) -> None:
    if not config.engine.fits_a_time:
        raise LabError(f"--for cannot size a run of the {config.engine.name} engine; set its length instead")
    if _gives_steps(config):
        raise LabError(f"--for and {TOTAL} both give the run's length; use one")


def _gives_steps(config: Config) -> bool:
    return TOTAL in config.recipe.sets | config.recipe.override.values


def _typed_before(catalog: Catalog, config: Config) -> Run | None:
    if not (config.recipe.chosen and config.values.get("snapshot")):
        return None
    env_name = config.values["env_name"]
    alike = (entry for entry in reversed(catalog.entries) if entry.env_name == env_name)
    return next(map(catalog.run_of, alike), None)


def _values_before(submission: Submission) -> dict[str, Any]:
    """What a run's changes are from."""
    config, added = submission.config, dict.fromkeys(submission.config.recipe.sets)
    if parent := submission.parent and read_object(submission.parent.dir / "config.json"):
        return flatten(parent)
    if not submission.typed_before:
        return added | config.baseline
    last = flatten(read_object(submission.typed_before.dir / "config.json") or {})
    typed = (name for name in config.values if f"{{{name}}}" in str(config.values.get("command")))
    return added | config.baseline | {name: last.get(name) for name in typed if name not in added}


def _as_guessed_before(catalog: Catalog, config: Config, on: str | None) -> Config:
    """A run whose objective was guessed has moved to that objective's task, where a warm start must look."""
    source, task = resume_source(config.nested), config.task
    if source not in ROLES or config.engine.objective:
        return config
    alike = [entry for entry in catalog.entries if task in (entry.task, entry.unguessed_task)]
    alike = [entry for entry in alike if (entry.rank if source == "best" else entry.saved)]
    if not alike or not (guessed := catalog.run_of(alike[-1]).request.guessed):
        return config
    return placement.resolve_on(catalog.workspace, config.recipe.setting(guessed), on)


def _unequal_cut_offs(catalog: Catalog, config: Config) -> list[Problem]:
    """`eval.max_steps` is no part of a task, since it matters only where an episode reaches it."""
    task = config.task
    cut = [entry.id for entry in catalog.entries if entry.task == task and entry.cut_off]
    settings = cut and read_object(catalog.workspace.runs / cut[-1] / "config.json")
    before = flatten(settings or {}).get(MAX_STEPS)
    if before in (None, config.values.get(MAX_STEPS)):
        return []
    message = f"run {cut[-1]} was cut off at {before} steps, so its score will not compare; use {before}"
    return [Problem(MAX_STEPS, message, "warning", before)]


def _edited_environment(catalog: Catalog, config: Config) -> list[Problem]:
    """An edited reward is the same task, so the new score will be ranked against the best one's."""
    best = catalog.best(config.task) if config.values.get("module_folder") else None
    if not best or not (edited := CodeStore(catalog.workspace).edited_since(best)):
        return []
    message = (
        f"{edited} has changed since the task's best run, {best.id}, so their scores may not compare; "
        f"`lab eval {best.id}` scores that run on today's code"
    )
    return [Problem("env_name", message, "warning")]


def _unequal_scoring(catalog: Catalog, config: Config) -> list[Problem]:
    """Code is no part of a task either, so a patch that was applied to the project now scores its runs."""
    names, task = editable_files(config.values), config.task
    scored = (entry for entry in catalog.entries if entry.task == task and entry.rank)
    runs = map(catalog.run_of, itertools.islice(scored, SEARCHED_RUNS if names else 0))
    for run in runs:
        if code := kept_code(catalog.workspace, run):
            for name in code.files.keys() & names:
                path = Path(project_folder(config.values) or "", name)
                if path.is_file() and version_of(path.read_bytes()) != code.unedited().files[name]:
                    message = (
                        f"{name} is not the version that scored run {run.id}; if scoring uses it, scores "
                        "will not compare, so to train with a patch, `lab rerun` a run that has it"
                    )
                    return [Problem("editable", message, "warning")]
            break
    return []


def prepare_resume(
    catalog: Catalog, run: Run, sets: dict[str, Any], on: str | None = None, edited: Recipe | None = None
) -> Submission:
    """A new run that completes an interrupted one, on the same cluster if this host can reach it.

    `edited` takes the place of the run's own recipe.
    """
    if run.kind != TRAIN:
        raise LabError(f"run {run.id} did not train, so it has nothing to resume; start it again")
    if run.active:
        raise LabError(f"run {run.id} is still {run.state}; `lab wait {run.id}` follows it")
    on = placement.choose(catalog.workspace, on or (SLURM if request.is_ours(run) else None))
    recipe = (edited or Recipe.saved_in(run.dir)).setting(sets)
    config = placement.resolve_on(catalog.workspace, recipe, on).require_ok()
    if run.state == FINISHED and (config.values[TOTAL] or 0) <= max(
        run.progress.steps, run.request.total_steps or 0
    ):
        raise LabError(
            f"run {run.id} finished, so nothing is left; train on with `lab run CONFIG --resume {run.id}`, "
            "or give a larger --set train.total_timesteps"
        )
    resume = plan_resume(catalog, config.engine, config.task, run.id, finishing=True)
    # One that was given a time, and stopped before its steps were settled, gets the rest of that time.
    seconds = run.request.seconds if run.request.unsized and not _gives_steps(config) else None
    seconds = seconds and max(1.0, seconds - attempts.seconds_trained(run))
    submission = Submission(config, run.name, run, run.id, True, resume, on=on, seconds=seconds)
    submission.why, submission.group, submission.tags = run.why or "", run.group, run.labels.tags
    # A patch exists only in the snapshot, so the project's code would silently drop it.
    code = kept_code(catalog.workspace, run) if has_snapshot(config.values) else None
    submission.code = code if code and code.patch else None
    return submission


def prepare_rerun(
    catalog: Catalog, run: Run, sets: dict[str, Any], name: str | None = None, on: str | None = None
) -> Submission:
    """A new run with the same settings and parent checkpoint and, if it had a snapshot, the same code."""
    if run.kind != TRAIN:
        raise LabError(f"run {run.id} did not train, so it cannot be repeated; start it again")
    on = placement.choose(catalog.workspace, on or (SLURM if request.is_ours(run) else None))
    config = placement.resolve_on(catalog.workspace, Recipe.saved_in(run.dir).setting(sets), on).require_ok()
    seconds = run.request.seconds if run.request.unsized and TOTAL not in sets else None
    if run.resume is None or any(key.startswith("autopilot.resume_") for key in sets):
        submission = prepare_submission(catalog, config, name, run, on, seconds)
    else:
        # By now `best` and `latest` may mean another checkpoint.
        source, finishing = run.resume["checkpoint"], run.request.finishing
        with work_folder.restored(catalog.workspace, run, config.nested) as work:
            engine = work_folder.engine_in(work, config.nested)
            resume = plan_resume(catalog, engine, config.task, source, finishing)
        submission = Submission(
            config, checked_name(name), run, source, finishing, resume, on=on, seconds=seconds
        )
    submission.code = kept_code(catalog.workspace, run) if has_snapshot(config.values) else None
    return submission


def kept_code(workspace: Workspace, run: Run) -> Manifest | None:
    manifest = CodeStore(workspace).manifest_of(run)
    return manifest if manifest and manifest.snapshot else None


def capture_code(workspace: Workspace, submissions: list[Submission]) -> list[Manifest]:
    """Gives each the code as it is now, reading a project once for all that share it."""
    captured: dict[str, Manifest] = {}
    manifests = []
    for submission in submissions:
        if submission.code is None:
            project = submission.config.engine.project(submission.config.host)
            if (key := repr(project)) not in captured:
                captured[key] = CodeStore(workspace).capture(project)
            submission.code = captured[key]
        manifests.append(submission.code)
    return manifests


def submit(
    workspace: Workspace,
    submission: Submission,
    before_queueing: Callable[[Run], None] | None = None,
    wake: bool = True,
) -> Run:
    """Queues a run. `before_queueing` may record its id. Without `wake`, the caller wakes the supervisor."""
    control.prepare(workspace)
    config = submission.config
    trains = submission.kind == TRAIN
    changes = config.changes_from(_values_before(submission)) if trains else {}
    asked, launch = _request(submission, changes), _launch(workspace, submission)
    (code,) = capture_code(workspace, [submission])
    run_id, prepared = reserve_id(workspace.runs)
    run = Run(
        workspace.runs / run_id,
        kind=submission.kind,
        name=submission.name,
        task=config.task,
        created_at=formatting.now(),
        request=asked,
        launch=launch,
        resume=submission.resume,
        labels=Labels(group=submission.group, tags=submission.tags),
    )
    try:
        CodeStore(workspace).attach(run, code)
        if before_queueing:
            before_queueing(run)
        saved_environment.save(run, submission.secrets)
        _write_run_files(prepared, run, submission, changes)
        queue.add(workspace, prepared, run_id)
    except BaseException:
        if prepared.exists():
            shutil.rmtree(prepared)
            saved_environment.delete(run)
        raise
    if wake:
        control.wake_supervisor(workspace)
    return run


def _request(submission: Submission, changes: dict[str, tuple[Any, Any]]) -> Request:
    config, engine, trains = submission.config, submission.config.engine, submission.kind == TRAIN
    return Request(
        engine=engine.name,
        env_name=engine.settings.env_name,
        baseline=config.recipe.name,
        parent=submission.parent.id if submission.parent else None,
        typed_before=submission.typed_before.id if submission.typed_before else None,
        changes={name: pair for name, pair in changes.items() if not name.startswith("autopilot.resume_")},
        objective=engine.objective if trains else None,
        headline=engine.headline if submission.headline is None else submission.headline,
        total_steps=config.values[TOTAL] if trains and not submission.seconds else None,
        seconds=submission.seconds,
        resume_from=submission.resume_from,
        finishing=submission.finishing,
        campaign=submission.campaign,
        next_step=submission.next_step,
        arguments=submission.arguments,
    )


def _launch(workspace: Workspace, submission: Submission) -> Launch:
    config = submission.config
    shares_gpus = (
        submission.kind == TRAIN and submission.on == LOCAL and config.values["train.device"] != "cpu"
    )
    return Launch(
        launcher=submission.on,
        slurm=request.from_settings(workspace) if submission.on == SLURM else {},
        token=os.urandom(12).hex(),
        host=host_name(),
        workspace=str(workspace.root),
        folder=str(Path.cwd()),
        python=config.engine.python,
        job_module=config.engine.job_module,
        gpu_pool=visible_gpus() if shares_gpus else [],
    )


def reserve_id(folder: Path) -> tuple[str, Path]:
    """A free id, held by a hidden folder in which its files are prepared."""
    stamp = formatting.now()[:19].replace(":", "") + "Z"
    ids = itertools.chain([stamp], (f"{stamp}-{number}" for number in itertools.count(2)))
    for run_id in (one for one in ids if not (folder / one).exists()):
        prepared = folder / f".{run_id}"
        try:
            prepared.mkdir()
        except FileExistsError:
            continue
        # A campaign's id names its group of runs, so no run may have it too.
        if not any((folder.with_name(kind) / run_id).exists() for kind in ("runs", "campaigns")):
            break
        prepared.rmdir()
    return run_id, prepared


def _write_run_files(
    folder: Path, run: Run, submission: Submission, changes: dict[str, tuple[Any, Any]]
) -> None:
    recipe = submission.config.recipe
    for name in ("attempts", "checkpoints"):
        (folder / name).mkdir()
    recipe.save(folder)
    write_json(folder / "config.json", submission.config.nested)
    write_json(folder / "override.json", nest(recipe.override.values | recipe.sets))
    diff = {name: {"old": old, "new": new} for name, (old, new) in changes.items()}
    write_json(folder / "config_diff.json", nest(diff))
    write_text(folder / WHY, submission.why.strip() and submission.why.strip() + "\n")
    if run.labels != Labels():
        run.labels.save(folder)
    write_text(folder / "train.log", "".join(f"[lab] {line}\n" for line in submission.remarks()))
    (folder / "metrics.jsonl").touch()
    run.save(folder)
