"""Actions that choose which runs are shown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from lab import formatting
from lab.store.run import Run
from tui.actions.base import Actions
from tui.widgets.dialogs import Picker
from tui.widgets.filter_prompt import FilterPrompt

ALL_TASKS = "all tasks"


class Browse(Actions):
    def with_rows(self, then: Callable[[], object]) -> None:
        """Once the runs' settings are read. Keys wait meanwhile, as they are meant for what opens then."""
        if self.cockpit.snapshot.rows is None:
            self.perform(lambda: None, lambda _: then())
        else:
            self.cockpit.call_later(then)

    def ask_filter(self) -> None:
        def ask() -> None:
            run = self.cockpit.lines.run
            prompt = FilterPrompt(self.cockpit.browser.view.filter, lambda text: self._try_filter(text, run))
            self.cockpit.push_screen(prompt, self.keep_filter)

        self.with_rows(ask)

    def _try_filter(self, text: str, selected: Run | None = None) -> str:
        """The cursor returns to `selected`, which half a filter may have hidden."""
        cockpit = self.cockpit
        error = cockpit.browser.try_filter(text)
        cockpit.show_runs()
        if selected and cockpit.lines.current and cockpit.lines.current.leader.id != selected.id:
            cockpit.lines.select(selected.id, unfolding=False)
        return error

    def keep_filter(self, text: str | None) -> None:
        self._try_filter(text or "")
        self.cockpit.browser.remember()

    def pick_task(self) -> None:
        browser = self.cockpit.browser

        def picked(task: str | None) -> None:
            if task:
                browser.view.task = None if task == ALL_TASKS else task
                browser.refilter()
                browser.remember()
                self.cockpit.show_runs()

        catalog = browser.snapshot.catalog
        counts = Counter(catalog.task_of(entry) for entry in reversed(catalog.entries) if entry.task)
        options = [(task, formatting.counted(count, "run")) for task, count in counts.items()]
        options.insert(0 if browser.view.task else len(options), (ALL_TASKS, ""))
        self.cockpit.push_screen(Picker("Task", options, "shows its runs"), picked)
