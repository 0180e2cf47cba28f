"""A campaign's report as lines of a given width. It touches no widget, so a thread may lay it out."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import accumulate

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console
from rich.text import Text

from autopilot.report import text_charts
from autopilot.report.document import (
    CAVEAT,
    GOOD,
    NOTE,
    SYMBOLS,
    Block,
    Code,
    Curves,
    Document,
    Heading,
    Paragraph,
    Table,
    Trials,
)
from autopilot.report.faults import guarded
from autopilot.report.text_charts import Line
from lab.formatting import plain
from tui.widgets.trial_plot import PENS

TONES = {GOOD: "good", CAVEAT: "warn", NOTE: "dim"}
DIFF_LINES = {"+": "good", "-": "bad", "@": "dim"}
GAP, MIN_PROSE, CHART_HEIGHT, MAX_WIDTH = 2, 36, 14, 120


@dataclass
class ReportLines:
    """Each piece of a line has a role of `tui.text.style`."""

    width: int
    coloured: bool
    lines: list[Line] = field(default_factory=list)
    sections: dict[int, str] = field(default_factory=dict)
    """Their titles, by their first lines."""
    _console: Console = field(default_factory=Console)

    def add_document(self, document: Document) -> None:
        self._add_text(document.verdict.text, f"{TONES.get(document.verdict.tone, '')} bold".strip())
        self._add_blocks(document.lead)
        for section in document.sections:
            self.lines.append([])
            self.sections[len(self.lines)] = section.title
            rule = " " + "\u2500" * (self.width - len(section.title) - 1)
            self.lines.append([(section.title, "accent bold"), (rule, "faint")])
            self._add_blocks(section.blocks)

    def _add_blocks(self, blocks: list[Block]) -> None:
        for before, block in zip([None, *blocks], blocks, strict=False):
            if not (
                isinstance(before, Heading) or (isinstance(block, Code) and isinstance(before, Paragraph))
            ):
                self.lines.append([])
            if isinstance(block, Paragraph):
                self._add_text(block.text, TONES.get(block.tone, ""))
            elif isinstance(block, Heading):
                self._add_text(block.text, "bold")
            elif isinstance(block, Code):
                self._add_code(block)
            elif isinstance(block, Table):
                self._add_table(block)
            else:
                self._add_chart(block)

    def _wrapped(self, text: str, width: int) -> list[str]:
        if cell_len(text := plain(text)) <= width and "\n" not in text:
            return [text]
        return [line.plain.rstrip() for line in Text(text).wrap(self._console, max(2, width))]

    def _add_text(self, text: str, role: str, indent: int = 0) -> None:
        wrapped = self._wrapped(text, min(self.width, MAX_WIDTH) - indent)
        self.lines += [[(" " * indent + line, role)] for line in wrapped]

    def _add_code(self, code: Code) -> None:
        """A line that goes on is indented further."""
        for line in plain(code.text).expandtabs(4).split("\n"):
            role = {"diff": DIFF_LINES.get(line[:1], ""), "text": ""}.get(code.language, "accent")
            pieces = chop_cells(line, max(2, self.width - 2 * GAP)) or [""]
            self.lines += [
                [(" " * GAP * (1 + bool(place)) + piece, role)] for place, piece in enumerate(pieces)
            ]

    def _add_chart(self, chart: Curves | Trials) -> None:
        def draw() -> list[Line]:
            if isinstance(chart, Curves):
                return text_charts.draw_curves(chart, self.width, CHART_HEIGHT, self.coloured)
            return text_charts.draw_trials(chart, self.width, CHART_HEIGHT + 2).lines

        self._add_text(chart.title, "bold")
        drawn = guarded(draw, lambda fault: [[(f"This chart could not be drawn: {fault}", text_charts.AXIS)]])
        self.lines += [[(text, PENS[pen]) for text, pen in line] for line in drawn]

    def _add_table(self, table: Table) -> None:
        """Long texts go beside the other columns if there is room, and otherwise beneath them."""
        short, marked = len(table.header) - table.prose, 2 * bool(table.kinds)
        rows = [table.header, *table.rows]
        widths = [max(cell_len(row[column]) for row in rows) + GAP for column in range(short)]
        room = self.width - marked - sum(widths)
        if room < -GAP and not table.prose and short > 2:
            self._add_in_parts(table, widths)
            return
        for place, row in enumerate(rows):
            role, kind = "" if place else "dim", table.kinds[place - 1] if place and marked else ""
            lead = [(f"{SYMBOLS[kind]} ", PENS[kind]) if kind else (" " * marked, "")]
            texts = [(text, "dim" if column else role) for column, text in enumerate(row[short:])]
            texts = texts if place else [(", and ".join(row[short:]), role)] * bool(table.prose)
            cells = "".join(map(set_cell_size, row[:short], widths))
            if room >= MIN_PROSE and texts:
                first, *rest = ((line, own) for text, own in texts for line in self._wrapped(text, room))
                self.lines += [
                    [*lead, (cells, role), first],
                    *([(" " * (self.width - room), ""), one] for one in rest),
                ]
                continue
            # Columns that do not fit wrap like words: a number cut short would read as another.
            joined = cells.rstrip() if room >= -GAP else (" " * GAP).join(filter(None, row[:short]))
            head, *tail = self._wrapped(joined, self.width - marked - GAP * (room < -GAP))
            self.lines += [[*lead, (head, role)], *([(" " * (marked + GAP) + line, role)] for line in tail)]
            for text, own in texts if place else ():
                self._add_text(text, own, marked + GAP)

    def _add_in_parts(self, table: Table, widths: list[int]) -> None:
        """The columns that fit, and beneath them the rest, each time after the first."""
        fitting = max(2, sum(total <= self.width + GAP for total in accumulate(widths)))
        rows = [table.header, *table.rows]
        first, rest = [row[:fitting] for row in rows], [[row[0], *row[fitting:]] for row in rows]
        self._add_table(Table(first[0], first[1:]))
        self.lines.append([])
        self._add_table(Table(rest[0], rest[1:]))
