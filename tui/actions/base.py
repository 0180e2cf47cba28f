"""Does work in a thread. A failure is shown, never raised."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from tui.state.key_queue import HOLDS_KEYS
from tui.text import error_text
from tui.widgets.dialogs import Confirm

if TYPE_CHECKING:
    from tui.app import Cockpit

T = TypeVar("T")


class Actions:
    def __init__(self, cockpit: Cockpit) -> None:
        self.cockpit = cockpit
        self.workspace = cockpit.workspace

    def perform(
        self, work: Callable[[], T], then: Callable[[T], object] | None = None, holds_keys: bool = True
    ) -> None:
        """Keys typed meanwhile wait, and so act on what it leaves: a dialog, the editor, or a new run."""
        cockpit = self.cockpit

        def guarded() -> None:
            try:
                result = work()
            except Exception as error:
                cockpit.call_later(failed, error)
            else:
                cockpit.watcher.poll()
                if then:
                    cockpit.call_later(then, result)

        def failed(error: Exception) -> None:
            cockpit.key_queue.clear()  # they were meant for what did not open
            cockpit.notify(error_text(error), severity="error", markup=False, timeout=10)

        def notify_if_slow() -> None:
            if worker.is_running:
                cockpit.notify("Checking...", timeout=2)

        worker = cockpit.run_worker(guarded, group=HOLDS_KEYS if holds_keys else "default", thread=True)
        if then:
            cockpit.set_timer(1, notify_if_slow)

    def confirm(self, title: str, lines: list[str], verb: str, then: Callable[[], object]) -> None:
        def answered(confirmed: bool | None) -> None:
            if confirmed:
                then()

        self.cockpit.push_screen(Confirm(title, lines, verb), answered)
