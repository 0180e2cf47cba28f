"""`lab compare` and `lab diff`."""

from __future__ import annotations

import shutil

from rich.console import Console
from rich.text import Text

from lab import formatting
from lab.analysis import curves, reported
from lab.analysis import diff as changes
from lab.analysis.braille_chart import View, plot
from lab.analysis.compare import Comparison
from lab.analysis.seeds import CODE
from lab.analysis.series import Series
from lab.cli import common
from lab.cli.common import Json, RunName, Task
from lab.cli.workspace_flag import current_workspace
from lab.errors import LabError
from lab.scheduling import control

COLOURS = ("cyan", "yellow", "magenta", "green", "blue", "red")
CHART_LINES = 14


def compare(*runs: str, metric: str | None = None, task: Task = None, as_json: Json = False) -> None:
    """Overlay runs, above their scores and the settings that differ. Seeds of one config are grouped.

    Parameters
    ----------
    runs
        Ids, unique parts of ids, names, `latest` or `best`.
    metric
        What to chart. The default is the objective.
    """
    catalog = control.open_catalog(current_workspace())
    found = {run.id: run for run in (catalog.find(name, task) for name in runs)}
    if not found:
        raise LabError("name the runs to compare, as in `lab compare best latest`")
    comparison = Comparison(list(found.values()))
    if CODE in comparison.differences:
        common.say(
            "warning: their code differs, so they are grouped by it; `lab diff` shows how", as_json=True
        )
    if not as_json:
        _chart(comparison, metric)
    common.print_result(comparison.document(), formatting.table(comparison.rows()), as_json)


def diff(first: RunName, second: RunName, /, *, task: Task = None, as_json: Json = False) -> None:
    """Show what changed between two runs: settings, versions and code."""
    catalog = control.open_catalog(current_workspace())
    document = changes.between(catalog.workspace, catalog.find(first, task), catalog.find(second, task))
    common.print_result(document, changes.describe(document), as_json)


def _chart(comparison: Comparison, metric: str | None) -> None:
    pens = [(pen, run) for pen, group in enumerate(comparison.groups) for run in group.seeds]
    wanted = [metric] if metric else []
    names = reported.metric_names([run for _, run in pens], wanted)
    reported.require(wanted, names)
    metric = metric or next(iter(comparison.runs[0].headline_first(names)), None)
    if metric is None:
        return
    loaded = [curves.load(run, [metric]) for _, run in pens]
    colours = [COLOURS[pen % len(COLOURS)] for pen, _ in pens]
    width = min(120, shutil.get_terminal_size().columns)
    drawn = plot([series.get(metric, Series()).buckets for series in loaded], width, CHART_LINES, View())
    console = Console(soft_wrap=True)
    legend = (
        (f"  \u2501 {formatting.short_id(run.id)}", colours[place]) for place, (_, run) in enumerate(pens)
    )
    console.print(Text.assemble((formatting.plain(metric), "bold"), *legend))
    for line in drawn.lines:
        console.print(Text.assemble(*((text, colours[pen] if pen >= 0 else "dim") for text, pen in line)))
    console.print()
