"""The Compare pane: marked runs overlaid, above the settings that differ."""

from __future__ import annotations

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import ScrollableContainer
from textual.widgets import Static

from lab.analysis.compare import Comparison, by_interest
from lab.store.run import Run
from tui.chart import Chart, Curve
from tui.pane import Pane, Scene
from tui.text import styled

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

    def charted(self, scene: Scene) -> list[Run]:
        """With fewer than two marks, the selected run joins them."""
        unmarked = scene.run and len(scene.marked) < 2 and scene.run not in scene.marked
        return [*scene.marked, scene.run] if scene.run and unmarked else scene.marked

    def show_scene(self, scene: Scene) -> None:
        runs = self.charted(scene)
        shown = self.app.theme, [(run.id, run.state) for run in runs]
        if shown != self._shown:
            self._shown = shown
            comparison = Comparison(runs)
            groups = enumerate(comparison.groups)
            self._pens = {run.id: PENS[place % len(PENS)] for place, group in groups for run in group.runs}
            self.table.update(self._table(comparison))
        curves = [Curve(run.id, self._pens[run.id], scene.metrics.series(run)) for run in runs]
        names = [name for curve in curves for name in curve.series]
        self.chart.show_curves(curves, by_interest(runs[0], names)[0] if names else None)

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
