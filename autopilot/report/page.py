"""A report as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import re
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from autopilot.report import svg
from autopilot.report.document import CAVEAT, Block, Code, Curves, Document, Heading, Paragraph, Table, Trials
from autopilot.report.faults import guarded
from autopilot.report.svg import add

STYLE = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
POLICY = "default-src 'none'; style-src 'unsafe-inline'"
LONG_TABLE = 16
DIFF_LINES = {"+": "added", "-": "removed", "@": "note"}


def render(document: Document) -> str:
    page = Element("html", lang="en")
    head = add(page, "head")
    add(head, "meta", charset="utf-8")
    add(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "meta", http_equiv="Content-Security-Policy", content=POLICY)
    add(head, "title", document.title)
    add(head, "style", STYLE)
    main = add(add(page, "body"), "main")
    header = add(main, "header")
    add(header, "h1", document.title)
    add(header, "p", document.verdict.text, f"verdict {document.verdict.tone}".strip())
    _add_blocks(header, document.lead)
    contents = add(header, "nav")
    for section in document.sections:
        anchor = section.title.lower().replace(" ", "-")
        add(contents, "a", section.title, href=f"#{anchor}")
        part = add(main, "section", id=anchor)
        add(part, "h2", section.title)
        _add_blocks(part, section.blocks)
    return f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _add_blocks(parent: Element, blocks: list[Block]) -> None:
    for block in blocks:
        if isinstance(block, Paragraph):
            add(parent, "p", block.text, block.tone)
        elif isinstance(block, Heading):
            add(parent, "h3", block.text)
        elif isinstance(block, Code):
            _add_code(parent, block)
        elif isinstance(block, Table):
            _add_table(parent, block)
        else:
            parent.extend(guarded(lambda: _figure(block), _no_figure))  # noqa: B023
        parent[-1].tail = "\n"


def _add_code(parent: Element, code: Code) -> None:
    lines = add(parent, "pre", css=code.language)
    for line in code.text.split("\n"):
        add(lines, "code", f"{line}\n", DIFF_LINES.get(line[:1], "") if code.language == "diff" else "")


def _add_table(parent: Element, table: Table) -> None:
    short = len(table.header) - table.prose
    box = add(parent, "div", css="table long" if len(table.rows) > LONG_TABLE else "table")
    element = add(box, "table", css="stacked" if table.prose else "")
    header, body = add(add(element, "thead"), "tr"), add(element, "tbody")
    # Long texts share one cell, where each has room for whole lines.
    for name in table.header[:short]:
        add(header, "th", name)
    if table.prose:
        add(header, "th", ", and ".join(table.header[short:]), "prose")
    for place, cells in enumerate(table.rows):
        row = add(body, "tr")
        row.tail = "\n"
        columns = [add(row, "td", text) for text in cells[:short]]
        if table.prose:
            prose = add(row, "td", css="prose")
            listed = add(prose, "div")
            for item in re.split("(?<=,) ", cells[short]):  # so that a setting stays beside its value
                add(listed, "span", item).tail = " "
            for text in cells[short + 1 :]:
                add(prose, "div", text)
        if table.kinds:
            row.set("id", f"trial-{place + 1}")
            columns[1].text, svg.icon(columns[1], table.kinds[place]).tail = "", cells[1]
        if table.bars and "share" in table.header:
            cell = columns[table.header.index("share")]
            bar = add(cell, "span", css="bar")
            add(bar, "span", style=f"width:{min(1, table.bars[place]):.0%}")
            cell.text, bar.tail = "", cell.text


def _figure(chart: Curves | Trials) -> Element:
    """In an element of its own, so that a fault leaves no half of it on the page."""
    holder = Element("div")
    if isinstance(chart, Curves):
        svg.curves_figure(holder, chart)
    else:
        svg.trials_figure(holder, chart)
    return holder


def _no_figure(fault: str) -> Element:
    holder = Element("div")
    add(holder, "p", f"This chart could not be drawn: {fault}", CAVEAT)
    return holder
