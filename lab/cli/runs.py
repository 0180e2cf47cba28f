"""Commands about runs that exist: `show`, `logs`, `stop`, `wait` and `queue`."""

from __future__ import annotations

from collections import deque
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from lab import formatting
from lab.analysis import lineage, seeds
from lab.cli import common
from lab.cli.common import Json, RunName, RunNames, Task, Where
from lab.cli.ls import listing
from lab.cli.workspace_flag import current_workspace
from lab.errors import TIMED_OUT, LabError
from lab.lifecycle import resume
from lab.query.selection import is_single, select
from lab.scheduling import control
from lab.scheduling.follow import exit_code, log_lines, until_ended
from lab.store import queue
from lab.store.catalog import Catalog
from lab.store.labels import GROUP_PREFIX
from lab.store.run import FINISHED, QUEUED, RUNNING, SPARE, Run
from lab.store.workspace import Workspace
from lab.system.tail import Tail

MAX_SHOWN_METRICS, MAX_WHY_LINES = 40, 12


def show(run: RunName, /, *, task: Task = None, as_json: Json = False) -> None:
    """Show one run's score, settings and files.

    For example:

        lab show best
    """
    found = control.open_run(current_workspace(), run, task)
    common.print_result(found.document(), _details(found), as_json)


def _details(run: Run) -> str:
    changes = lineage.describe_changes(run) + lineage.describe_since(run)
    total = f" of {run.request.total_steps:,}" if run.request.total_steps else ""
    commit = run.provenance.git and run.provenance.git["commit"][:12] + (
        " and git.diff" if run.provenance.git["dirty"] else ""
    )
    rows = [
        ("run", run.id + (f" ({run.name})" if run.name else "")),
        ("state", ": ".join(filter(None, [run.state, run.reason or run.progress.phase]))),
        ("config", "; ".join(filter(None, [run.request.baseline, changes]))),
        ("task", run.task),
        ("group", run.group),
        ("tags", ", ".join(run.labels.tags)),
        *_lines("why", run.why or ""),
        *(row for note in run.labels.notes for row in _lines("note", f"{note.time[:10]} {note.text}")),
        ("slurm", run.slurm_job and _describe_slurm_job(run)),
        ("steps", f"{run.progress.steps:,}{total} in {formatting.duration(run.seconds)}"),
        ("score", run.describe_score()),
        ("summary", run.summary),
        *_ancestry(run),
        *(("resume", line) for line in (resume.describe_resume(run.resume) if run.resume else ())),
        *(("alert", f"{alert.message}; {alert.remedy}") for alert in run.progress.alerts),
        ("alert", f"run.json is damaged; copy {SPARE}, shown here, over it" if run.from_spare else None),
        ("checkpoint", run.checkpoint and str(run.dir / run.checkpoint)),
        ("commit", commit),
        ("code", run.provenance.code),
        ("folder", str(run.dir)),
        *_metric_rows(run),
    ]
    return formatting.table([[label, text] for label, text in rows if text])


def _lines(label: str, text: str) -> list[tuple[str, str]]:
    lines = [line for line in text.splitlines() if line.strip()]
    lines[MAX_WHY_LINES:] = ["... `--json` has the rest"] * (len(lines) > MAX_WHY_LINES)
    return [("" if place else label, line) for place, line in enumerate(lines)]


def _ancestry(run: Run) -> list[tuple[str, str]]:
    lines = lineage.describe_ancestry(run, 70)[1:] if run.request.parent or run.resume else []
    return [("" if place else "ancestry", line) for place, line in enumerate(lines)]


def _metric_rows(run: Run) -> list[tuple[str, str]]:
    metrics = run.progress.metrics
    names = list(metrics)
    if len(names) > MAX_SHOWN_METRICS:
        names.sort(key=lambda name: (name != "sps", not name.startswith("eval/")))
        names = run.headline_first(names)[:MAX_SHOWN_METRICS]
    rows = [(f"  {name}", formatting.number(metrics[name])) for name in names]
    if left_out := len(metrics) - len(names):
        rows.append(("  ...", f"and {left_out:,} more; `lab show {run.id} --json` has them all"))
    return rows


def _describe_slurm_job(run: Run) -> str:
    node = f" on {run.launch.host}" if run.state != QUEUED and run.started_at else ""
    return f"job {run.slurm_job}{node}, attempt {run.attempt.number}"


def logs(
    run: RunName,
    /,
    *,
    follow: Annotated[bool, Parameter(name=["--follow", "-f"])] = False,
    task: Task = None,
) -> None:
    """Print a run's log.

    For example:

        lab logs latest -f

    Parameters
    ----------
    follow
        Go on printing until the run ends. Ctrl-C ends only this command.
    """
    workspace = current_workspace()
    found = control.open_run(workspace, run, task)
    if not found.log.exists():
        raise LabError(f"run {found.id} has no train.log; `lab show {found.id}` gives what it does have")
    tail = Tail(found.log)
    for (latest,) in until_ended(workspace, [found], None if follow else 0):
        for line in log_lines(tail, not (follow and latest.active)):
            print(line)
        print(end="", flush=True)


