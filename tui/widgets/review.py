"""The dialog that shows what is about to be queued."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from tui.text import styled
from tui.widgets.dialogs import Dialog

QUEUE, EDIT = "queue", "edit"


class Review(Dialog[str]):
    """`table` has a heading, and the new run's values in its last column."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,y", f"dismiss({QUEUE!r})", show=False),
        Binding("e", f"dismiss({EDIT!r})", show=False),
        Binding("n,q", "dismiss(None)", show=False),
    ]

    def __init__(self, title: str, lines: list[str], table: list[list[str]]) -> None:
        super().__init__()
        self.heading, self.lines, self.table = title, lines, table

    def compose(self) -> ComposeResult:
        body = VerticalScroll(Static(Text("\n").join(map(self._line, self.lines))), *self._differences())
        body.styles.height, body.styles.max_height = "auto", "80vh"
        frame = self.frame(self.heading, "enter queues, e edits, esc cancels", body)
        frame.styles.width, frame.styles.max_width = "98%", 90
        yield frame

    def _line(self, line: str) -> Text:
        label, colon, rest = line.partition(": ")
        return styled(self, (label + colon, "dim"), rest) if colon else styled(self, (line, "bold"))

    def _differences(self) -> Iterator[Static]:
        if not self.table:
            return
        heading, *rows = self.table
        if not rows:
            same = " and of the ".join(heading[1:-1])
            yield Static(styled(self, (f"\nIts settings are those of the {same}.", "dim")))
            return
        table = Table.grid(padding=(0, 3))
        for _ in heading:
            table.add_column(overflow="fold")
        table.add_row()
        table.add_row(*(styled(self, (cell, "bold")) for cell in heading))
        for name, *before, value in rows:
            others = (styled(self, (one, "dim" if one == value else "")) for one in before)
            table.add_row(styled(self, name), *others, styled(self, (value, "accent bold")))
        yield Static(table)
