"""The cockpit's layout, and which widget hears of what."""

from __future__ import annotations

import threading
from typing import ClassVar

from textual import on
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Footer

from lab.workspace import Workspace
from tui.feed import Feed, FeedFailed, MachineRead, RunsChanged
from tui.gauges import Gauges
from tui.log_view import LogView
from tui.rows import Rows
from tui.run_list import RunList


class Cockpit(App[None]):
    CSS_PATH = "cockpit.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "quit", "quit (runs go on)")]

    def __init__(self, workspace: Workspace, run_id: str | None = None) -> None:
        super().__init__()
        self.feed = Feed(workspace, self.post_message)
        self.snapshot = self.feed.snapshot
        self.runs, self.gauges, self.log_view = RunList(self.snapshot), Gauges(), LogView()
        self.runs.wanted = run_id

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Vertical(self.runs, self.gauges, id="side")
            yield self.log_view
        yield Footer()

    def on_mount(self) -> None:
        self.on_runs_changed(RunsChanged(self.snapshot))
        threading.Thread(target=self.feed.run, daemon=True).start()

    def on_unmount(self) -> None:
        self.feed.stopped.set()

    def on_runs_changed(self, changed: RunsChanged) -> None:
        self.snapshot = changed.snapshot
        self.runs.update(self.snapshot)
        self.show_selected()

    @on(Rows.Moved, "#runs")
    def show_selected(self) -> None:
        run = self.runs.current
        self.gauges.show_run(run)
        self.log_view.open(run.log if run else None)

    def on_machine_read(self, read: MachineRead) -> None:
        self.gauges.show_machine(read.reading)

    def on_feed_failed(self, failed: FeedFailed) -> None:
        self.notify(failed.error, severity="error", markup=False)
