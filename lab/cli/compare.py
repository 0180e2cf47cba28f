"""`lab compare` and `lab diff`."""

from __future__ import annotations

import shlex
import shutil
from dataclasses import asdict
from typing import Literal

from rich.console import Console
from rich.text import Text

from lab import formatting
from lab.analysis import compared_text, reported
from lab.analysis import diff as changes
from lab.analysis.bands import Band
from lab.analysis.braille_chart import View, plot
from lab.analysis.compare import Comparison
from lab.analysis.compared_curves import MAX_CHARTED, Charted, ComparedCurves
from lab.analysis.reach import Reach, checked_score, score_curve
from lab.analysis.seeds import CODE
from lab.cli import common
from lab.cli.common import Json, RunName, RunNames, Task, Where
from lab.cli.workspace_flag import current_workspace
from lab.errors import LabError
from lab.query.selection import select, select_some
from lab.scheduling import control
from lab.store import queue
from lab.store.catalog import Catalog

COLOURS = ("cyan", "yellow", "magenta", "green", "blue", "red")
CHART_LINES, MAX_LISTED = 15, 40
PIPED_SIZE = (120, 24)


def compare(
    *runs: RunNames,
    where: Where = None,
    metric: str | None = None,
    against: Literal["steps", "time"] = "steps",
    reach: float | None = None,
    more_seeds: bool = False,
    task: Task = None,
    as_json: Json = False,
) -> None:
    """Say which config is best, and whether that is clear.

    Runs that differ only in their seed are one config. It also shows their curves, results and settings.

    For example:

        lab compare plain tuned
        lab compare plain tuned --more-seeds

    Parameters
    ----------
    metric
        What to chart. The default is the objective.
    against
        The chart's horizontal axis.
    reach
        Show how long each config took to reach this score. The default is most of the leader's progress.
    more_seeds
        Queue the further seeds that would tell the leader from its closest rivals.
    """
    catalog = control.open_catalog(current_workspace())
    entries = select_some(catalog, runs, where, task, "lab compare best latest")
    comparison = Comparison(list(map(catalog.run_of, entries)))
    charted, reached = _read_curves(comparison, metric, reach and checked_score(reach), chart=not as_json)
    document = comparison.document() | {"reach": reached and asdict(reached)} if as_json else {}
    if not as_json:
        _chart(comparison, charted, against == "time")
        common.say(_describe(comparison, reached, against == "time", hint=not more_seeds))
    if CODE in comparison.differences:
        common.say(
            "warning: their code differs, so they are grouped by it, and their scores may not compare; "
            "`lab diff` shows how",
            as_json=True,
        )
    if more_seeds:
        document["queued"] = queued = _queue_seeds(catalog, comparison, as_json)
        # Ids and conditions on the score do not take in the new runs.
        chosen = (
            {entry.id for entry in select(Catalog(catalog.workspace), runs, where, task)} if queued else set()
        )
        if not chosen.issuperset(queued):
            again = shlex.join(["lab", "compare", *(entry.id for entry in entries), *queued])
            common.say(f"`{again}` takes them in", as_json)
    common.print_result(document, "", as_json)


def diff(first: RunName, second: RunName, /, *, task: Task = None, as_json: Json = False) -> None:
    """Show what changed between two runs: settings, versions and code.

    For example:

        lab diff best latest
    """
    catalog = control.open_catalog(current_workspace())
    document = changes.between(catalog.workspace, catalog.find(first, task), catalog.find(second, task))
    common.print_result(document, changes.describe(document), as_json)


def _read_curves(
    comparison: Comparison, metric: str | None, score: float | None, chart: bool
) -> tuple[tuple[str, list[Charted]], Reach | None]:
    places, wanted = comparison.ranked[:MAX_CHARTED], [metric] if metric and chart else []
    leader = comparison.groups[places[0]].first
    names = reported.metric_names([run for place in places for run in comparison.groups[place].seeds], wanted)
    reported.require(wanted, names)
    scoring = score_curve(leader, names)
    if score is not None and scoring is None:
        raise LabError("these runs have no curve of their score, so --reach cannot be told; leave it out")
    metric = metric or scoring or next(iter(leader.headline_first(names)), "")
    curves = ComparedCurves()
    curves.begin(comparison)
    charted = curves.charted(comparison, places, {metric, scoring or metric}) if chart and metric else []
    return (metric, charted), curves.reach(comparison, scoring, score) if scoring else None


def _chart(comparison: Comparison, of_metric: tuple[str, list[Charted]], time: bool) -> None:
    metric, charted = of_metric
    charted = [one for one in charted if metric in one.series]
    series, width = (
        [one.series[metric] for one in charted],
        min(120, shutil.get_terminal_size(PIPED_SIZE).columns),
    )
    banded = [pen for pen, one in enumerate(series) if isinstance(one, Band)]
    points = [one.along(time) for one in series]
    drawn = plot(points, width, CHART_LINES, View(time=time), banded=banded, fill="\u00b7")
    if not drawn.lines:
        if time and series:
            common.say("warning: these runs recorded no times, so there is no chart", as_json=True)
        return
    console = Console(soft_wrap=True)
    # What a policy scores while it explores and learns can be far below its final score.
    about = " in training," * (not metric.startswith("eval/")) + f" against {'time' if time else 'steps'}"
    about += ": the mean of seeds, dotted over their range" * bool(banded)
    console.print(Text.assemble((formatting.one_line(metric), "bold"), (about, "dim")))
    for line in drawn.lines:
        console.print(Text.assemble(*((text, COLOURS[pen] if pen >= 0 else "dim") for text, pen in line)))
    legend = [Text(f"\u2501 {one.legend}", COLOURS[pen]) for pen, one in enumerate(charted)]
    if hidden := len(comparison.groups) - len(charted):
        legend.append(Text(f"{hidden:,} more not drawn", "dim"))
    for entries in compared_text.wrapped([entry.cell_len for entry in legend], width):
        console.print(Text(" " * compared_text.GAP).join(legend[place] for place in entries))
    console.print()


def _describe(comparison: Comparison, reach: Reach | None, time: bool, hint: bool) -> str:
    width, places = shutil.get_terminal_size(PIPED_SIZE).columns, comparison.ranked[:MAX_LISTED]
    table = compared_text.table(comparison, places, width, reach, time)
    pages = ([[cell.text for cell in row] for row in page.cells] for page in table.pages(width))
    blocks = list(map(formatting.table, pages))
    if hidden := table.describe_hidden():
        blocks.append(f"{hidden}; --json has them all")
    lines = [said.text for said in compared_text.answer(comparison)]
    if hint and comparison.seeds_to_queue():
        lines.append("--more-seeds queues the seeds that would tell.")
    return "\n\n".join([*blocks, "\n".join(lines)])


def _queue_seeds(catalog: Catalog, comparison: Comparison, as_json: bool) -> list[str]:
    # They load pydantic, which a plain comparison has no need of.
    from lab.analysis import more_seeds
    from lab.scheduling.sweeps import submit_all

    plan = more_seeds.plan(catalog, comparison)
    if not plan.submissions:
        common.say(f"no seeds were queued: {plan.lines[0]}", as_json)
        return []
    queued = [run.id for run in submit_all(catalog.workspace, plan.submissions)]
    for line in (*(f"queued {line}" for line in plan.lines), *plan.left_out):
        common.say(line, as_json)
    if queue.read(catalog.workspace).paused:
        common.say("the queue is paused; `lab queue resume` lets it go on", as_json)
    return queued
