"""What a report says, apart from how it looks. Every string in it is plain text, and never markup."""

from __future__ import annotations

from pathlib import Path

from msgspec import DecodeError, Struct, json

MARKDOWN, HTML, STORED = "report.md", "report.html", ".report.json"
GOOD, CAVEAT, NOTE = "good", "caveat", "note"
"""Tones."""
BASELINE, EARLY, SEARCH, REPEAT = "baseline", "stopped early", "search", "repeat"
FINALIST, CONTROL, FAILED = "finalist", "control", "failed"
"""The kinds of marks and curves."""
SYMBOLS = {
    BASELINE: "\u25c6",
    EARLY: "\u25cb",
    SEARCH: "\u25cf",
    REPEAT: "\u25a0",
    FINALIST: "\u25b2",
    CONTROL: "\u25bc",
    FAILED: "x",
}


class Paragraph(Struct, tag=True):
    text: str
    tone: str = ""


class Heading(Struct, tag=True):
    text: str


class Code(Struct, tag=True):
    text: str
    language: str = "sh"


class Table(Struct, tag=True):
    header: list[str]
    rows: list[list[str]]
    prose: int = 0
    """How many of the last columns hold long text, which wraps."""
    bars: list[float] = []
    """A share from 0 to 1 for each row, to draw beside the number that says the same."""
    kinds: list[str] = []
    """The mark of each row in the chart of trials."""


class Curve(Struct):
    """The mean of some seeds, and their range."""

    label: str
    kind: str
    x: list[float]
    mean: list[float]
    low: list[float]
    high: list[float]


class Curves(Struct, tag=True):
    title: str
    curves: list[Curve]
    time: bool = False
    """The horizontal axis is in seconds, and otherwise in steps."""


class Mark(Struct):
    number: int
    kind: str
    x: float
    y: float | None
    """None for one that has no place on the scale. It goes on a line beneath, which `aside` names."""
    aside: str
    label: str


class Trials(Struct, tag=True):
    title: str
    marks: list[Mark]
    best: list[tuple[float, float]]
    """Each new best, which stands until the next."""
    levels: list[float]
    level_label: str
    time: bool
    """The horizontal axis is in seconds, and otherwise counts trials."""
    log: bool

    @property
    def kinds(self) -> list[str]:
        present = {mark.kind for mark in self.marks}
        return [kind for kind in SYMBOLS if kind in present]

    @property
    def asides(self) -> list[str]:
        return sorted({mark.aside for mark in self.marks if mark.y is None}, reverse=True)

    @property
    def heights(self) -> list[float]:
        return [mark.y for mark in self.marks if mark.y is not None] + self.levels

    @property
    def in_drawing_order(self) -> list[Mark]:
        """The few that matter most come last, and so lie on top."""
        order = [FAILED, EARLY, SEARCH, REPEAT, CONTROL, FINALIST, BASELINE]
        return sorted(self.marks, key=lambda mark: order.index(mark.kind))


Block = Paragraph | Heading | Code | Table | Curves | Trials


class Section(Struct):
    title: str
    blocks: list[Block]


class Document(Struct):
    title: str
    verdict: Paragraph
    lead: list[Block]
    sections: list[Section]


def read_document(folder: Path) -> Document | None:
    """Of a campaign. A release that stored none has left only its Markdown."""
    try:
        return json.decode((folder / STORED).read_bytes(), type=Document)
    except (OSError, DecodeError):
        pass
    try:
        text = (folder / MARKDOWN).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None
    title, _, rest = text.partition("\n\n")
    verdict, _, rest = rest.partition("\n\n")
    return Document(title.lstrip("# "), Paragraph(verdict), [Code(rest.rstrip(), "text")], [])
