"""A widget that draws all its lines at once, and repaints only those that differ."""

from __future__ import annotations

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from tui.text import Line, segments_of


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.lines: list[Line] = []
        self._titles: tuple[Text, Text | None] | None = None
        self._painted: dict[int, tuple[Line, Strip]] = {}
        self._borders: dict[int, tuple[object, Strip]] = {}
        self._painted_as: object = None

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

    def render_line(self, y: int) -> Strip:
        return Strip.blank(self.size.width)

    def render_lines(self, crop: Region) -> list[Strip]:
        """Textual's default restyles every segment of every line, which would be most of the cockpit's work.

        So Textual draws only the top and bottom borders, and other lines are cached until they change.
        """
        gutter, (width, height), base = self.styles.gutter, self.size, self.rich_style
        border, colour = self.styles.border_left
        background = self.background_colors[1]
        edge = [Segment("\u2502", base + Style(color=(background + colour).rich_color))] if border else []
        margin = [Segment(" " * (gutter.left - len(edge)), base)]
        if (width, height, base, edge) != self._painted_as:
            self._painted, self._borders, self._painted_as = {}, {}, (width, height, base, edge)
        strips = []
        for row in crop.line_range:
            y = row - gutter.top
            if not 0 <= y < height:
                title = self._titles and self._titles[y >= 0]
                if y not in self._borders or self._borders[y][0] != title:
                    self._borders[y] = title, super().render_lines(Region(0, row, width + gutter.width, 1))[0]
                strips.append(self._borders[y][1].crop(crop.x, crop.right))
                continue
            line = self.lines[y] if y < len(self.lines) else []
            if y not in self._painted or self._painted[y][0] != line:
                content = Segment.adjust_line_length(segments_of(self, line, base), width, base)
                strip = Strip([*edge, *margin, *content, *margin, *edge], width + gutter.width)
                for line_filter in self.get_line_filters():
                    strip = strip.apply_filter(line_filter, background)
                self._painted[y] = line, strip
            strips.append(self._painted[y][1].crop(crop.x, crop.right))
        return strips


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
