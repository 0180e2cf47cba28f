"""The box beneath Compare's charts: the table of results, or a run's ancestry."""

from __future__ import annotations

from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from lab.analysis.compared_text import CAVEAT, CLEAR, GAP, METHOD, SCORE, UNCLEAR, Said, Table
from lab.analysis.lineage import Generation
from tui.text import styled

TONES = {CLEAR: "good", UNCLEAR: "warn", CAVEAT: "bad", METHOD: "dim", SCORE: "bold"}
MARGINS = 5
"""Its border, padding and scrollbar."""


class ResultsBox(VerticalScroll):
    """Columns that do not fit are on further pages, since a number cut short reads as another."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "turn(1)", "columns", key_display="\u2190\u2192"),
        Binding("left", "turn(-1)", show=False),
    ]

    def __init__(self) -> None:
        self.text = Static()
        super().__init__(self.text, classes="boxed")
        self.pages: list[list[Text]] = [[]]
        self._heading, self._page = "", 0

    def show_pages(self, heading: str, pages: list[list[Text]], note: str = "") -> None:
        self._heading, self.pages, self.border_subtitle = heading, pages, note
        self._page = min(self._page, len(pages) - 1)
        self.action_turn(0)
        self.refresh_bindings()

    def show_table(self, table: Table, roles: list[str], beneath: list[Said], width: int) -> None:
        """`roles` has the colour of each config."""
        said = (styled(self, (text, TONES.get(tone, ""))) for text, tone in beneath)
        after = [line for text in said for line in text.wrap(self.app.console, width)]
        pages = [self._lines(page, roles) + after for page in table.pages(width)]
        self.show_pages("Results", pages, table.describe_hidden())

    def _lines(self, table: Table, roles: list[str]) -> list[Text]:
        lines, widths = [], table.widths
        for row, cells in enumerate(table.cells):
            parts = []
            for column, ((text, tone), width) in enumerate(zip(cells, widths, strict=True)):
                config, field = (row, column) if table.by_rows else (column, row)
                role = TONES.get(tone, "" if config else "dim")
                if config and not field:
                    role = f"{roles[config - 1]} bold".strip()
                parts.append((text.ljust(width + GAP) if column < len(cells) - 1 else text, role))
            lines.append(styled(self, *parts))
        return lines

    def show_ancestry(self, generations: list[Generation], width: int) -> None:
        lines, width = [], max(20, width - 2)
        for place, generation in enumerate(generations):
            rail = styled(self, ("\u2502 " if place < len(generations) - 1 else "  ", "dim"))
            run = styled(self, (generation.describe_run(), "" if place else "bold"))
            origin = styled(self, (generation.describe_origin(3 * width), "dim"))
            first, *rest = (line for text in (run, origin) for line in text.wrap(self.app.console, width))
            lines += [styled(self, ("\u25cf ", "accent")) + first, *(rail + line for line in rest)]
        self.show_pages("Ancestry", [lines])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "turn" or len(self.pages) > 1

    def action_turn(self, pages: int) -> None:
        count = len(self.pages)
        self._page = (self._page + pages) % count
        self.border_title = self._heading + f" \u2190 {self._page + 1} of {count} \u2192" * (count > 1)
        self.text.update(Text("\n").join(self.pages[self._page]))
