"""A report as Markdown, which also reads well as it is. Text is escaped only where it could be markup."""

from __future__ import annotations

import re

from autopilot.report import text_charts
from autopilot.report.document import Block, Code, Curves, Document, Heading, Paragraph, Table, Trials
from autopilot.report.faults import guarded

WIDTH, HEIGHT = 88, 18
MARKUP = re.compile(
    r"[\\`*~|$]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # inside a word it emphasises nothing
    r"|<(?=\S)|&(?=#?\w+;)"
    r"|(?<=\])[(:]"  # a link or image, or the definition of one
    r"|:(?=//)|(?<=www)\."  # an address, which some readers make a link
    r"|#(?=#*$)",
    re.IGNORECASE,
)
LINE_START = re.compile(r"^(\d+(?=[.)])|(?=[-+>#=<]))")


def render(document: Document) -> str:
    parts = [f"# {escaped(document.title)}", *map(_block, [document.verdict, *document.lead])]
    for section in document.sections:
        parts += [f"## {escaped(section.title)}", *map(_block, section.blocks)]
    return "\n\n".join(parts) + "\n"


def escaped(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _block(block: Block) -> str:
    if isinstance(block, Paragraph):
        return LINE_START.sub(r"\1\\", escaped(block.text))
    if isinstance(block, Heading):
        return f"### {escaped(block.text)}"
    if isinstance(block, Code):
        return _fenced(block.text, block.language)
    if isinstance(block, Table):
        return _table(block)
    return guarded(lambda: _chart(block), lambda fault: escaped(f"This chart could not be drawn: {fault}"))


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def _table(table: Table) -> str:
    rows = [[escaped(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    # One long reason would otherwise stretch every line.
    widths[len(widths) - table.prose :] = [3] * table.prose
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _chart(chart: Curves | Trials) -> str:
    if isinstance(chart, Curves):
        lines = text_charts.draw_curves(chart, WIDTH, HEIGHT - 1, coloured=False)
    else:
        lines = text_charts.draw_trials(chart, WIDTH, HEIGHT).lines
    drawn = ("".join(text for text, _ in line).rstrip() for line in lines)
    return _fenced("\n".join([chart.title, *drawn]), "text")
