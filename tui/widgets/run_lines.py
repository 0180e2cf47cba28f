"""What the list and the table of runs share: a cursor that stays on its run, marks and unfolding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType

from lab import formatting
from lab.query.lines import GROUP, RUN, Line, unfolded
from lab.store.run import EVALUATED, FAILED, FINISHED, LOST, QUEUED, RUNNING, STOPPED, TRAIN, Run, score_mark
from tui.keys import Hint
from tui.state.browser import Browser
from tui.text import styled
from tui.widgets.virtual_list import VirtualList

STATE_ROLES = {
    RUNNING: "accent",
    QUEUED: "dim",
    FINISHED: "good",
    STOPPED: "warn",
    FAILED: "bad",
    LOST: "bad",
}
SCORE_MARKS = {"avg ": "avg: training average", "own ": "own: self-reported"}
LONGEST_ID = len("2026-01-31T120000Z-999")


class RunLines(VirtualList[Line]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("space", "mark", show=False)]

    def __init__(self, browser: Browser, id: str) -> None:
        super().__init__(id=id)
        self.browser = browser
        self.folded: list[Line] = []
        self.id_width = 0
        self._arranged: object = None
        self._titles: tuple[str, str] | None = None

    def arrangement(self) -> object:
        """All that `list_lines` depends on."""
        raise NotImplementedError

    def list_lines(self) -> list[Line]:
        raise NotImplementedError

    @property
    def run(self) -> Run | None:
        return self.browser.snapshot.catalog.run_of(self.current.leader) if self.current else None

    def update(self) -> None:
        if (arranged := self.arrangement()) != self._arranged:
            self._arranged, self.folded = arranged, self.list_lines()
            lengths = {len(entry.id) for entry in self.browser.shown}
            self.id_width = max((n for n in lengths if n <= LONGEST_ID), default=0) - len("2026-")
            self._show_lines()
        self.show_titles()

    def _show_lines(self) -> None:
        before, lines = self.current, unfolded(self.folded, self.browser.unfolded)
        place = None
        if before:
            same = (n for n, line in enumerate(lines) if line.key == before.key)
            unmoved = self.cursor < len(lines) and lines[self.cursor].key == before.key
            place = self.cursor if unmoved else next(same, _place_of(lines, before.leader.id))
        if len(lines) == len(self.items) and place == self.cursor:
            self.replace_items(lines)
        else:
            self.show_items(lines, place)

    def select(self, run_id: str, unfolding: bool = True) -> None:
        """Goes to the run's own line or, without `unfolding`, to whichever holds it."""
        place = _place_of(self.items, run_id)
        if unfolding and place is not None and self.items[place].kind != RUN:
            self.browser.unfolded.add(self.items[place].key)
            self._show_lines()
            place = _place_of(self.items, run_id)
        if place is not None:
            self.move_to(place)

    def action_unfold(self, opened: bool | None = None) -> None:
        """On one of a line's runs, folding goes back to that line."""
        place = self.cursor
        while opened is False and self.items and self.items[place].nested:
            place -= 1
        if self.items and (line := self.items[place]).kind != RUN:
            opened = line.key not in self.browser.unfolded if opened is None else opened
            (self.browser.unfolded.add if opened else self.browser.unfolded.discard)(line.key)
            self.cursor = place
            self._show_lines()
            self.refresh()
            self.move_to(place)

    def action_choose(self) -> None:
        if self.current and self.current.kind != RUN:
            self.action_unfold()
        else:
            super().action_choose()

    def action_mark(self) -> None:
        if line := self.current:
            run_ids = [entry.id for entry in line.entries]
            self.browser.mark(run_ids, not all(run_id in self.browser.marks for run_id in run_ids))
            self.refresh()
            self.action_move(1)

    def marker(self, line: Line) -> tuple[str, str]:
        """`+` if it is marked, a dot if some of its runs are, or else `*` for a task's best score."""
        marks, best = self.browser.marks, self.browser.snapshot.best
        if marked := sum(entry.id in marks for entry in line.entries) if marks else 0:
            return "+" if marked == len(line.entries) else "\u00b7", "accent bold"
        return "*" if any(entry.id in best for entry in line.entries) else " ", "warn bold"

    def title_of(self, line: Line) -> str:
        first = line.entries[0]
        if line.kind == RUN:
            return formatting.short_id(first.id).ljust(self.id_width)
        arrow = "\u25be" if line.key in self.browser.unfolded else "\u25b8"
        return (
            f"{arrow} {formatting.short_id(first.group if line.kind == GROUP and first.group else first.id)}"
        )

    def heading(self) -> str:
        return f"Runs {self.browser.describe()}"

    def remark(self) -> str:
        """What the mark before the selected run's score means."""
        run = self.run
        source = run.eval["source"] if run and run.eval and run.score is not None else EVALUATED
        return SCORE_MARKS.get(score_mark(source), "")

    def show_titles(self) -> None:
        """Setting a title repaints the widget, even when it has not changed."""
        remarks = ", ".join(filter(None, [self.browser.describe_marks(), self.remark()]))
        if (titles := (self.heading(), remarks)) != self._titles:
            self._titles = titles
            self.border_title, self.border_subtitle = (
                styled(self, title) if title else "" for title in titles
            )

    def own_hints(self) -> list[Hint]:
        raise NotImplementedError

    def hints(self) -> list[Hint]:
        """For the footer: the keys that apply to the marks or the selected line, the likeliest first."""
        line, run, browser = self.current, self.run, self.browser
        hints = [Hint("escape", "clear filter")] * bool(browser.view.filter)
        if line is None or run is None:
            return [*hints, Hint("n", "new")]
        targets = browser.marked or line.entries
        if browser.marked:
            hints += [Hint("u", "unmark"), Hint("#", "tag"), Hint("D", "remove")]
        if line.kind != RUN:
            hints.append(Hint("enter", "fold" if line.key in browser.unfolded else "unfold"))
        if any(entry.active for entry in (*line.entries, *targets)):
            hints.append(Hint("x", "stop"))
        if run.state == QUEUED:
            hints.append(Hint("p", "unpause" if browser.snapshot.queue.paused else "pause"))
        elif run.kind == TRAIN and run.last_checkpoint and run.state in (STOPPED, FAILED, LOST):
            hints.append(Hint("r", "resume"))
        hints += self.own_hints()
        hints += [Hint("space", "mark"), Hint("A", "mark all"), Hint("#", "tag"), Hint("R", "rename")]
        hints += [Hint("m", "note"), Hint("T", "task")]
        return list(dict.fromkeys(hints))


def _place_of(lines: Sequence[Line], run_id: str) -> int | None:
    """The run's own line, or else the one that holds it."""
    holding = [n for n, line in enumerate(lines) for entry in line.entries if entry.id == run_id]
    return holding[-1] if holding else None
