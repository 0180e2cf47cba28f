"""Fits a table's columns to the screen: their widths, their labels, and which of them are in view."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from rich.cells import cell_len, set_cell_size

GAP, TEXT_WIDTH, UNBROKEN_LABEL_WIDTH = 2, 24, 10
NUMBERS = re.compile(r"[-+\d.,e\[\] kMGT:]+")


class Columns:
    """A column only ever widens, so that scrolling does not shift the others back and forth."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self.labels = dict(labels)
        self.in_view: dict[str, int] = {}
        self._widths = dict.fromkeys(labels, 0)
        self._first = 0

    def widen(self, key: str, text: str, limit: int = TEXT_WIDTH) -> None:
        """Only text is held to the limit: the start of a number reads as another number."""
        if (width := cell_len(text)) > self._widths[key]:
            self._widths[key] = max(
                self._widths[key], width if NUMBERS.fullmatch(text) else min(width, limit)
            )

    def choose(self, room: int, pinned: Collection[str], cursor: str) -> None:
        """Those that are not pinned scroll, as far as brings the cursor's into view."""
        for parted in (False, True):
            widths = {
                key: max(self._widths[key], *map(cell_len, self._parted(key) if parted else [label]))
                for key, label in self.labels.items()
            }
            if _span(widths, widths) <= room + GAP:
                self.in_view = widths
                return
        others = [key for key in widths if key not in pinned]
        room -= _span(widths, widths.keys() & pinned) - GAP
        wanted = others.index(cursor) if cursor in others else None
        self._first = max(0, min(self._first, len(others) - 1 if wanted is None else wanted))
        while wanted and self._first < wanted and _span(widths, others[self._first : wanted + 1]) > room:
            self._first += 1
        last = self._first + 1
        while last < len(others) and _span(widths, others[self._first : last + 1]) <= room:
            last += 1
        chosen = others[self._first : last]
        self.in_view = {
            key: width if key in pinned else min(width, max(1, room - GAP))
            for key, width in widths.items()
            if key in pinned or key in chosen
        }

    def header(self, key: str) -> list[str]:
        """One line, or two."""
        return [label] if cell_len(label := self.labels[key]) <= self.in_view[key] else self._parted(key)

    def _parted(self, key: str) -> list[str]:
        label = self.labels[key]
        cuts = [match.end() for match in re.finditer(r"[_./]", label)]
        if not cuts or cell_len(label) <= max(UNBROKEN_LABEL_WIDTH, self._widths[key]):
            return [label]
        place = min(cuts, key=lambda place: abs(2 * place - len(label)))
        return [label[:place], label[place:]]

    def describe_hidden(self) -> list[str]:
        hidden = len(self.labels) - len(self.in_view)
        before, after = min(hidden, self._first), hidden - min(hidden, self._first)
        return [f"\u25c2 {before} more"] * bool(before) + [f"{after} more \u25b8"] * bool(after)


def _span(widths: Mapping[str, int], keys: Collection[str]) -> int:
    return sum(widths[key] + GAP for key in keys)


def cut(text: str, room: int) -> str:
    """A name or a path keeps its end, which is what tells it from its neighbours."""
    if cell_len(text) <= room:
        return text
    end = "" if " " in text or not text.isascii() else text[len(text) - (room - 1) // 2 :]
    return set_cell_size(text, room - 1 - len(end)) + "\u2026" + end
