"""`lab impact`."""

from __future__ import annotations

import shutil
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console
from rich.text import Text

from lab import formatting
from lab.analysis import scatter
from lab.analysis.importance import CLEAR
from lab.cli import common
from lab.cli.common import Json, RunNames, Task, Where
from lab.cli.workspace_flag import current_workspace
from lab.errors import LabError
from lab.query.impact import SCORE, Impact, bar
from lab.query.rows import Rows
from lab.query.selection import select
from lab.scheduling import control

PENS = {
    scatter.AXIS: "dim",
    scatter.RUN: "blue",
    scatter.BETTER: "green",
    scatter.FAILED: "red",
    scatter.MISSING: "dim",
    scatter.BEST: "bold yellow",
}
BAR_WIDTH, CHART_LINES, CHART_COLUMNS = 12, 16, 100


def impact(
    *runs: RunNames,
    where: Where = None,
    task: Task = None,
    key: str | None = None,
    metric: str = SCORE,
    log: Annotated[bool | None, Parameter(negative="--linear")] = None,
    as_json: Json = False,
) -> None:
    """Rank the settings by how much they mattered.

    It also plots the score against one of them.

    For example:

        lab impact
        lab impact --key train.learning_rate

    Parameters
    ----------
    key
        The setting to plot. The default is the strongest.
    metric
        What to explain: a metric's last value, `final.NAME`, `steps`, `time` or `sps`.
    log
        Whether the setting's axis is logarithmic. By default it is where that suits.
    """
    catalog = control.open_catalog(current_workspace())
    rows = Rows(catalog)
    chosen = {entry.id for entry in select(catalog, runs, where, task, rows) if entry.trains}
    trained = [row for row in rows.values() if row.id in chosen]
    if not trained:
        cause = "no training run matches" if runs or where or task else "there is no training run yet"
        raise LabError(f"{cause}; `lab ls` lists the runs, and `lab run CONFIG --grid KEY=A,B` makes some")
    tasks = sorted({row.task for row in trained})
    if len(tasks) > 1:
        listed = formatting.listed(tasks, 200)
        if runs:
            raise LabError(f"scores of different tasks cannot be compared; name runs of one of {listed}")
        last = max(trained, key=lambda row: row.entry.started_at).task
        trained = [row for row in trained if row.task == last]
        common.say(f"note: this is the task trained last; --task takes any of {listed}", as_json=True)
    found = Impact(trained, metric)
    key = found.keys.resolve(key) if key else next((effect.key for effect in found.effects), None)
    if warning := found.warning():
        common.say(f"warning: {warning}", as_json=True)
    if as_json:
        common.print_result(found.document(key), "", as_json)
    else:
        _show(found, key, log)


def _show(found: Impact, key: str | None, log: bool | None) -> None:
    console = Console(soft_wrap=True)

    def say(*parts: tuple[str, str]) -> None:
        line = Text.assemble(*((_printable(text, console), pen) for text, pen in parts))
        line.rstrip()
        console.print(line)

    say((found.describe_runs(), "bold"), *((f"; {note}", "") for note in found.notes()))
    names = [formatting.one_line(found.keys.label(effect.key)) for effect in found.effects]
    widest = max(map(len, map(found.verdict, found.effects)), default=0)
    for name, effect in zip(names, found.effects, strict=True):
        solid, seeming = bar(effect, BAR_WIDTH)
        pen = "green" if effect.verdict == CLEAR else "dim"
        say(
            (f"  {name:<{max(map(len, names))}}  ", ""),
            (solid, pen),
            (seeming.ljust(BAR_WIDTH - len(solid)), "dim"),
            (f" {found.share(effect):>4}  {found.verdict(effect):<{widest}}", pen),
            (f"  {found.tried(effect)}", "dim"),
        )
    say((f"\n{found.lesson(key)}", "bold"))
    if key is None:
        return
    log_x, log_y = found.suits_log(key)
    log_x = log_x if log is None else log
    width = min(CHART_COLUMNS, shutil.get_terminal_size().columns)
    drawn = scatter.plot(found.points(key), width, CHART_LINES, log_x, log_y)
    legend = ((f"  {text}", PENS[pen]) for text, pen in found.legend(drawn))
    say((f"\n{found.title(key, log_x, log_y)}", ""), *legend)
    for line in drawn.lines:
        say(*((text, PENS[pen]) for text, pen in line))


def _printable(text: str, console: Console) -> str:
    return formatting.plain(text).encode(console.encoding, "replace").decode(console.encoding)
