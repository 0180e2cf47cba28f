"""A list with a cursor that draws only the rows in view, however many there are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from tui.text import Line
from tui.widgets.framed import Framed

T = TypeVar("T")


class VirtualList(Framed, ScrollView, Generic[T], can_focus=True):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"rows--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "move(-1000000)", show=False),
        Binding("end", "move(1000000)", show=False),
        Binding("enter", "choose", show=False),
    ]
    LINES_PER_ROW = 1

    @dataclass
    class Moved(Message):
        rows: VirtualList[Any]

        @property
        def control(self) -> VirtualList[Any]:
            return self.rows

    class Chosen(Moved):
        pass

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.items: Sequence[T] = ()
        self.cursor = self.header_lines = self._room = 0

    def describe(self, item: T, line: int, width: int) -> Line:
        raise NotImplementedError

    def describe_header(self, line: int, width: int) -> Line:
        """One of the `header_lines`, which stay in view."""
        raise NotImplementedError

    @property
    def current(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    def show_items(self, items: Sequence[T], cursor: int | None = None) -> None:
        self.items = items
        self.virtual_size = Size(0, self.header_lines + len(items) * self.LINES_PER_ROW)
        wanted = max(0, min(self.cursor if cursor is None else cursor, len(items) - 1))
        if wanted != self.cursor:
            self.cursor = wanted
            self.call_after_refresh(self._reveal_cursor)
        self.refresh()

    def replace_items(self, items: Sequence[T]) -> None:
        """For the same rows in the same order: repaints only those that have changed."""
        before, self.items = self.items, items
        top = self.scroll_offset.y // self.LINES_PER_ROW
        for index in range(top, min(len(items), top + self.size.height)):
            if before[index] != items[index]:
                self._refresh_row(index)

    def _refresh_row(self, index: int) -> None:
        self.refresh_lines(self.header_lines + index * self.LINES_PER_ROW, self.LINES_PER_ROW)

    def move_to(self, index: int) -> None:
        before, self.cursor = self.cursor, max(0, min(index, len(self.items) - 1))
        self._reveal_cursor()
        for row in (before, self.cursor):
            self._refresh_row(row)
        self.post_message(self.Moved(self))

    def _reveal_cursor(self) -> None:
        if not self.size.height:
            return  # until it has a size
        region = Region(0, self.cursor * self.LINES_PER_ROW, 1, self.header_lines + self.LINES_PER_ROW)
        self.scroll_to_region(region, animate=False, immediate=True, force=True, x_axis=False)

    def on_resize(self) -> None:
        self._reveal_cursor()

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, (self.size.height - self.header_lines) // self.LINES_PER_ROW - 1))

    def action_choose(self) -> None:
        if self.items:
            self.post_message(self.Chosen(self))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.y < self.header_lines:
            return
        index = (offset.y - self.header_lines + self.scroll_offset.y) // self.LINES_PER_ROW
        if index < len(self.items):
            self.move_to(index)
            if event.chain > 1:
                self.action_choose()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._room = self.scrollable_content_region.width - 1  # too slow to work out for every line
        return super().render_lines(crop)

    def line_at(self, y: int) -> tuple[Line, Style | None]:
        index, line = divmod(y - self.header_lines + self.scroll_offset.y, self.LINES_PER_ROW)
        if y < self.header_lines:
            return _after(" ", self.describe_header(y, self._room)), None
        if index >= len(self.items):
            return [], None
        content = self.describe(self.items[index], line, self._room)
        if index != self.cursor:
            return _after(" ", content), None
        # The bar shows the cursor where there is no colour.
        highlight = Style(bgcolor=self.get_component_rich_style("rows--cursor").bgcolor)
        return _after(" " if line else "\u258c", content), highlight


def _after(lead: str, line: Line) -> Line:
    return Text(lead, end="") + line if isinstance(line, Text) else [Segment(lead), *line]
