"""`lab run`, `lab resume` and `lab rerun`."""

from __future__ import annotations

import shlex
import sys
from typing import Annotated, Literal

from cyclopts import Parameter

from lab import trackers
from lab.cli import common, completers
from lab.cli.common import ConfigName, Count, EngineName, Json, Override, RunName, Sets, Task
from lab.cli.workspace_flag import current_workspace
from lab.config import proposals
from lab.config.coerce import parse_seconds
from lab.config.recipes import load_recipe, parse_assignments
from lab.errors import DONE, LabError
from lab.query.selection import is_single
from lab.scheduling import control, follow, placement
from lab.scheduling.submit import Submission, prepare_rerun, prepare_resume, prepare_submission
from lab.scheduling.sweeps import Labelling, Sweep, submit_all
from lab.store import inbox, queue
from lab.store.catalog import Catalog, read_run
from lab.store.labels import GROUP_PREFIX
from lab.store.workspace import Workspace

Headless = Annotated[bool, Parameter(help="Follow it here to its end. Implied without a terminal.")]
Detach = Annotated[bool, Parameter(help="Queue it and return at once.")]
Name = Annotated[str | None, Parameter(help="A name to find the run by.")]
Why = Annotated[str | None, Parameter(help="The reason for it, kept with the run.")]
Tags = Annotated[list[str] | None, Parameter(name="--tag", help="A word to find it by; repeat for more.")]
Group = Annotated[str | None, Parameter(help="A group to list, compare and stop it with.")]
On = Annotated[
    Literal["local", "slurm"] | None, Parameter(help="Where it trains. The default is `on` in lab.toml.")
]
Wandb = Annotated[bool, Parameter(help="Mirror it to Weights & Biases.")]


def run(
    config: ConfigName,
    /,
    *,
    for_: Annotated[str | None, Parameter(name="--for")] = None,
    engine: EngineName = None,
    objective: common.ObjectiveName = None,
    goal: common.Goal = None,
    knobs: common.Knobs = None,
    sets: Sets = None,
    override: Override = None,
    next: bool = False,
    resume: Annotated[str | None, Parameter(completer=completers.runs)] = None,
    seeds: Count = None,
    grid: list[str] | None = None,
    name: Name = None,
    why: Why = None,
    tags: Tags = None,
    group: Group = None,
    on: On = None,
    wandb: Wandb = False,
    headless: Headless = False,
    detach: Detach = False,
    as_json: Json = False,
) -> int:
    """Train a baseline, an environment or a script.

    It queues the run, and opens the cockpit on it.

    For example:

        lab run cartpole --set train.ent_coef=0.01 --seeds 3
        lab run maze.py:Maze --for 5m
        lab run -- python train.py --lr 3e-4

    Parameters
    ----------
    for_
        Size the run to end, scored, in about this time: 45s, 90m or 8h.
    next
        Take the proposal staged in proposals/next_config.json as the override, and its notes as the reason.
    resume
        Make it a warm start, from `latest`, `best`, a run or a checkpoint's path.
    seeds
        Queue this many runs, on consecutive seeds.
    grid
        KEY=A,B. Queue a run for each value; repeat for more keys.
    """
    workspace = current_workspace()
    catalog = control.open_catalog(workspace)
    where = placement.choose(workspace, on)
    seconds = None if for_ is None else parse_seconds("--for", for_)
    given = common.with_flags(assignments(sets, wandb), engine, objective, goal)
    sweep, labelling = Sweep.of_flags(grid or [], seeds), Labelling.checked(name, group, tags, why)
    recipe = load_recipe(workspace, config, given, sweep.varied, common.knob_table(knobs))
    staged = inbox.staged_text(workspace) if next else ""
    if next and override:
        raise LabError("--next and --override both give the override; use one")
    if next and not staged:
        raise LabError(f"no proposal is staged; write one to {workspace.inbox}")
    if staged:
        proposals.require_meant_for(workspace, recipe, staged)
        recipe = recipe.overridden(inbox.parse(workspace, staged))
    elif override:
        recipe = recipe.overridden(proposals.read_override(workspace, recipe, override))
    if resume:
        recipe = recipe.setting({"autopilot.resume_mode": "continue", "autopilot.resume_from": resume})
    configs = list(sweep.configs(workspace, recipe.setting, where))
    submissions = [prepare_submission(catalog, one, on=where, seconds=seconds) for one in configs]
    listed = bool(seeds or grid)
    labelling.apply(catalog, submissions, swept=listed)
    return start(workspace, submissions, headless, detach, as_json, listed, staged)


