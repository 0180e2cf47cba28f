"""Actions that queue runs, or answer a proposal."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from lab.config import recipes
from lab.scheduling import control
from lab.store import inbox
from lab.store.catalog import Catalog, read_run
from lab.store.run import ENDING, Run
from tui.actions.base import Actions
from tui.widgets.dialogs import Picker

if TYPE_CHECKING:
    from lab.scheduling.drafts import Draft
    from lab.scheduling.submit import Submission

POLL_SECONDS = 0.05


class Launch(Actions):
    def pick_baseline(self, title: str, verb: str, then: Callable[[Draft], object]) -> None:
        def picked(name: str | None) -> None:
            from lab.scheduling.drafts import Draft

            if name:
                self.perform(lambda: Draft.of_baseline(self.workspace, name), then)

        offered = recipes.offered(self.cockpit.snapshot.catalog)
        self.cockpit.push_screen(
            Picker(title, offered, verb, other="an environment, a config's path or -- COMMAND"), picked
        )

    def clone(self, run: Run, then: Callable[[Draft], object]) -> None:
        from lab.scheduling.drafts import Draft

        self.perform(lambda: Draft.cloning(self.workspace, run), then)

    def pick_proposal_baseline(
        self, text: str, candidates: list[str], then: Callable[[Draft], object]
    ) -> None:
        from lab.scheduling.drafts import Draft

        def picked(name: str | None) -> None:
            if name:
                self.perform(lambda: Draft.of_proposal(Catalog(self.workspace), text, name), then)

        options = [(name, "") for name in candidates]
        self.cockpit.push_screen(Picker("Which baseline is the proposal for?", options), picked)

    def start(self, draft: Draft, then: Callable[[], object] | None = None) -> None:
        """Queues a draft. One that cannot run opens in the editor instead."""
        from lab.scheduling.submit import prepare_submission

        def check() -> Submission | None:
            config = draft.check()
            return (
                prepare_submission(Catalog(self.workspace), config, parent=draft.parent)
                if config.ok
                else None
            )

        def checked(submission: Submission | None) -> None:
            if submission is None:
                self.cockpit.notify("Not queued: the config has errors", severity="error")
                self.cockpit.edit(draft)
            else:
                self._submit(submission, draft.proposal, then)

        self.perform(check, checked)

    def continue_from(self, run: Run, source: str) -> None:
        self.clone(run, lambda draft: self.start(draft.continuing(source)))

    def finish(self, run: Run) -> None:
        from lab.scheduling.submit import prepare_resume

        def submission() -> Submission:
            self._wait_if_ending(run)
            catalog = Catalog(self.workspace)
            return prepare_resume(catalog, catalog.find(run.id), {})

        self.perform(submission, self._submit)

    def _wait_if_ending(self, run: Run) -> None:
        """A run's log says that it has stopped before its record does, which is saved last."""
        while read_run(run.dir).active and (run.stop_request.exists() or (run.dir / ENDING).exists()):
            if self.cockpit.watcher.stopped.wait(POLL_SECONDS):
                return

    def _submit(
        self, submission: Submission, proposal: str | None = None, then: Callable[[], object] | None = None
    ) -> None:
        from lab.scheduling.submit import submit

        def enqueue() -> Run:
            control.prepare(self.workspace)
            with inbox.taking(self.workspace, proposal):
                return submit(self.workspace, submission)

        def submitted(run: Run) -> None:
            if then:
                then()
            self.cockpit.show_run(run.id)

        if description := submission.describe():
            self.confirm(
                f"Resume {submission.config.recipe.name}",
                description,
                "queues",
                lambda: self.perform(enqueue, submitted),
            )
        else:
            self.perform(enqueue, submitted)

    def reject(self, proposal: str) -> None:
        def discard() -> None:
            control.prepare(self.workspace)
            inbox.reject(self.workspace, proposal, "rejected in the cockpit")

        self.perform(discard)
