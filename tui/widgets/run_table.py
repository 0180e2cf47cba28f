"""The table of runs. Its columns scroll sideways, between the run and its score."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from rich.cells import cell_len
from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType

from lab import formatting
from lab.query.keys import Keys
from lab.query.lines import GROUP, RUN, Line
from lab.query.rows import FIELDS, Rows
from lab.query.table import GROUPS, RESULTS, RUNS, SEEDS, Table, default_columns, is_measure
from lab.query.views import Layout
from lab.store.run import score_mark
from tui.keys import Hint
from tui.state.browser import Browser
from tui.text import style
from tui.widgets.dialogs import Picker
from tui.widgets.run_lines import STATE_ROLES, RunLines
from tui.widgets.table_columns import GAP, TEXT_WIDTH, Columns, cut

FOLDS = {RUNS: "fold seeds", SEEDS: "fold groups", GROUPS: "each run"}
"""With what `f` does next."""
TITLE, NAME, SCORE = "run_id", "name", "score"
BAR_WIDTH, WIDE, NARROW_TEXT_WIDTH, WHOLE = 10, 110, 18, 44
MAX_CACHED_LINES = 400
Cell = tuple[str, str]
"""Its text and its role."""


class RunTable(RunLines):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "column(-1)", show=False),
        Binding("right", "column(1)", show=False),
        Binding("s", "sort", show=False),
        Binding("f", "fold", show=False),
        Binding("plus,equals_sign", "add_column", show=False),
        Binding("minus", "hide_column", show=False),
        Binding("0", "reset", show=False),
    ]

    def __init__(self, browser: Browser) -> None:
        super().__init__(browser, "table")
        self.keys: list[str] = []
        self.column = (self.layout_.sort or SCORE).removeprefix("-")
        """The one under the cursor."""
        self.columns = Columns({})
        self._labels: dict[str, str] = {}
        self._rows: Rows | None = None
        self._surveyed: object = None
        self._defaults: list[str] = []
        self._ranges: dict[str, tuple[float, float]] = {}
        self._mark = ""
        """The mark that all the scores have, which then stands once, in their header."""
        self._cells: dict[tuple[str, bool], dict[str, Cell]] = {}
        self._segments: dict[tuple[str, bool], tuple[object, object, list[Segment]]] = {}
        self._fitted: object = None

    @property
    def layout_(self) -> Layout:
        return self.browser.view.layout

    @property
    def _wide(self) -> bool:
        return self.app.size.width >= WIDE

    def arrangement(self) -> object:
        layout = self.layout_
        return (
            self.browser.revision,
            self._wide,
            layout.sort,
            layout.fold,
            tuple(layout.added),
            tuple(layout.hidden),
        )

    def update(self) -> None:
        if self.browser.snapshot.rows is not self._rows:
            self._rows, self._cells = self.browser.snapshot.rows, {}
            self.refresh()
        super().update()
        self._fit()

    def list_lines(self) -> list[Line]:
        rows, layout = self._rows, self.layout_
        if rows is None:
            return []
        if (survey := (self.browser.revision, layout.fold, self._wide)) != self._surveyed:
            self._surveyed = survey
            self._survey(rows)
        # A column that is sorted by must show, even if the filter has left it without variety.
        sorted_by = [layout.sort.removeprefix("-")] if layout.sort else []
        keys = list(dict.fromkeys([TITLE, *layout.columns(self._defaults), *sorted_by]))
        if keys != self.keys:
            names = Keys(rows.values())
            self.keys, self._labels = keys, {key: formatting.one_line(names.label(key)) for key in keys}
            self.columns = Columns(self._labels)
        self.columns.labels = {key: self._label(key) for key in keys}
        self.column = self.column if self.column in keys else SCORE if SCORE in keys else TITLE
        self._cells = {}
        self.refresh()
        return Table(rows).lines(self.browser.shown[::-1], layout.sort, layout.fold)

    def _survey(self, rows: Rows) -> None:
        """What depends on the runs that are shown, and not on their order."""
        shown, fold = self.browser.shown, self.layout_.fold
        named = [NAME] * any(entry.name or (entry.group and fold == SEEDS) for entry in shown)
        tagged = ["tags"] * any(entry.tags for entry in shown)
        self._defaults = [*named, *default_columns(rows, shown, fold), *tagged]
        if not self._wide:  # the little room goes to the settings
            self._defaults.sort(key=lambda key: key in (NAME, "task", "tags"))
        ranks: dict[str, list[float]] = {}
        for entry in shown:
            if entry.rank:
                ranks.setdefault(entry.task, []).append(entry.rank[0])
        self._ranges = {task: (min(found), max(found)) for task, found in ranks.items()}
        marks = set(map(score_mark, {rows[entry.id].facts.source for entry in shown if entry.rank}))
        self._mark = marks.pop() if len(marks) == 1 else ""

    def _label(self, key: str) -> str:
        label, sort = {TITLE: "run", SCORE: self._mark + SCORE}.get(key, self._labels[key]), self.layout_.sort
        # The best score comes first, as the highest would.
        arrows = (
            {key: " \u25b4", f"-{key}": " \u25be"} if key != SCORE else {key: " \u25be", f"-{key}": " \u25b4"}
        )
        return label + arrows.get(sort or "", "")

    # Cells.

    def _cells_of(self, line: Line) -> dict[str, Cell]:
        if (cells := self._cells.get((line.key, line.nested))) is None:
            if not self._cells or len(self._cells) > MAX_CACHED_LINES:
                self._cells, self._segments = {}, {}
            table = Table(self._rows) if self._rows else None
            cells = {key: self._cell(table, line, key) for key in self.keys} if table else {}
            self._cells[line.key, line.nested] = cells
        return cells

    def _cell(self, table: Table, line: Line, key: str) -> Cell:
        if key == TITLE:
            # Ids stand under each other, whether or not an arrow goes before them.
            lead = "\u2502 " if line.nested else "  " * (line.kind == RUN and self.layout_.fold != RUNS)
            size = "" if line.kind == RUN else f" {table.describe_size(line)}"
            return lead + self.title_of(line).rstrip() + size, "" if line.kind == RUN else "bold"
        if key == NAME and line.kind != RUN:
            return "" if line.kind == GROUP else table.common_value(line, "group") or "", "dim"
        text = table.cell(line, key)
        if key == SCORE and text:
            return text.replace(self._mark, "", 1), "bold"
        if key == SCORE:
            leader = table.rows[line.leader.id].entry
            return ("no score", "dim") if leader.scored else (leader.state, STATE_ROLES[leader.state])
        return text, "dim" if text.endswith(" values") else "accent" if key == "tags" else ""

    @property
    def _bar_width(self) -> int:
        return (BAR_WIDTH + 1) * (self._wide and SCORE in self.keys)

    def _bar(self, line: Line) -> str:
        """From the worst score of its task that is shown, to the best."""
        first = line.best or line.entries[0]
        low, high = self._ranges.get(first.task, (0, 0))
        if not self._rows or high <= low or (score := Table(self._rows).value(line, SCORE)) is None:
            return ""
        share = min(1, max(0, (self._rows[first.id].sign * score - low) / (high - low)))
        full, half = divmod(round(2 * BAR_WIDTH * share), 2)
        return "\u2501" * full + "\u2578" * half

    def _fit(self) -> None:
        width, height = self.size
        if not width or not self.keys:
            return
        limit = TEXT_WIDTH if self._wide else NARROW_TEXT_WIDTH
        for line in self.items[self.scroll_offset.y : self.scroll_offset.y + height]:
            for key, (text, _) in self._cells_of(line).items():
                self.columns.widen(
                    key, text, WHOLE if key == SCORE or (key == TITLE and line.kind != RUN) else limit
                )
        # Beside the cursor, the marks and the scroll bar.
        room = width - 3 - self._bar_width
        self.columns.choose(room, (TITLE, *(RESULTS if self._wide else [SCORE])), self.column)
        headers = [self.columns.header(key) for key in self.columns.in_view]
        if (fitted := (list(self.columns.in_view.items()), headers)) != self._fitted:
            self._fitted, self._segments, lines = fitted, {}, max(map(len, headers))
            if lines != self.header_lines:
                self.header_lines = lines
                self.show_items(self.items)
            self.refresh()
        self.show_titles()

    def _row(self, lead: Cell, cells: dict[str, Cell], bar: str = "") -> list[Segment]:
        """Blanks join the segment before them, since few segments are what keeps a page quick to paint."""
        parts, blanks, bar_width = [list(lead)], 0, self._bar_width

        def add(text: str, role: str) -> None:
            if "reverse" in parts[-1][1]:
                parts.append(["", ""])
            parts[-1][0] += " " * blanks
            if role != parts[-1][1]:
                parts.append(["", role])
            parts[-1][0] += text

        for key, room in self.columns.in_view.items():
            text, role = cells.get(key, ("", ""))
            spare = room - cell_len(text := cut(text, room))
            blanks, after = (blanks + spare, 0) if is_measure(key) else (blanks, spare)
            if text:
                add(text, role)
                blanks = 0
            if key == SCORE and bar_width:
                add(f" {bar}", "accent")
                blanks, after = 0, BAR_WIDTH - len(bar)
            blanks += after + GAP
        return [Segment(text, style(self, role) if role else None) for text, role in parts if text]

    def describe(self, item: Line, line: int, width: int) -> list[Segment]:
        cells, marker = self._cells_of(item), self.marker(item)
        known = self._segments.get((item.key, item.nested))
        if known is None or known[0] is not cells or known[1] != (marker, self.app.theme):
            segments = self._row(marker, cells, self._bar(item) if self._bar_width else "")
            known = self._segments[item.key, item.nested] = cells, (marker, self.app.theme), segments
        return known[2]

    def describe_header(self, line: int, width: int) -> list[Segment]:
        cells = {}
        for key in self.columns.in_view:
            text = ["", *self.columns.header(key)][line - self.header_lines]
            cells[key] = text, "accent bold reverse" if key == self.column else "dim bold"
        return self._row((" ", ""), cells)

    def heading(self) -> str:
        folded = {SEEDS: f", in {formatting.counted(len(self.folded), 'config')}", GROUPS: ", by group"}
        return super().heading() + folded.get(self.layout_.fold, "")

    def remark(self) -> str:
        method = "mean [95% interval] over seeds" if self.layout_.fold == SEEDS else super().remark()
        return ", ".join(filter(None, [method, *self.columns.describe_hidden()]))

    def own_hints(self) -> list[Hint]:
        hints = [Hint("s", "sort"), Hint("/", "filter"), Hint("f", FOLDS.get(self.layout_.fold, "fold"))]
        hints += [Hint("+", "column"), Hint("space", "mark"), Hint("-", "hide")]
        return hints + [Hint("0", "reset")] * (self.layout_ != Layout()) + [Hint("e", "edit")]

    # Keys.

    def move_to(self, index: int) -> None:
        super().move_to(index)
        self._fit()

    def on_resize(self) -> None:
        self.update()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._fit()

    def action_unfold(self, opened: bool | None = None) -> None:
        self._cells = {}
        super().action_unfold(opened)

    def action_column(self, offset: int) -> None:
        if self.keys:
            self.column = self.keys[max(0, min(self.keys.index(self.column) + offset, len(self.keys) - 1))]
            self._fit()
            self.refresh()

    def _changed(self, to_top: bool = False, columns: bool = False) -> None:
        self._arranged = None
        self.browser.remember()
        if columns and self.browser.view.filter:
            self.browser.refilter()  # its words may be in a column that came or went
        elif columns:
            self.run_worker(self.browser.prepare_filter, thread=True, exit_on_error=False)
        self.update()
        self.move_to(0 if to_top else self.cursor)

    def action_sort(self) -> None:
        """Ascending or best first, then the reverse, then newest first again."""
        layout, key = self.layout_, self.column
        layout.sort = {key: f"-{key}", f"-{key}": None}.get(layout.sort or "", key)
        self._changed(to_top=True)

    def action_fold(self) -> None:
        names, layout = list(FOLDS), self.layout_
        layout.fold = names[(names.index(layout.fold) + 1) % len(names)] if layout.fold in names else RUNS
        self.keys = []  # so that the columns are measured anew
        self._changed()

    def action_add_column(self) -> None:
        def picked(key: str | None) -> None:
            if key:
                layout, self.column = self.layout_, key
                layout.hidden = [other for other in layout.hidden if other != key]
                layout.added = [*layout.added, key]
                self._changed(columns=True)

        if rows := self._rows:
            keys = Keys(rows[entry.id] for entry in self.browser.shown)
            kinds: dict[str, Iterable[str]] = {
                "metric": keys.metrics,
                "setting": keys.settings,
                "field": FIELDS,
            }
            options = [(key, kind) for kind, names in kinds.items() for key in names if key not in self.keys]
            self.app.push_screen(Picker("Add a column", options, "adds it"), picked)

    def action_hide_column(self) -> None:
        layout, key = self.layout_, self.column
        if key != TITLE and key in self.keys:
            self.action_column(1 if key != self.keys[-1] else -1)
            layout.hidden, layout.added = [*layout.hidden, key], [one for one in layout.added if one != key]
            layout.sort = None if layout.sort in (key, f"-{key}") else layout.sort
            self._changed(columns=True)

    def action_reset(self) -> None:
        self.browser.view.layouts[self.browser.view.task or ""] = Layout()
        self.column, self.keys = SCORE, []
        self._changed(to_top=True, columns=True)

    def on_click(self, event: events.Click) -> None:
        offset, edge = event.get_content_offset(self), 2
        if offset is None or offset.y >= self.header_lines:
            return
        for key, room in self.columns.in_view.items():
            if offset.x < (edge := edge + room + GAP + self._bar_width * (key == SCORE)):
                self.column = key
                self.action_sort()
                return
