"""`lab ls`."""

from __future__ import annotations

import csv
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from lab import formatting
from lab.analysis import lineage
from lab.cli import common
from lab.cli.common import Count, Json, RunNames, Task, Where
from lab.cli.workspace_flag import current_workspace
from lab.config.recipes import starters
from lab.errors import LabError
from lab.query import views
from lab.query.lines import GROUP, Line, by_run
from lab.query.selection import select
from lab.scheduling import control
from lab.store import queue
from lab.store.catalog import Catalog
from lab.store.run import QUEUED, RUNNING, SCORE_ALERTS, Run

if TYPE_CHECKING:
    from lab.query.keys import Keys
    from lab.query.table import Table

State = Literal["queued", "running", "finished", "failed", "stopped", "lost"]
NOTE_WIDTH = 70


def ls(
    *runs: RunNames,
    where: Where = None,
    task: Task = None,
    state: State | None = None,
    sort: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    limit: Count = None,
    table: bool = False,
    columns: list[str] | None = None,
    fold: bool = False,
    groups: bool = False,
    view: bool = False,
    as_csv: Annotated[bool, Parameter(name="--csv")] = False,
    as_json: Json = False,
) -> None:
    """List the runs.

    The oldest is first, and a star marks the best score of each task.

    For example:

        lab ls
        lab ls --fold --sort score
        lab ls --where 'train.ent_coef < 0.01' --csv

    Parameters
    ----------
    task
        Only the runs of this task.
    state
        Only the runs in this state.
    sort
        A setting, a metric or a field, lowest first; -KEY for the reverse. `score` is best first.
    limit
        Only this many: the first in that order, or else the newest.
    table
        Show the settings that vary, then score, steps and time.
    columns
        A,B. Show these settings, metrics or fields; `train.*` stands for several.
    fold
        One row for each config, with the mean and interval of its seeds.
    groups
        One row for each sweep, campaign or other group.
    view
        The table as you left it in the cockpit.
    as_csv
        Print the table for a spreadsheet.
    """
    if (as_csv and as_json) or (fold and groups):
        flags = "--fold and --groups" if fold and groups else "--csv and --json"
        raise LabError(f"{flags} do not go together; use one")
    catalog = control.open_catalog(current_workspace())
    seen = views.load(catalog.workspace) if view else views.View()
    task = task or (seen.task if seen.task in catalog.tasks else None)
    folded = "seeds" if fold else "groups" if groups else seen.layout.fold
    tabular = table or columns or folded != "runs" or view or as_csv
    if not (catalog.entries and (tabular or sort)):
        entries = [one for one in select(catalog, runs, where, task) if state in (None, one.state)]
        lines = by_run(sorted(entries, key=lambda entry: (entry.created_at, entry.id)))
        if as_csv:
            return print("run_id,name,state,score,steps,time")
        return _print_runs(catalog, lines[-(limit or 0) :], as_json)

    # Rows cost a read of every run's config, which the plain list does without.
    from lab.query.filtering import Filter
    from lab.query.keys import Keys
    from lab.query.rows import Rows
    from lab.query.table import Table, default_columns

    rows = Rows(catalog)
    keys, cells = Keys(rows.values()), Table(rows)
    entries = [one for one in select(catalog, runs, where, task, rows) if state in (None, one.state)]
    entries.sort(key=lambda entry: (entry.created_at, entry.id))
    entries = Filter().apply(seen.filter, rows, entries, seen.layout) if seen.filter else entries
    sort = keys.resolve_sort(sort) if sort else seen.layout.sort
    lines = cells.lines(entries, sort, folded)
    lines = lines[:limit] if sort else lines[-(limit or 0) :]
    typed = [name.strip() for text in columns or () for name in text.split(",") if name.strip()]
    shown = keys.expand(typed) or seen.layout.columns(default_columns(rows, entries, folded))
    sorted_by = [key] if sort and (key := sort.removeprefix("-")) != "score" else []
    shown = shown if typed else list(dict.fromkeys([*shown, *sorted_by]))
    if as_csv:
        _print_csv(cells, lines, shown, folded)
    elif as_json and folded != "runs":
        common.print_result([_document(cells, line, shown) for line in lines], "", as_json)
    elif as_json or not tabular or not lines:
        extra = {keys.label(key): [cells.cell(line, key) for line in lines] for key in sorted_by}
        _print_runs(catalog, lines, as_json, {} if sorted_by in (["steps"], ["state"]) else extra)
    else:
        common.say(_table(catalog, cells, keys, lines, shown, folded))
    return None


