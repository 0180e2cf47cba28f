"""The `watch` proposer: waits for anyone to write `proposals/next_config.json`."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from autopilot.briefing import SUGGESTIONS, Guidance, brief
from autopilot.campaign import read_campaigns
from autopilot.ledger import SEARCH, Trial
from autopilot.proposals import SOURCE, ProposalValidator, Refusal
from autopilot.proposers.search import suggestions
from engines.util.files import to_json, write_text
from lab.config import proposals
from lab.config.recipes import Recipe
from lab.errors import LabError
from lab.parsing import documents
from lab.store import inbox
from lab.system.file_events import wakeups

DEBOUNCE_SECONDS = 2.0
DELIVERY = """\
A campaign is waiting for you. Write your reasons to `{folder}/notes.txt`, then your proposal to
`{folder}/next_config.json`. Do not start training: the lab does that. If the proposal is refused,
`refusal.md` appears beside it. `briefing.md` comes back when the next proposal is due."""


def briefing_of(validator: ProposalValidator) -> str:
    workspace, guidance = validator.workspace, Guidance(suggestions(validator, SUGGESTIONS))
    delivery = DELIVERY.format(folder=workspace.inbox.parent)
    return brief(workspace, validator.baseline, validator.campaign, delivery, "", guidance)


class Watch:
    def __init__(self, validator: ProposalValidator, interrupted: Callable[[], bool]) -> None:
        self.validator = validator
        self.interrupted = interrupted
        self.workspace = validator.workspace
        self.folder = validator.workspace.inbox.parent
        self._explained = ""

    @property
    def _taken(self) -> Path:
        """Where a taken proposal is moved. Its number shows, after a crash, whether it was recorded."""
        campaign = self.validator.campaign
        return campaign.dir / f"proposal-{len(campaign.ledger.trials) + 1:03}-{campaign.refusals}.json"

    def propose(self) -> list[Trial]:
        self._keep_late_notes()
        baseline, campaign = self.validator.baseline, self.validator.campaign
        proposals.record_briefing(self.workspace, baseline.recipe, campaign.id)
        briefing = briefing_of(self.validator)
        write_text(self.folder / "briefing.md", briefing)
        if not (self._taken.exists() or self.workspace.inbox.exists()):
            campaign.post_event(self.workspace)
        while self._taken.exists() or self._take(briefing):
            taken, notes = self._taken, self.folder / "notes.txt"
            try:
                text = documents.read_text(taken)
                trials = self.validator.trials_from(
                    text, documents.read_text(notes) if notes.is_file() else ""
                )
            except (Refusal, LabError) as refusal:
                self.validator.save_refused("", str(refusal))
                taken.replace(
                    self.validator.campaign.dir / "refused" / f"{self.validator.campaign.refusals:03}.json"
                )
                write_text(
                    self.folder / "refusal.md", f"The proposal was refused. Write another.\n\n{refusal}\n"
                )
            else:
                return trials
        (self.folder / "briefing.md").unlink(missing_ok=True)
        return []

    def _take(self, briefing: str) -> bool:
        """Waits for a proposal of its own that parses, or has stopped changing. False if interrupted."""
        seen, seen_at = "", time.monotonic()
        for _ in wakeups([self.folder], threading.Event(), 0.25):
            if self.interrupted():
                break
            if not (self.folder / "briefing.md").exists():  # another campaign had its turn
                write_text(self.folder / "briefing.md", briefing)
            with self.workspace.lock("inbox"):
                try:
                    text = inbox.staged_text(self.workspace)
                except LabError as error:
                    text = str(error)
                if text != seen:
                    seen, seen_at = text, time.monotonic()
                settled = time.monotonic() - seen_at > DEBOUNCE_SECONDS
                if text and (all(map(self._is_ours, items)) if (items := self._items(text)) else settled):
                    with suppress(FileNotFoundError):
                        self.workspace.inbox.replace(self._taken)
                        inbox.close_briefings(self.workspace, text)
                        return True
        return False

    def _is_ours(self, text: str) -> bool:
        """One that may be another baseline's stays in the inbox, and its writer is told why."""
        recipe, proposal = self.validator.baseline.recipe, inbox.parse(self.workspace, text)
        if proposals.is_for(recipe, proposal):
            if not (rivals := proposals.rivals(self.workspace, recipe, text)):
                return True
            labels = sorted(proposals.labelled([recipe, *rivals]))
            names = " or ".join(f'"{proposals.BASELINE_FIELD}": {to_json(label)}' for label in labels)
            self._explain(f"It is unclear which baseline it is for. Add {names}.")
        elif not any(proposals.is_for(other, proposal) for other in self._other_watchers()):
            self._explain(
                "No campaign waits for the baseline that it names. `lab run CONFIG --next` takes it."
            )
        return False

    def _explain(self, reason: str) -> None:
        text, refusal = f"The proposal was left in the inbox.\n\n{reason}\n", self.folder / "refusal.md"
        if reason != self._explained or not refusal.exists():
            self._explained = reason
            write_text(refusal, text)
            self.validator.campaign.say(f"a proposal was left in the inbox. {reason}")

    def _other_watchers(self) -> list[Recipe]:
        """The baselines of the other campaigns that take proposals from the inbox."""
        return [
            Recipe.saved_in(other.dir)
            for other in read_campaigns(self.workspace)
            if other.plan.proposer == "watch" and other.id != self.validator.campaign.id and other.alive
        ]

    def _items(self, text: str) -> list[str]:
        """Its trials. None unless all of them parse."""
        try:
            items = documents.json_items(text, SOURCE)
            for item in items:
                inbox.parse(self.workspace, item)
        except LabError:
            return []
        return items

    def _keep_late_notes(self) -> None:
        """Notes without a proposal were written late for the previous one, so they go to its run."""
        notes, last = self.folder / "notes.txt", self.validator.campaign.ledger.trials[-1]
        if (
            notes.is_file()
            and last.role == SEARCH
            and not self._other_watchers()
            and not (self.workspace.inbox.exists() or self._taken.exists())
        ):
            with suppress(OSError):
                notes.replace(self.workspace.runs / (last.run_id or "?") / "notes.txt")

    def commit(self) -> None:
        self.validator.campaign.save()
        for name in ("briefing.md", "refusal.md", "notes.txt"):
            (self.folder / name).unlink(missing_ok=True)
