"""The filter of a view: a condition, or else words to find in what is shown of a run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from lab.query import where
from lab.query.keys import Keys
from lab.query.rows import Row, Rows
from lab.query.table import default_columns, shown
from lab.query.views import Layout
from lab.store.run_index import Entry, Stamp

EDGE = "\n"


class Filter:
    """Keeps each run's text, since a filter is applied again with every letter typed."""

    def __init__(self) -> None:
        self._defaults: tuple[Rows | None, Sequence[Entry], list[str]] = None, (), []
        self._texts: tuple[list[str], dict[str, tuple[Stamp, str]]] = [], {}

    def apply(self, text: str, rows: Rows, entries: Sequence[Entry], layout: Layout) -> list[Entry]:
        if where.is_condition(text):
            test = where.parse(text, rows)
            return [entry for entry in entries if test(rows[entry.id])]
        texts, found = self.texts(rows, entries, layout), list(entries)
        for word in self._phrases(text.lower(), Keys(rows.values())):
            found = [entry for entry in found if word in texts[entry.id][1]]
        return found

    def _phrases(self, text: str, keys: Keys) -> list[str]:
        """A column's label and a number mean that cell, and a change is looked for whole."""
        labels, phrases = {keys.label(key).lower() for key in self._texts[0]}, list[str]()
        for word in [" ".join(text.split())] if "\u2192" in text else text.split():
            if phrases and phrases[-1] in labels and word.lstrip("-")[:1].isdigit():
                word = f"{EDGE}{phrases.pop()} {word}{EDGE}"
            phrases.append(word)
        return phrases

    def texts(self, rows: Rows, entries: Sequence[Entry], layout: Layout) -> dict[str, tuple[Stamp, str]]:
        """What the list and the table show of each run. Any thread may call it, to have them ready."""
        if (defaults := self._defaults)[0] is not rows or defaults[1] != entries:
            defaults = self._defaults = rows, entries, default_columns(rows, entries)
        columns = sorted(key for key in layout.columns(defaults[2]) if key != "score")
        known = self._texts[1] if self._texts[0] == columns else {}
        stale = [rows[one.id] for one in entries if one.id not in known or known[one.id][0] != one.stamp]
        keys = Keys(rows.values())
        cells = [_cells(stale, key, keys.label(key)) for key in columns]
        for row, *own in zip(stale, *cells, strict=True):
            known[row.id] = row.entry.stamp, EDGE.join([row.facts.text, *own, ""])
        self._texts = columns, known
        return known


def _cells(rows: list[Row], key: str, label: str) -> list[str]:
    """With the label, so that `lr 0.01` finds what it says. Most values recur."""

    def cell(value: Any) -> str:
        return "" if value is None else f"{label} {shown(key, value)}".lower()

    cached, values = lru_cache(maxsize=None, typed=True)(cell), (row.get(key) for row in rows)
    return [cell(value) if type(value) is list else cached(value) for value in values]
