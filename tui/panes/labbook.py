"""The Labbook pane: entries, `notes.md`, and the selected run's `notes.txt`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from lab import formatting
from lab.parsing.text import decode
from lab.store import labbook
from lab.store.labbook import Entry
from lab.store.run import Run
from tui.panes.base import Pane, RunRequested
from tui.state.view_state import ViewState
from tui.text import fitted, styled
from tui.widgets.virtual_list import VirtualList

VIEWS = ("entry", "notes.md", "notes.txt")
WORD = re.compile(r"[\w-]+")
MAX_NOTE_BYTES = 40_000


class Entries(VirtualList[Entry]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose", "go to its run")]

    def describe(self, entry: Entry, line: int, width: int) -> Text:
        trouble = any(word in entry.action for word in ("failed", "lost", "halted"))
        role = "bad" if trouble else "warn" if entry.action == "note" else "accent"
        when = entry.time[5:16].replace("T", " ")
        # The entry's own time already gives the date.
        rest = " | ".join(filter(None, entry.fields[1:3])).replace(entry.time[:11], "")
        return fitted(
            styled(self, (f"{when} ", "dim"), (entry.action[:60], role), f"  {rest[:width]}"), width
        )


class LabbookPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("v", "next_view", "entry / notes"),
        Binding("/", "app.search", "search"),
        Binding("M", "app.note(False)", "note"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.rows, self.detail = Entries(id="entries"), Static()
        self.scroller = VerticalScroll(self.detail, classes="boxed", id="detail")
        self.entries: list[Entry] = []
        self.filter = ""
        self.view = VIEWS[0]
        self._view_state: ViewState | None = None
        self._stamp: object = None
        self._detail: Text | None = None

    def compose(self) -> ComposeResult:
        yield from (self.rows, self.scroller)

    def enter(self) -> None:
        self.rows.focus()

    def show_state(self, view_state: ViewState) -> None:
        self._view_state = view_state
        if view_state.snapshot.labbook != self._stamp:
            self._stamp, self.entries = (
                view_state.snapshot.labbook,
                labbook.read(view_state.snapshot.catalog.workspace),
            )
            self.search(self.filter)
        self.show_detail()

    def search(self, text: str) -> None:
        # It follows the newest entry unless the cursor was moved off it.
        following = text != self.filter or self.rows.cursor >= len(self.rows.items) - 1
        self.filter, words = text, text.lower().split()
        found = [entry for entry in self.entries if all(word in _searchable(entry) for word in words)]
        self.rows.show_items(found, len(found) - 1 if following else None)
        self.rows.border_title = styled(self, f"{len(found)} entries" + (f" /{text}" if text else ""))
        self.show_detail()

    def find_run(self, run: Run) -> bool:
        self.search("")
        places = [
            place
            for place, entry in enumerate(self.entries)
            if run.id in entry.line() and (named := self._run_of(entry)) and named.id == run.id
        ]
        if places:
            self.rows.move_to(places[-1])
        return bool(places)

    def _run_of(self, entry: Entry) -> Run | None:
        catalog = self._view_state and self._view_state.snapshot.catalog
        words = WORD.findall(" ".join([*entry.fields, entry.details]))
        return next(filter(None, map(catalog.get, words)), None) if catalog else None

    @on(VirtualList.Chosen)
    def open_run(self) -> None:
        if self.rows.current and (run := self._run_of(self.rows.current)):
            self.post_message(RunRequested(run.id))
        else:
            self.notify("This entry names no run of this workspace")

    def action_next_view(self) -> None:
        self.view = VIEWS[(VIEWS.index(self.view) + 1) % len(VIEWS)]
        self.show_detail()

    @on(VirtualList.Moved)
    def show_detail(self) -> None:
        if self._view_state is None:
            return
        entry, title = self.rows.current, self.view
        run = (self._run_of(entry) if entry else None) or (
            self._view_state.run if title == "notes.txt" else None
        )
        notes = _read(run.dir / "notes.txt") if run else ""
        if self.view == "notes.md":
            text = styled(
                self, _read(self._view_state.snapshot.catalog.workspace.notes) or ("no notes yet", "dim")
            )
        elif self.view == "notes.txt":
            title += f" of {formatting.short_id(run.id)}" if run else ""
            text = styled(self, notes or ("no notes", "dim"))
        else:
            text = (
                self._entry_text(entry, notes)
                if entry
                else styled(self, ("no entries; m adds a note", "dim"))
            )
        if text != self._detail:
            self._detail, self.scroller.border_title = text, styled(self, title)
            self.detail.update(text)
            self.scroller.scroll_home(animate=False)

    def _entry_text(self, entry: Entry, notes: str) -> Text:
        lines = [styled(self, (entry.action, "bold"), (f"  {entry.time}", "dim"))]
        for label, words in (("", entry.observation), ("outcome ", entry.outcome), ("next ", entry.next)):
            lines += [styled(self, (label, "accent"), words.removeprefix("next: "))] if words else []
        for label, words in (("", entry.details), ("notes.txt\n", notes)):
            lines += [styled(self, "\n", (label, "accent"), words[:MAX_NOTE_BYTES])] if words else []
        return Text("\n").join(lines)


def _searchable(entry: Entry) -> str:
    return " ".join([entry.time, *entry.fields, entry.details]).lower()


def _read(path: Path) -> str:
    try:
        return decode(path.read_bytes())[-MAX_NOTE_BYTES:].strip()
    except OSError:
        return ""
