"""A widget that draws all its lines at once, and repaints only when they differ."""

from __future__ import annotations

from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget

from tui.text import to_strip


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.lines: list[Text] = []

    def draw(self, width: int, height: int) -> list[Text]:
        raise NotImplementedError

    def redraw(self) -> None:
        width, height = self.size
        lines = self.draw(width, height) if width and height else []
        if lines != self.lines:
            self.lines = lines
            self.refresh()

    def set_titles(self, title: Text, subtitle: Text | None = None) -> None:
        """Setting a border's title repaints the widget, even when it has not changed."""
        if (title, subtitle) != getattr(self, "_titles", None):
            self._titles = title, subtitle
            self.border_title, self.border_subtitle = title, subtitle or ""

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.redraw())

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        return to_strip(self, self.lines[y] if y < len(self.lines) else Text())
