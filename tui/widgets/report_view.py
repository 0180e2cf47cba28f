"""A campaign's report. A thread reads it and lays it out, and only the lines in view are drawn."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView

from autopilot.report.document import Document, Paragraph, read_document
from tui.state.key_queue import HOLDS_KEYS
from tui.text import Line, error_text, styled
from tui.widgets.framed import Framed
from tui.widgets.report_lines import ReportLines

MARGINS = 3
"""A space at each side, and the scrollbar."""


class ReportView(Framed, ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "scroll_down", show=False),
        Binding("k", "scroll_up", show=False),
        Binding("full_stop", "section(1)", "section", key_display=", ."),
        Binding("comma", "section(-1)", show=False),
    ]

    @dataclass
    class LaidOut(Message):
        report: ReportLines

    def __init__(self) -> None:
        super().__init__(id="report", classes="boxed")
        self.border_title = "Report (v switches)"
        self.report = ReportLines(0, False)
        self._source: tuple[Path, object] | None = None
        self._asked: object = None
        self._working = False

    def open(self, folder: Path, version: object) -> None:
        """Reads the report in a campaign's folder, unless it has that `version` of it."""
        if self._source != (folder, version):
            self._source = folder, version
            self.scroll_to(y=0, animate=False, immediate=True)
        self._lay_out()

    def on_resize(self) -> None:
        self._lay_out()

    def _lay_out(self) -> None:
        asked = self._source, self.size.width - MARGINS
        if self._source is None or asked == self._asked or self._working or asked[1] <= 0:
            return
        self._asked, self._working = asked, True
        folder, width, coloured = self._source[0], asked[1], not self.app.no_color

        def work() -> None:
            report = ReportLines(width, coloured)
            try:
                report.add_document(read_document(folder) or _saying("The report is gone."))
            except Exception as error:
                report.add_document(_saying(f"Cannot show the report: {error_text(error)}"))
            self.post_message(self.LaidOut(report))

        # Keys typed ahead are meant for the report, unless it is only being wrapped anew.
        self.run_worker(work, group="report" if self.report.lines else HOLDS_KEYS, thread=True)

    def on_report_view_laid_out(self, laid_out: LaidOut) -> None:
        title, self.report, self._working = self._section(), laid_out.report, False
        self.virtual_size = Size(0, len(self.report.lines))
        start = next((line for line, one in self.report.sections.items() if one == title), 0)
        self.scroll_to(y=start, animate=False)
        self.refresh()
        self._lay_out()

    def _section(self) -> str:
        """The title of the one at the top."""
        above = [title for line, title in self.report.sections.items() if line <= self.scroll_offset.y]
        return above[-1] if above else ""

    def action_section(self, direction: int) -> None:
        top = self.scroll_offset.y
        further = [line for line in (0, *self.report.sections) if direction * (line - top) > 0]
        if further:
            self.scroll_to(y=further[0 if direction > 0 else -1], animate=False, immediate=True)

    def line_at(self, y: int) -> tuple[Line, None]:
        line, lines = y + self.scroll_offset.y, self.report.lines
        return styled(self, " ", *lines[line]) if line < len(lines) else [], None


def _saying(text: str) -> Document:
    return Document("", Paragraph(text), [], [])
