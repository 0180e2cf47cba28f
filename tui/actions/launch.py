"""Actions that queue runs, or answer a proposal."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from lab.config import recipes
from lab.scheduling import control
from lab.store import inbox
from lab.store.catalog import Catalog, read_run
from lab.store.run import ENDING, Run
from tui.actions.base import Actions
from tui.state.key_queue import HOLDS_KEYS
from tui.text import error_text
from tui.widgets.dialogs import Picker, Prompt
from tui.widgets.review import EDIT, QUEUE, Review

if TYPE_CHECKING:
    from lab.scheduling.drafts import Draft
    from lab.scheduling.submit import Submission
    from tui.widgets.proposal_banner import ProposalBanner

POLL_SECONDS = 0.05
# From this many on, it asks first, and keys do not wait while they are queued.
MANY_RUNS = 10
MAX_LINES = 6
QUEUEING = "queueing"


class Prepared(NamedTuple):
    """Runs that are ready, and what to show before they are queued, if anything."""

    draft: Draft
    submissions: list[Submission]
    title: str
    lines: list[str]
    table: list[list[str]]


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

    def with_proposal(self, proposal: ProposalBanner.Checked | None, then: Callable[[Draft], object]) -> None:
        """Asks first which baseline it is for, where that is unclear."""
        from lab.scheduling.drafts import Draft

        def picked(name: str | None) -> None:
            if name and proposal:
                self.perform(lambda: Draft.of_proposal(Catalog(self.workspace), proposal.text, name), then)

        if proposal and proposal.draft:
            then(proposal.draft)
        elif proposal and proposal.candidates:
            options = [(name, "") for name in proposal.candidates]
            self.cockpit.push_screen(Picker("Which baseline is the proposal for?", options), picked)

    def accept(self, proposal: ProposalBanner.Checked | None) -> None:
        campaign = self.cockpit.snapshot.campaign
        if proposal and campaign and campaign.alive and campaign.plan.proposer == "watch":
            self.cockpit.notify("The campaign takes this proposal when its next run is due")
        else:
            self.with_proposal(proposal, self.start)

    def start(self, draft: Draft, then: Callable[[], object] | None = None) -> None:
        """Queues a draft's runs. One that cannot run opens in the editor instead."""
        from lab.config.resolve import InvalidConfig

        def check() -> Prepared | InvalidConfig:
            try:
                return self._prepare(Catalog(self.workspace), draft)
            except InvalidConfig as invalid:
                return invalid

        def checked(prepared: Prepared | InvalidConfig) -> None:
            if isinstance(prepared, InvalidConfig):
                # Briefly, since it covers the editor's own account of the errors.
                text = f"Not queued: mend {prepared.problems[0].key.removeprefix('--')}"
                self.cockpit.notify(text, severity="error", markup=False, timeout=3)
                self.cockpit.edit(draft)
            else:
                self._ask(prepared, then)

        self.perform(check, checked)

    def continue_from(self, run: Run, source: str) -> None:
        self.clone(run, lambda draft: self.start(draft.continuing(source)))

    def finish(self, run: Run) -> None:
        from lab.scheduling.drafts import Draft
        from lab.scheduling.submit import prepare_resume

        def check() -> Prepared:
            self._wait_if_ending(run)
            catalog = Catalog(self.workspace)
            ended = catalog.find(run.id)
            on = prepare_resume(catalog, ended, {}).on
            return self._prepare(catalog, Draft.to_finish(self.workspace, ended, on))

        self.perform(check, self._ask)

    def _wait_if_ending(self, run: Run) -> None:
        """A run's log says that it has stopped before its record does, which is saved last."""
        while read_run(run.dir).active and (run.stop_request.exists() or (run.dir / ENDING).exists()):
            if self.cockpit.watcher.stopped.wait(POLL_SECONDS):
                return

    def _prepare(self, catalog: Catalog, draft: Draft) -> Prepared:
        from lab.scheduling import preview
        from lab.scheduling.plans import prepare_draft

        plan, submissions = prepare_draft(catalog, draft)
        first, runs = submissions[0], len(submissions)
        lines, table = first.describe(), []
        title = f"Resume {draft.recipe.name}" if lines else f"Queue {runs} runs?"
        if lines and runs == 1:
            lines += preview.describe_settings(catalog, first)
            table = preview.differences(catalog, first)
        elif lines or runs >= MANY_RUNS:
            lines = [
                f"{plan.describe_size()} of {draft.recipe.name}, {plan.describe_time(catalog)}",
                *preview.describe_sweep(plan.sweep, first),
                *islice(dict.fromkeys(line for one in submissions for line in one.describe()), MAX_LINES),
            ]
        return Prepared(draft, submissions, title, lines, table)

    def _ask(self, prepared: Prepared, then: Callable[[], object] | None = None) -> None:
        def answered(answer: str | None) -> None:
            if answer == QUEUE:
                self._submit(prepared, then)
            elif answer == EDIT:
                self.cockpit.edit(prepared.draft)

        if prepared.lines:
            self.cockpit.push_screen(Review(prepared.title, prepared.lines, prepared.table), answered)
        else:
            self._submit(prepared, then)

    def _submit(self, prepared: Prepared, then: Callable[[], object] | None) -> None:
        from lab.scheduling.sweeps import submit_all

        cockpit, draft, total = self.cockpit, prepared.draft, len(prepared.submissions)
        group = prepared.submissions[0].group
        runs = submit_all(self.workspace, prepared.submissions, draft.proposal, draft.notes)

        def queue_the_rest() -> None:
            queued = 1
            try:
                for _ in runs:
                    queued += 1
            except Exception as error:
                text = f"Only {queued} of the {total} runs of {group} were queued: {error_text(error)}"
                cockpit.notify(text, severity="error", markup=False, timeout=30)
            else:
                cockpit.notify(f"Queued {queued} runs as the group {group}", markup=False)
            cockpit.watcher.poll()

        def submitted(first: Run) -> None:
            if then:
                then()
            cockpit.show_run(first.id, alone=total == 1)
            if total >= MANY_RUNS:
                cockpit.notify(f"Queueing {total} runs...", timeout=2)
            if total > 1:
                cockpit.run_worker(
                    queue_the_rest, group=HOLDS_KEYS if total < MANY_RUNS else QUEUEING, thread=True
                )

        self.perform(lambda: next(runs), submitted)

    def reject(self, proposal: str) -> None:
        def discard(reason: str) -> None:
            control.prepare(self.workspace)
            inbox.reject(self.workspace, proposal, reason)

        def answered(reason: str | None) -> None:
            if reason is not None:
                self.perform(lambda: discard(reason))

        hint = "a reason, if any; the next briefing includes it"
        prompt = Prompt("Why reject it?", keys="enter rejects it, esc cancels", placeholder=hint)
        self.cockpit.push_screen(prompt, answered)
