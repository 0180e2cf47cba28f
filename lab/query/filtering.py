"""The filter of a view: a condition, or else words to find in what is shown of a run."""

from __future__ import annotations

from collections.abc import Sequence

from lab.query import where
from lab.query.keys import Keys
from lab.query.rows import Rows
from lab.query.table import Table, default_columns
from lab.query.views import Layout
from lab.store.run_index import Entry, Stamp


class Filter:
    """Keeps each run's text, since a filter is applied again with every letter typed."""

    def __init__(self) -> None:
        self._texts: tuple[list[tuple[str, str]], dict[str, tuple[Stamp, str]]] = [], {}

    def apply(self, text: str, rows: Rows, entries: Sequence[Entry], layout: Layout) -> list[Entry]:
        if where.is_condition(text):
            test = where.parse(text, Keys(rows.values()))
            return [entry for entry in entries if test(rows[entry.id])]
        found = list(zip(entries, self.texts(rows, entries, layout), strict=True))
        for word in text.lower().split():
            found = [pair for pair in found if word in pair[1]]
        return [entry for entry, _ in found]

    def texts(self, rows: Rows, entries: Sequence[Entry], layout: Layout) -> list[str]:
        """Any thread may call it, to have them ready."""
        keys, table = Keys(rows.values()), Table(rows)
        columns = [(key, keys.label(key)) for key in sorted(layout.columns(default_columns(rows, entries)))]
        if self._texts[0] != columns:
            self._texts = columns, {}
        known, texts = self._texts[1], []
        for entry in entries:
            if (pair := known.get(entry.id)) is None or pair[0] != entry.stamp:
                pair = known[entry.id] = entry.stamp, table.searchable(entry, columns)
            texts.append(pair[1])
        return texts
