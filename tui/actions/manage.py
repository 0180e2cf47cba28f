"""Actions on the runs that exist, and on their queue."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lab import formatting
from lab.scheduling import control
from lab.store import labbook, queue
from lab.store.run import QUEUED, TRAIN, Run
from tui.actions.base import Actions
from tui.widgets.dialogs import Prompt

if TYPE_CHECKING:
    pass


class Manage(Actions):
    def stop(self, run: Run) -> None:
        if not run.active:
            self.cockpit.notify(f"Run {formatting.short_id(run.id)} is already {run.state}", markup=False)
            return
        force = run.stop_request.exists()
        verb, effect = "stops it", "It saves a checkpoint first, and r resumes it."
        if run.state == QUEUED:
            verb, effect = (
                "cancels it",
                "It waits for its next attempt." if run.started_at else "It has not started.",
            )
        elif force:
            verb, effect = "kills it", "It was already asked to stop. Killing it saves no checkpoint."
        elif run.kind != TRAIN:
            effect = "It ends with what it has so far."
        self.confirm(
            f"Stop {run.id}?",
            [effect],
            verb,
            lambda: self.perform(lambda: control.stop(self.workspace, run, force=force)),
        )

    def reorder(self, run: Run, offset: int) -> None:
        def move() -> None:
            listed = queue.active_runs(self.workspace, queue.read(self.workspace))
            waiting = [other.id for other in listed if other.state == QUEUED]
            queue.move(self.workspace, run, waiting.index(run.id) + 1 + offset if run.id in waiting else 1)

        self.perform(move)

    def toggle_pause(self) -> None:
        self.perform(lambda: control.set_paused(self.workspace, not queue.read(self.workspace).paused))

    def add_note(self) -> None:
        def write(text: str) -> None:
            control.prepare(self.workspace)
            labbook.add_note(self.workspace, text)

        def typed(text: str | None) -> None:
            if text and text.strip():
                self.perform(
                    lambda: write(text), lambda _: self.cockpit.notify("Noted in the labbook", timeout=2)
                )

        self.cockpit.push_screen(Prompt("Note"), typed)
