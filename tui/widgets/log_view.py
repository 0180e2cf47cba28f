"""The live log: follows its end, scrolls back, and searches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

from rich.cells import chop_cells
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.worker import get_current_worker

from lab.system.log_reader import ERROR_WORDS, LogFile, Row
from tui.text import from_log, style, styled
from tui.widgets.canvas import Canvas

POLL_SECONDS = 0.5
MAX_WRAPPED_LINES = 8


class LogView(Canvas, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "scroll_rows(-1)", show=False),
        Binding("down,j", "scroll_rows(1)", show=False),
        Binding("pageup", "scroll_pages(-1)", show=False),
        Binding("pagedown", "scroll_pages(1)", show=False),
        Binding("left", "pan(-8)", show=False),
        Binding("right", "pan(8)", show=False),
        Binding("home", "top", show=False),
        Binding("end,f", "follow", "follow", key_display="f"),
        Binding("comma", "again(True)", "earlier", key_display=","),
        Binding("full_stop", "again(False)", "later", key_display="."),
    ]

    @dataclass
    class Found(Message):
        file: LogFile
        offset: int | None

    def __init__(self) -> None:
        super().__init__(id="log")
        self.heading = "Log"
        self.file: LogFile | None = None
        self.bottom: int | None = None
        """Where the last row in view ends; None while following."""
        self.words: Sequence[str] = ()
        self.match: int | None = None
        self._pan = 0
        self._rows_in_view = 1

    def on_mount(self) -> None:
        self._timer = self.set_interval(POLL_SECONDS, self._poll)

    def on_hide(self) -> None:
        self._timer.pause()

    def on_show(self) -> None:
        self._timer.resume()

    def open(self, path: Path | None) -> None:
        if path != (self.file and self.file.path):
            self.file, self.bottom, self.match, self._pan = LogFile(path) if path else None, None, None, 0
            self._poll(force=True)

    def _poll(self, force: bool = False) -> None:
        generation = self.file and self.file.generation
        if (self.file and self.file.refresh()) or force:
            if self.file and self.file.generation != generation:
                self.bottom = self.match = None
            self.redraw()

    def on_resize(self) -> None:
        self._poll()

    def draw(self, width: int, height: int) -> list[Text]:
        file = self.file
        place = (
            f"{self.bottom / file.size:.0%}, f follows" if file and file.size and self.bottom else "following"
        )
        self.set_titles(styled(self, self.heading), styled(self, place if file and file.size else ""))
        if file is None or not file.size:
            return [styled(self, ("nothing has been logged" if file else "", "dim"))]
        rows = file.rows_before(self.bottom or file.size, height)
        lines: list[Text] = []
        self._rows_in_view = 0
        for row in reversed(rows):
            if len(lines) < height:
                lines[:0] = self._lines(row, width)
                self._rows_in_view += 1
        # Near the top, later rows fill the view.
        end = rows[-1].end if rows else 0
        while self.bottom and len(lines) < height and (later := file.row_from(end)):
            fresh = self._lines(later, width)
            if len(lines) + len(fresh) > height:
                break
            lines, self.bottom, end = lines + fresh, later.end, later.end
        return lines[-height:]

    def _lines(self, row: Row, width: int) -> list[Text]:
        text = from_log(row.text)
        if row.text.startswith("[lab] "):
            role = "bad" if row.text[6:].startswith(("failed", "lost")) else "accent"
            text.stylize(style(self, "warn" if row.text.startswith("[lab] warning") else role))
        if self.match is not None and row.start <= self.match < row.end:
            text.stylize("bold")
            text.highlight_words(self.words, style(self, "warn reverse"), case_sensitive=False)
        elif self.words and self.words is not ERROR_WORDS:
            text.highlight_words(self.words, "underline", case_sensitive=False)
        if row.in_frame:
            return [text[self._pan :]]
        if text.cell_len <= width:
            return [text]
        if " " in text.plain[:width]:
            first, *rest = text[: width * MAX_WRAPPED_LINES].wrap(self.app.console, max(1, width - 2))
            return [first, *(Text("  ") + line for line in rest[: MAX_WRAPPED_LINES - 1])]
        lines, start = [], 0
        for piece in chop_cells(text.plain[: width * MAX_WRAPPED_LINES], width)[:MAX_WRAPPED_LINES]:
            lines.append(text[start : (start := start + len(piece))])
        return lines

    def action_scroll_rows(self, rows: int) -> None:
        if file := self.file:
            end = self.bottom or file.size
            if rows < 0:
                earlier = file.rows_before(end, 1 - rows)
                end = earlier[0].end if earlier else end
            for _ in range(rows):
                end = later.end if (later := file.row_from(end)) else end
            self.bottom = end if end < file.size else None
            self.redraw()

    def action_scroll_pages(self, pages: int) -> None:
        self.action_scroll_rows(pages * max(1, self._rows_in_view - 1))

    def action_pan(self, cells: int) -> None:
        self._pan = max(0, min(200, self._pan + cells))
        self.redraw()

    def action_top(self) -> None:
        if self.file and (first := self.file.row_from(0)):
            self.bottom = first.end
            self.redraw()

    def action_follow(self) -> None:
        self.bottom = self.match = None
        self.redraw()

    def on_mouse_scroll_up(self, _: events.MouseScrollUp) -> None:
        self.action_scroll_rows(-3)

    def on_mouse_scroll_down(self, _: events.MouseScrollDown) -> None:
        self.action_scroll_rows(3)

    def search(self, words: Sequence[str], backwards: bool = True) -> None:
        if words != self.words:
            self.words, self.match = words, None
        self.action_again(backwards)

    def action_again(self, backwards: bool) -> None:
        if self.file and self.words:
            self.run_worker(
                partial(self._find, self.file, backwards), group="search", exclusive=True, thread=True
            )
        self.redraw()

    def _find(self, file: LogFile, backwards: bool) -> None:
        worker = get_current_worker()
        origin = self.bottom or file.size
        if self.match is not None:
            origin = file.line_start(self.match) if backwards else file.line_end(self.match)
        found = file.find(self.words, origin, backwards, lambda: worker.is_cancelled)
        if found is None:
            found = file.find(
                self.words, file.size if backwards else 0, backwards, lambda: worker.is_cancelled
            )
        if not worker.is_cancelled:
            self.post_message(self.Found(file, found))

    def on_log_view_found(self, found: Found) -> None:
        if found.file is not self.file:
            return
        if found.offset is None:
            what = "error" if self.words is ERROR_WORDS else f"'{self.words[0]}'"
            self.notify(f"No {what} in this log", markup=False)
            return
        self.match, self.bottom = found.offset, found.file.line_end(found.offset)
        self.action_scroll_rows(self.size.height // 3)
