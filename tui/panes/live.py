"""The Live pane: the selected run's status, charts and log."""

from __future__ import annotations

import time

from rich.text import Text
from textual.app import ComposeResult
from textual.timer import Timer

from lab import formatting
from lab.config import recipes
from lab.lifecycle import resume
from lab.store.run import FAILED, LOST, Run
from tui.panes.base import Pane
from tui.state.view_state import ViewState
from tui.text import styled
from tui.widgets.canvas import Paragraphs
from tui.widgets.chart import ChartGrid, Curve
from tui.widgets.log_view import LogView
from tui.widgets.run_lines import STATE_ROLES

CHART_SECONDS, DEBOUNCE_SECONDS = 3.0, 0.06
CHART_WIDTH = 38
TWO_ROWS_HEIGHT = 48
LISTED_WIDTH = 2000


class LivePane(Pane):
    def __init__(self) -> None:
        super().__init__()
        self.summary, self.log_view = Paragraphs("summary"), LogView()
        self.grid = ChartGrid("charts")
        self.charts = self.grid.charts
        self._view_state: ViewState | None = None
        self._timer: Timer | None = None
        self._charted: object = None
        self._charted_at = 0.0

    def compose(self) -> ComposeResult:
        yield from (self.summary, self.grid, self.log_view)

    def on_resize(self) -> None:
        self.summary.least_lines = 1
        self.set_timer(DEBOUNCE_SECONDS, self._fit_charts)

    async def _fit_charts(self) -> None:
        columns, rows = (
            max(1, min(3, self.size.width // CHART_WIDTH)),
            1 + (self.size.height >= TWO_ROWS_HEIGHT),
        )
        self.grid.set_class(rows == 2, "tall")
        await self.grid.fit(columns, rows)
        if self._view_state:
            self.show_state(self._view_state)

    def charted_runs(self, view_state: ViewState) -> list[Run]:
        if view_state.run is None:
            return []
        best = (
            view_state.snapshot.catalog.get(run_id)
            for run_id in view_state.snapshot.best
            if run_id != view_state.run.id
        )
        return [view_state.run, *(run for run in best if run and run.task == view_state.run.task)]

    def show_state(self, view_state: ViewState) -> None:
        self._view_state, run = view_state, view_state.run
        self.log_view.display = run is not None
        self.summary.max_lines = (
            max(7, self.size.height // 5) if run and not run.imported else self.size.height
        )
        self.summary.show_text(self._summary(run) if run else self._welcome(view_state))
        if run and not run.imported:
            # It keeps the room that it has needed, so that the charts hold still from run to run.
            self.summary.least_lines = len(self.summary.lines)
        self.log_view.open(run.log if run else None)
        if run is None:
            self.grid.display = False
            return
        self.grid.display = bool(run.active or (run.progress.metrics and not run.imported))
        # Charts are the slowest to draw, so they are debounced, and throttled for a live run.
        same_charts = (
            self._charted == (run.id, self.app.theme, len(self.charts))
            and self.charts[0].metric
            and not any(chart.waiting for chart in self.charts)
        )
        wait = self._charted_at + CHART_SECONDS - time.monotonic() if same_charts else 0
        if self._timer is None or not same_charts:
            if self._timer:
                self._timer.stop()
            self._timer = self.set_timer(max(DEBOUNCE_SECONDS, wait), self._show_charts)

    def _show_charts(self) -> None:
        view_state, self._timer = self._view_state, None
        if view_state is None or view_state.run is None or not self.charts:
            return
        run, *best_runs = self.charted_runs(view_state)
        self._charted, self._charted_at = (run.id, self.app.theme, len(self.charts)), time.monotonic()
        curves = [Curve("", "accent", view_state.metrics.series(run))]
        curves += [Curve("best behind", "faint", view_state.metrics.series(best)) for best in best_runs]
        self.grid.show_curves(curves, run.headline_first(curves[0].series))

    def _summary(self, run: Run) -> list[Text]:
        total = f"/{formatting.count(run.request.total_steps)}" if run.request.total_steps else ""
        facts = [f"{formatting.count(run.progress.steps)}{total} steps"] * bool(run.progress.steps)
        facts += [formatting.duration(run.seconds)] * bool(run.seconds)
        state = (run.progress.phase or run.state, f"{STATE_ROLES.get(run.state, '')} bold")
        lines = [styled(self, state, "  ", "  ".join(facts), "  ", (run.describe_score(), "bold"))]
        if run.reason:
            lines.append(styled(self, (run.reason, "bad" if run.state in (FAILED, LOST) else "")))
        if self._view_state and (waits := self._view_state.snapshot.queue.why_waiting(run)):
            lines.append(styled(self, waits))
        lines += [
            styled(self, (f"! {alert.name}: {alert.message}; ", "warn"), alert.remedy)
            for alert in run.progress.alerts
        ]
        lines += self._labels(run)
        if run.request.changes:
            since = formatting.short_id(run.request.parent) if run.request.parent else run.request.baseline
            lines.append(styled(self, (f"from {since}: ", "dim"), formatting.changes(run.request.changes)))
        if run.progress.metrics and run.imported:
            averages = (f"{name} {formatting.number(value)}" for name, value in run.progress.metrics.items())
            lines.append(styled(self, (formatting.listed(averages, LISTED_WIDTH), "dim")))
        if run.resume:
            lines.append(styled(self, ("; ".join(resume.describe_resume(run.resume)[:2]), "dim")))
        return lines

    def _labels(self, run: Run) -> list[Text]:
        """A line each, so that a long reason leaves room for the rest."""
        filed = [("group", run.group), ("tags", ", ".join(run.labels.tags))]
        note = run.labels.notes[-1].text if run.labels.notes else None
        width = max(20, self.size.width - 2) * (1 + (self.size.height >= TWO_ROWS_HEIGHT or run.imported))
        lines = []
        for fields in ([("why", run.why)], filed, [("note", note)]):
            parts = [
                styled(self, (f"{name}: ", "dim"), formatting.one_line(text[:LISTED_WIDTH]))
                for name, text in fields
                if text
            ]
            if parts:
                lines.append(Text("  ").join(parts))
                lines[-1].truncate(width, overflow="ellipsis")
        return lines

    def _welcome(self, view_state: ViewState) -> list[Text]:
        catalog = view_state.snapshot.catalog
        if catalog.entries:
            return [styled(self, "No run matches the filter. Escape clears it.")]
        press = styled(self, "No runs yet. Press ", ("n", "accent bold"), ", then ", ("enter", "accent bold"))
        lines = [Text(), press + " to train a baseline:"]
        for name, description in recipes.offered(catalog):
            lines += [Text(), styled(self, (name, "bold")), styled(self, (description, "dim"))]
        return lines