def stop(
    *runs: RunNames, where: Where = None, force: bool = False, task: Task = None, as_json: Json = False
) -> None:
    """Stop runs with a checkpoint, or cancel those that wait.

    It returns when they have ended.

    For example:

        lab stop latest

    Parameters
    ----------
    force
        Kill them at once, without a checkpoint.
    """
    workspace = current_workspace()
    found, single = _named(workspace, runs, where, task, "lab stop latest")
    named = {name.removeprefix(GROUP_PREFIX) for name in runs if not single}
    groups = sorted(named & {run.group for run in found if run.group})
    if groups and (where is not None or task):  # a group is stopped as such only if none of it goes on
        chosen = {run.id for run in found}
        going_on = {run.group for run in Catalog(workspace).active if run.id not in chosen}
        stopping = {run.group for run in found if run.active}
        groups = [group for group in groups if group in stopping - going_on]
    campaigns = _stop_campaigns(workspace, groups)
    if any(run.active for run in found) and groups:
        found = list({run.id: run for run in (*found, *control.close_groups(workspace, groups))}.values())
    active = [run for run in found if run.active]
    # A campaign stops its own runs, so that it knows to go on with them later.
    ours = [run for run in active if force or run.request.campaign not in campaigns]
    control.stop_all(workspace, ours, force=force)
    timeout = workspace.last_valid_settings().stop_grace_seconds + 30
    found = deque(until_ended(workspace, found, timeout), 1)[0]
    asked = {run.id for run in active}
    lines = [f"run {run.id} is {run.state}" for run in found if single or run.id in asked]
    lines += [f"{len(found) - len(asked)} had ended already"] * (not single and len(asked) < len(found))
    lines += [f"campaign {campaign} stops too" for campaign in campaigns]
    _print_runs(found, single, lines or ["no run matches"], as_json)


def _stop_campaigns(workspace: Workspace, groups: list[str]) -> list[str]:
    """Those of the groups that are running campaigns."""
    found = common.load("autopilot.campaign:read_campaigns")(workspace) if groups else []
    running = [campaign for campaign in found if campaign.id in groups and campaign.alive]
    for campaign in running:
        campaign.steer("stop")
    return [campaign.id for campaign in running]


def wait(
    *runs: RunNames,
    where: Where = None,
    timeout: Annotated[float | None, Parameter(validator=validators.Number(gte=0))] = None,
    task: Task = None,
    as_json: Json = False,
) -> int:
    """Wait for runs to end, and exit with their outcome.

    Without a name it waits for all that are active. It never stops anything.

    For example:

        lab wait latest --timeout 100

    Parameters
    ----------
    timeout
        Give up after this many seconds, with exit code 124.
    """
    workspace = current_workspace()
    if named := bool(runs or where is not None):
        found, single = _named(workspace, runs, where, task, "lab wait latest")
    else:
        found, single = control.open_catalog(workspace).active, False
    found = deque(until_ended(workspace, found, timeout), 1)[0]
    lines = [
        ": ".join(filter(None, [f"run {ended.id} is {ended.state}", ended.describe_score(), ended.reason]))
        for ended in found
    ]
    _print_runs(found, single, lines or ["no run is active"], as_json)
    return TIMED_OUT if any(run.active for run in found) else exit_code(_outcomes(found) if named else found)


def _outcomes(runs: list[Run]) -> list[Run]:
    """Without those that another of them resumed or replaced."""
    if len(runs) < 2 or all(run.state == FINISHED for run in runs):
        return runs
    configs = seeds.fold({run.id: seeds.training_of_run(run) for run in runs})
    counted = {run_id for config in configs for run_id in config.seeds}
    return [run for run in runs if run.id in counted]


def _named(
    workspace: Workspace, names: tuple[str, ...], where: str | None, task: str | None, example: str
) -> tuple[list[Run], bool]:
    """The runs, and whether they were named as a single one. A whole id spares a look at all the others."""
    one = len(names) == 1 and where is None
    if one and Catalog(workspace).get(names[0]):
        return [control.open_run(workspace, names[0])], True
    catalog = control.open_catalog(workspace)
    if not names and where is None:
        raise LabError(f"name the runs, as in `{example}`; a group, tag:T, a glob or --where names several")
    found = [catalog.run_of(entry) for entry in select(catalog, names, where, task)]
    return found, one and is_single(catalog, names[0])


def _print_runs(runs: list[Run], single: bool, lines: list[str], as_json: bool) -> None:
    documents = [run.document() for run in runs] if as_json else [None]
    common.print_result(documents[0] if single else documents, "\n".join(lines), as_json)


def queue_(
    action: Literal["show", "pause", "resume", "move"] = "show",
    run: RunName | None = None,
    position: int = 1,
    /,
    *,
    as_json: Json = False,
) -> None:
    """Show, pause or reorder the queue.

    For example:

        lab queue
        lab queue pause
        lab queue move urgent 1

    Parameters
    ----------
    action
        A paused queue starts nothing; what is running goes on.
    position
        For `move`: the run's new place among those waiting, from 1.
    """
    workspace = current_workspace()
    catalog = control.open_catalog(workspace)
    if (action == "move") != (run is not None):
        raise LabError("`lab queue move RUN [POSITION]` takes a run, and the other actions take none")
    if run:
        queue.move(workspace, catalog.find(run), position)
    elif action != "show":
        control.set_paused(workspace, action == "pause")
    listed = queue.read(workspace)
    runs = queue.active_runs(workspace, listed)
    document = {
        "paused": listed.paused,
        **{state: [found.id for found in runs if found.state == state] for state in (RUNNING, QUEUED)},
    }
    lines = [
        listing(catalog, runs) if runs else "the queue is empty",
        *["the queue is paused"] * listed.paused,
    ]
    common.print_result(document, "\n".join(lines), as_json)
