"""The Table pane: every run beside its settings, above the selected one's reason."""

from __future__ import annotations

from rich.text import Text
from textual.app import ComposeResult

from lab import formatting
from lab.store.run import FAILED, LOST
from tui.panes.base import Pane
from tui.state.browser import Browser
from tui.state.view_state import ViewState
from tui.text import Part, fitted, styled
from tui.widgets.canvas import Canvas
from tui.widgets.run_table import RunTable


class Caption(Canvas):
    parts: tuple[Part, ...] = ()

    def draw(self, width: int, height: int) -> list[Text]:
        return [fitted(styled(self, " ", *self.parts), width)]


class TablePane(Pane):
    def __init__(self, browser: Browser) -> None:
        super().__init__()
        self.table, self.caption = RunTable(browser), Caption("caption")

    def compose(self) -> ComposeResult:
        yield from (self.table, self.caption)

    def enter(self) -> None:
        self.table.focus()

    def show_state(self, view_state: ViewState) -> None:
        self.caption.parts = self._about(view_state)
        self.caption.redraw()

    def _about(self, view_state: ViewState) -> tuple[Part, ...]:
        run, line = view_state.run, self.table.current
        if run is None or line is None:
            error = self.table.browser.error
            nothing = "No run matches the filter." if view_state.snapshot.catalog.entries else "No runs yet."
            return ((error, "bad"),) if error else ((nothing, "dim"),)
        why: tuple[Part, ...] = (("why ", "dim"), formatting.one_line(run.why[:400])) if run.why else ()
        if len(line.entries) > 1:
            return ", ".join(f"{count} {state}" for state, count in line.states().items()) + "  ", *why
        if run.reason:
            return (f"{run.reason}  ", "bad" if run.state in (FAILED, LOST) else "warn"), *why
        return why or ((run.describe_origin(), "dim"),)
