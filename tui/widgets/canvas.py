"""A widget that draws all its lines at once, and repaints only those that differ."""

from __future__ import annotations

from rich.text import Text
from textual.geometry import Region

from tui.text import Line
from tui.widgets.framed import Framed


class Canvas(Framed):
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.lines: list[Line] = []
        self._titles: tuple[Text, Text | None] | None = None

    def draw(self, width: int, height: int) -> list[Line] | list[Text]:
        raise NotImplementedError

    def redraw(self) -> None:
        width, height = self.size
        before, self.lines = self.lines, list(self.draw(width, height)) if width and height else []
        changed = [
            y for y in range(max(len(before), len(self.lines))) if before[y : y + 1] != self.lines[y : y + 1]
        ]
        if changed:
            self.refresh(Region(0, changed[0], width, changed[-1] - changed[0] + 1))

    def set_titles(self, title: Text, subtitle: Text | None = None) -> None:
        """Setting a border's title repaints the widget, even when it has not changed."""
        if (title, subtitle) != self._titles:
            self._titles = title, subtitle
            self.border_title, self.border_subtitle = title, subtitle or ""

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.redraw())

    def on_resize(self) -> None:
        self.redraw()

    def line_at(self, y: int) -> tuple[Line, None]:
        return self.lines[y] if y < len(self.lines) else [], None


class Paragraphs(Canvas):
    """Wrapped text that takes only the lines it needs."""

    def __init__(self, id: str | None = None, max_lines: int = 8) -> None:
        super().__init__(id)
        self.paragraphs: list[Text] = []
        self.least_lines, self.max_lines = 1, max_lines

    def show_text(self, paragraphs: list[Text]) -> None:
        self.paragraphs = paragraphs
        self.display = bool(paragraphs)
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        lines = [line for text in self.paragraphs for line in text.wrap(self.app.console, width)]
        lines = (lines + [Text()] * (self.least_lines - len(lines)))[: self.max_lines]
        self.styles.height = max(1, len(lines)) + self.styles.gutter.height
        return lines