def _print_runs(
    catalog: Catalog, lines: list[Line], as_json: bool, extra: dict[str, list[str]] | None = None
) -> None:
    runs = [catalog.run_of(line.entries[0]) for line in lines]
    if as_json:
        common.print_result([run.document() for run in runs], "", as_json)
    elif runs:
        common.say(listing(catalog, runs, extra))
    elif catalog.entries:
        common.say(f"none of the {len(catalog.entries):,} runs matches")
    else:
        common.say(f"no runs in {catalog.workspace.root}; `lab run {starters()[0]}` starts one")


def listing(catalog: Catalog, runs: list[Run], extra: dict[str, list[str]] | None = None) -> str:
    """`extra` has further columns, by their titles."""
    best, extra = catalog.best_ids(), dict(extra or {})
    if any(run.group for run in runs):
        extra["GROUP"] = [run.group or "" for run in runs]
    if any(run.labels.tags for run in runs):
        extra["TAGS"] = [", ".join(run.labels.tags) for run in runs]
    waiting = any(run.state == QUEUED for run in runs)
    listed = queue.read(catalog.workspace, catalog) if waiting else queue.Queue()
    rows = [["  RUN", "STATE", "NAME", *extra, "STEPS", "SCORE", "NOTE"]]
    for place, run in enumerate(runs):
        done = run.fraction_done if run.state == RUNNING else None
        alerts = [alert for alert in run.progress.alerts if run.active or alert.name in SCORE_ALERTS]
        alert = alerts[0].message if alerts else ""
        note = run.summary or run.reason or alert or listed.why_waiting(run)
        rows.append(
            [
                f"{'*' if run.id in best else ' '} {run.id}",
                run.state if done is None else f"{run.state} {formatting.progress(done)}",
                run.name or run.request.baseline,
                *(_shortened(column[place]) for column in extra.values()),
                formatting.count(run.progress.steps),
                run.describe_score(),
                _shortened(note) or lineage.describe_changes(run, NOTE_WIDTH),
            ]
        )
    return formatting.table(rows)


def _shortened(note: str) -> str:
    """Cut between words, since the start of a number reads as another number."""
    if len(note) <= NOTE_WIDTH:
        return note
    start = note[: NOTE_WIDTH - 3]
    return (start.rpartition(" ")[0] or start) + "..."


def _table(catalog: Catalog, cells: Table, keys: Keys, lines: list[Line], shown: list[str], fold: str) -> str:
    best = catalog.best_ids()
    shown = [key for key in dict.fromkeys(["state", *shown]) if key != "run_id"]
    named = "name" not in shown and any(entry.name for line in lines for entry in line.entries)
    sized = fold != "runs"
    rows = [
        ["  run", *["name"] * named, *[fold if fold == "seeds" else "runs"] * sized, *map(keys.label, shown)]
    ]
    for line in lines:
        first, star = line.entries[0], any(entry.id in best for entry in line.entries)
        title = f"{'*' if star else ' '} {first.group if line.kind == GROUP else first.id}"
        name = "" if line.kind == GROUP else first.name or ""
        size = cells.describe_size(line).rpartition(" ")[0]
        rows.append(
            [title, *[name] * named, *[size] * sized, *(_shortened(cells.cell(line, k)) for k in shown)]
        )
    return formatting.table(rows)


def _document(cells: Table, line: Line, shown: Sequence[str]) -> dict[str, Any]:
    return {
        "runs": [entry.id for entry in line.counted],
        "group": cells.common_value(line, "group"),
        "scored": len(cells.scores(line)),
        "score": cells.value(line, "score"),
        "interval": cells.interval(line),
        "values": {key: cells.common_value(line, key) for key in shown if key != "score"},
    }


def _print_csv(cells: Table, lines: list[Line], shown: list[str], fold: str) -> None:
    from lab.analysis.csv_export import as_cell

    leading = ["run_id", "name", "state"] if fold == "runs" else ["group"] * (fold == "groups")
    keys = list(dict.fromkeys([*leading, *shown]))
    summed = ["runs", "scored", "score_low", "score_high"] * (fold != "runs")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(as_cell, [*keys, *summed]))
    for line in lines:
        values = [cells.common_value(line, key) for key in keys]
        values = [
            ", ".join(value or ()) if key == "tags" else value
            for key, value in zip(keys, values, strict=True)
        ]
        if summed:
            run_ids = " ".join(entry.id for entry in line.counted)
            values += [run_ids, len(cells.scores(line)), *(cells.interval(line) or (None, None))]
        writer.writerow(map(as_cell, values))
