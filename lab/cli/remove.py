"""`lab rm` and `lab gc`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

from lab import formatting
from lab.cleanup import remove
from lab.cleanup.remove import Plan, Removal
from lab.cli import common
from lab.cli.common import Json, RunNames, Task, Where
from lab.cli.workspace_flag import current_workspace
from lab.errors import BAD_INPUT, DONE, INTERRUPTED, LabError
from lab.query.selection import select
from lab.scheduling import control
from lab.store.catalog import Catalog

DryRun = Annotated[bool, Parameter(name=["--dry-run", "-n"], help="Only say what would be removed.")]
Yes = Annotated[bool, Parameter(name=["--yes", "-y"], help="Do not ask. Needed without a terminal.")]


def rm(
    *runs: RunNames,
    where: Where = None,
    task: Task = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> int:
    """Remove runs with all their files.

    One that is best, latest, active or needed is spared.

    For example:

        lab rm --where 'state = failed' --dry-run
    """
    if not runs and where is None:
        raise LabError("name the runs to remove, as in `lab rm RUN`; `lab gc` removes checkpoints alone")
    catalog = control.open_catalog(current_workspace())
    run_ids = [entry.id for entry in select(catalog, runs, where, task)]
    plan = _remove(catalog, partial(remove.plan_rm, catalog, run_ids), dry_run, yes, as_json)
    return INTERRUPTED if plan is None else BAD_INPUT if plan.spared else DONE


def gc(
    *,
    task: Task = None,
    unfinished: bool = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> int:
    """Remove the checkpoints that nothing needs.

    Records, logs and scores stay.

    For example:

        lab gc --dry-run

    Parameters
    ----------
    task
        Only the runs of this task.
    unfinished
        Also those that `lab resume` would need for a stopped, failed or lost run.
    """
    catalog = control.open_catalog(current_workspace())
    planner = partial(remove.plan_gc, catalog, task and catalog.task_named(task), unfinished)
    return INTERRUPTED if _remove(catalog, planner, dry_run, yes, as_json) is None else DONE


def _remove(
    catalog: Catalog, planner: Callable[[], Plan], dry_run: bool, yes: bool, as_json: bool
) -> Plan | None:
    """None if the user declined."""
    plan = remove.measure(planner())
    rows = [["spare", run_id, "", reason] for run_id, reason in plan.spared.items()]
    rows += [_row(removal) for removal in plan.removals]
    if rows:
        common.say(formatting.table(rows), as_json)
    size = formatting.size(plan.size)
    outcome = f"this would free {size}" if plan.removals else "nothing to remove"
    if plan.removals and not dry_run:
        if not yes and (as_json or not common.on_terminal()):
            raise LabError(
                f"nothing was removed, as there is no terminal to ask on; add --yes to free {size}"
            )
        if not yes and not _confirm(f"Remove for good, and free {size}? [y/N] "):
            common.say("nothing was removed")
            return None
        confirmed, plan = plan, remove.execute(catalog, plan, planner)
        for run_id in sorted(plan.spared.keys() - confirmed.spared.keys()):
            common.say(f"spared {run_id} after all: {plan.spared[run_id]}", as_json)
        outcome = f"freed {formatting.size(plan.size)}"
    common.print_result(_document(plan, dry_run), outcome, as_json)
    return plan


def _confirm(question: str) -> bool:
    try:
        return input(question).strip().lower() in ("y", "yes")
    except EOFError:
        return False


def _row(removal: Removal) -> list[str]:
    run = removal.run
    if run is None or removal.what == remove.LEFTOVERS:
        about = "files left half written"
    elif removal.what == remove.CHECKPOINTS and not removal.emptied:
        about = "its earlier checkpoints"
    else:
        facts = ", ".join(filter(None, [run.state, run.name or run.request.baseline, run.describe_score()]))
        about = f"its checkpoints ({facts})" if removal.emptied else f"the whole run ({facts})"
    return ["remove", run.id if run else "runs/", formatting.size(removal.size), about]


def _document(plan: Plan, dry_run: bool) -> dict[str, Any]:
    removed = [
        {
            "run_id": removal.run and removal.run.id,
            "what": removal.what,
            "paths": [*map(str, removal.paths)],
            "bytes": removal.size,
        }
        for removal in plan.removals
    ]
    spared = [{"run_id": run_id, "reason": reason} for run_id, reason in plan.spared.items()]
    return {"dry_run": dry_run, "removed": removed, "spared": spared, "bytes": plan.size}
