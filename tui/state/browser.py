"""Which runs are in view, marked and unfolded. The list and the table both draw from it."""

from __future__ import annotations

from collections.abc import Iterable

from lab.errors import LabError
from lab.query import views
from lab.query.filtering import Filter
from lab.query.lines import whole_groups
from lab.store.run_index import Entry
from tui.state.workspace_watcher import Snapshot

# With more runs than this, the progress of a live one does not filter and sort them all again.
MAX_LIVE_RUNS = 2000


class Browser:
    def __init__(self, snapshot: Snapshot, view: views.View) -> None:
        self.snapshot, self.view = snapshot, view
        self.unfolded: set[str] = set()
        self.shown: list[Entry] = []
        self.marked: list[Entry] = []
        """Those of the marked runs that are shown. Only they are compared or acted on."""
        self.marks: dict[str, None] = {}
        self._marked_groups: set[str] = set()
        """Those that were marked whole. A run that joins one is marked too."""
        self.error = ""
        """Why the filter cannot be applied. No run is shown then, lest all be taken for its matches."""
        self.revision = 0
        """Counts changes to `shown`."""
        self._filter = Filter()
        self._by_id: tuple[object, dict[str, Entry]] = None, {}
        self.refilter()

    def update(self, snapshot: Snapshot) -> None:
        before, self.snapshot = self.snapshot, snapshot
        small = len(snapshot.catalog.entries) <= MAX_LIVE_RUNS
        if snapshot.revision != before.revision or (small and snapshot.catalog is not before.catalog):
            self.refilter()

    def _of_task(self) -> list[Entry]:
        catalog, task = self.snapshot.catalog, self.view.task
        return [one for one in catalog.entries if catalog.task_of(one) == task] if task else catalog.entries

    def refilter(self) -> None:
        shown, rows, self.error = self._of_task(), self.snapshot.rows, ""
        if not shown:  # the task that was remembered may be gone
            self.view.task, shown = None, self.snapshot.catalog.entries
        if self.view.filter.strip():
            try:
                shown = self._filter.apply(self.view.filter, rows, shown, self.view.layout) if rows else []
            except LabError as error:
                shown, self.error = [], str(error)
        self.shown, self.revision = shown, self.revision + 1
        if groups := self._marked_groups:
            self.marks |= dict.fromkeys(
                one.id for one in self.snapshot.catalog.entries if one.group in groups
            )
        self._find_marked()

    def try_filter(self, text: str) -> str:
        """Returns the mistake in a filter, and then leaves the last one in force."""
        if text == self.view.filter:
            return self.error
        kept = self.view.filter, self.shown, self.error
        self.view.filter = text
        self.refilter()
        if error := self.error:
            self.view.filter, self.shown, self.error = kept
            self._find_marked()
        return error

    def prepare_filter(self) -> None:
        """For a thread, so that the first letter of a filter need not wait for every run's text."""
        if rows := self.snapshot.rows:
            self._filter.texts(rows, self._of_task(), self.view.layout)

    def reveal(self, run_id: str) -> None:
        """Lifts the filter, and then the choice of task, as far as they hide the run."""
        for setting, lifted in (("filter", ""), ("task", None)):
            if not any(entry.id == run_id for entry in self.shown):
                setattr(self.view, setting, lifted)
                self.refilter()

    def mark(self, run_ids: Iterable[str], marked: bool = True) -> None:
        for run_id in list(run_ids):
            if marked:
                self.marks[run_id] = None
            else:
                self.marks.pop(run_id, None)
        self._marked_groups = whole_groups(self.snapshot.catalog.entries, self.marks) if self.marks else set()
        self._find_marked()

    def _find_marked(self) -> None:
        if self.marks and self._by_id[0] is not self.shown:
            self._by_id = self.shown, {entry.id: entry for entry in self.shown}
        shown = self._by_id[1]
        self.marked = [shown[run_id] for run_id in self.marks if run_id in shown]

    def describe(self) -> str:
        """For a title: how many runs are shown, and what hides the others."""
        total, shown = len(self.snapshot.catalog.entries), len(self.shown)
        parts = [
            f"{shown} of {total}" if shown < total else f"{shown}",
            self.view.filter and f"/{self.view.filter}",
        ]
        return ", ".join(filter(None, [*parts, self.view.task]))

    def describe_marks(self) -> str:
        marked = len(self.marked)
        hidden = (
            sum(run_id in self.snapshot.catalog for run_id in self.marks) - marked
            if len(self.marks) > marked
            else 0
        )
        return ", ".join([f"{marked} marked"] * bool(marked) + [f"{hidden} marks hidden"] * bool(hidden))

    def remember(self) -> None:
        views.save(self.snapshot.catalog.workspace, self.view)
