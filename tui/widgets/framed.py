"""Paints a widget's lines inside its border, and keeps those that have not changed."""

from __future__ import annotations

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from tui.text import Line, segments_of


class Framed(Widget):
    """Textual's default restyles every segment of every line, which would be most of the cockpit's work.

    So Textual draws only the top and bottom borders.
    """

    _painted_as: object = None

    def line_at(self, y: int) -> tuple[Line, Style | None]:
        """With the style to lay under it, if any."""
        raise NotImplementedError

    def render_line(self, y: int) -> Strip:
        return Strip.blank(self.size.width)

    def render_lines(self, crop: Region) -> list[Strip]:
        gutter, (width, height), base = self.styles.gutter, self.size, self.rich_style
        border, colour = self.styles.border_left
        background, filters = self.background_colors[1], self.get_line_filters()
        edge = [Segment("\u2502", base + Style(color=(background + colour).rich_color))] if border else []
        margin = [Segment(" " * (gutter.left - len(edge)), base)] * (gutter.left > len(edge))
        if (width, height, base, edge) != self._painted_as:
            self._painted: dict[int, tuple[object, Strip]] = {}
            self._painted_as = width, height, base, edge
        strips = []
        for row in crop.line_range:
            y = row - gutter.top
            inside = 0 <= y < height
            shown = self.line_at(y) if inside else None
            source = shown or (self.border_subtitle if y >= 0 else self.border_title)
            if y not in self._painted or self._painted[y][0] != source:
                if shown is None:
                    strip = super().render_lines(Region(0, row, width + gutter.width, 1))[0]
                else:
                    under = base + shown[1]
                    content = Segment.adjust_line_length(segments_of(self, shown[0], under), width, under)
                    strip = Strip([*edge, *margin, *content, *margin, *edge], width + gutter.width)
                    for line_filter in filters:
                        strip = strip.apply_filter(line_filter, background)
                self._painted[y] = source, strip
            strips.append(self._painted[y][1].crop(crop.x, crop.right))
        return strips
