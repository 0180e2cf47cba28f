"""The Compare pane: marked runs overlaid, above the settings that differ."""

from __future__ import annotations

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import ScrollableContainer
from textual.widgets import Static

from lab.analysis.compare import Comparison
from lab.store.run import Run
from tui.panes.base import Pane
from tui.state.view_state import ViewState
from tui.text import styled
from tui.widgets.chart import Chart, Curve

PENS = ("accent", "warn", "good", "magenta", "cyan", "bad")


class ComparePane(Pane):
    def __init__(self) -> None:
        super().__init__()
        self.chart, self.table = Chart(), Static(id="differences")
        self._shown: object = None
        self._pens: dict[str, str] = {}

    def compose(self) -> ComposeResult:
        scroller = ScrollableContainer(self.table, classes="boxed")
        scroller.border_title = "Differences"
        yield from (self.chart, scroller)

    def charted_runs(self, view_state: ViewState) -> list[Run]:
        """The marked runs, plus the selected run if fewer than two are marked."""
        marked = list(map(view_state.snapshot.catalog.run_of, view_state.marked))
        unmarked = view_state.run and len(marked) < 2 and view_state.run not in marked
        return [*marked, view_state.run] if view_state.run and unmarked else marked

    def show_state(self, view_state: ViewState) -> None:
        runs = self.charted_runs(view_state)
        shown = self.app.theme, [(run.id, run.state) for run in runs]
        if shown != self._shown:
            self._shown = shown
            comparison = Comparison(runs)
            groups = enumerate(comparison.groups)
            self._pens = {run.id: PENS[place % len(PENS)] for place, group in groups for run in group.runs}
            self.table.update(self._table(comparison))
        curves = [Curve(run.id, self._pens[run.id], view_state.metrics.series(run)) for run in runs]
        names = [name for curve in curves for name in curve.series]
        self.chart.show_curves(curves, runs[0].headline_first(names)[0] if names else None)

    def _table(self, comparison: Comparison) -> Text:
        if len(comparison.runs) < 2:
            return styled(self, "Mark runs in the list with ", ("space", "accent bold"), " to compare them.")
        rows = comparison.rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        pens = ["", *(f"{self._pens[group.runs[0].id]} bold" for group in comparison.groups)]
        lines = []
        for row in rows:
            label = "bad" if row[0] == "not comparable" else "dim"
            roles = (
                pens if row is rows[0] else [label] + ["bold" if row[0] == "score" else ""] * len(pens[1:])
            )
            cells = zip(row, widths, roles, strict=True)
            lines.append(styled(self, *((cell.ljust(width + 2), role) for cell, width, role in cells)))
        return Text("\n", no_wrap=True).join(lines)