def assignments(sets: list[str] | None, wandb: bool) -> dict[str, str]:
    return parse_assignments(sets or []) | ({"wandb": "true"} if wandb else {})


def resume(
    run: RunName,
    /,
    *,
    sets: Sets = None,
    name: Name = None,
    why: Why = None,
    tags: Tags = None,
    group: Group = None,
    task: Task = None,
    on: On = None,
    wandb: Wandb = False,
    headless: Headless = False,
    detach: Detach = False,
    as_json: Json = False,
) -> int:
    """Finish a run that stopped, failed or was lost.

    A new run trains the steps that it had left. To train further from a finished run, use `lab run --resume`.

    For example:

        lab resume latest
    """
    workspace = current_workspace()
    catalog = control.open_catalog(workspace)
    submission = prepare_resume(catalog, catalog.find(run, task), assignments(sets, wandb), on=on)
    Labelling.checked(name, group, tags, why).apply(catalog, [submission])
    return start(workspace, [submission], headless, detach, as_json)


def rerun(
    run: RunName,
    /,
    *,
    sets: Sets = None,
    name: Name = None,
    why: Why = None,
    tags: Tags = None,
    group: Group = None,
    task: Task = None,
    on: On = None,
    wandb: Wandb = False,
    headless: Headless = False,
    detach: Detach = False,
    as_json: Json = False,
) -> int:
    """Repeat a run.

    It gets the same settings, parent checkpoint and, if it had a snapshot, code.

    For example:

        lab rerun best --set train.seed=2
    """
    workspace = current_workspace()
    catalog = control.open_catalog(workspace)
    submission = prepare_rerun(catalog, catalog.find(run, task), assignments(sets, wandb), on=on)
    Labelling.checked(name, group, tags, why).apply(catalog, [submission])
    return start(workspace, [submission], headless, detach, as_json)


def start(
    workspace: Workspace,
    submissions: list[Submission],
    headless: bool,
    detach: bool,
    as_json: bool,
    listed: bool = False,
    staged: str = "",
) -> int:
    for problem in dict.fromkeys(
        problem for submission in submissions for problem in submission.config.problems
    ):
        common.say(f"warning: {problem.key}: {problem.message}", as_json=True)
    for warning in dict.fromkeys(
        text for submission in submissions for text in trackers.missing(submission.config.nested)
    ):
        common.say(f"warning: {warning}", as_json=True)
    for line in dict.fromkeys(line for submission in submissions for line in submission.describe()):
        common.say(line, as_json)
    runs = list(submit_all(workspace, submissions, staged))
    for queued in runs:
        common.say(f"queued {queued.id} ({queued.name or queued.request.baseline})", as_json)
    if len(runs) > 1 and (group := runs[0].group):
        common.say(_describe_group(Catalog(workspace), group, len(runs)), as_json)
    if queue.read(workspace).paused:
        common.say("the queue is paused; `lab queue resume` lets it go on", as_json)
    code = DONE
    if detach:
        for line in submissions[0].remarks():  # otherwise the run's log shows them
            common.say(line, as_json)
        runs = [read_run(queued.dir) for queued in runs]
    elif headless or as_json or not common.on_terminal():
        runs = follow.show_until_ended(workspace, runs, sys.stderr if as_json else sys.stdout)
        code = follow.exit_code(runs)
        for ended in runs:
            if ended.reason:
                common.say(f"lab: run {ended.id} {ended.state}: {ended.reason}", as_json=True)
    else:
        common.load("tui.cli:open_cockpit")(workspace, runs[0].id)
    reports = [ended.document() for ended in runs]
    common.print_result(reports if listed else reports[0], "", as_json)
    return code


def _describe_group(catalog: Catalog, group: str, added: int) -> str:
    earlier = sum(entry.group == group for entry in catalog.entries) - added
    belong = f"join {earlier} earlier ones in" if earlier > 0 else "are"
    stop = shlex.join(["lab", "stop", GROUP_PREFIX * is_single(catalog, group) + group])
    return f"these {added} runs {belong} the group {group}; `{stop}` stops them all"
