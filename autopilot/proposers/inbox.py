"""The `watch` proposer: waits for anyone to write `proposals/next_config.json`."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from autopilot.briefing import brief
from autopilot.ledger import SEARCH, Trial
from autopilot.proposals import ProposalValidator, Refusal
from engines.util.files import write_text
from lab.errors import LabError
from lab.parsing import documents
from lab.store import inbox
from lab.system.file_events import wakeups

DEBOUNCE_SECONDS = 2.0
DELIVERY = """\
A campaign is waiting for you. Write your reasons to `{folder}/notes.txt`, then your proposal to
`{folder}/next_config.json`. Do not start training: the lab does that. If the proposal is refused,
`refusal.md` appears beside it. `briefing.md` comes back when the next proposal is due."""


class Watch:
    def __init__(self, validator: ProposalValidator, interrupted: Callable[[], bool]) -> None:
        self.validator = validator
        self.interrupted = interrupted
        self.workspace = validator.workspace
        self.folder = validator.workspace.inbox.parent

    @property
    def _taken(self) -> Path:
        """Where a taken proposal is moved. Its number shows, after a crash, whether it was recorded."""
        campaign = self.validator.campaign
        return campaign.dir / f"proposal-{len(campaign.ledger.trials) + 1:03}-{campaign.refusals}.json"

    def propose(self) -> Trial | None:
        self._keep_late_notes()
        delivery = DELIVERY.format(folder=self.folder)
        write_text(
            self.folder / "briefing.md",
            brief(self.workspace, self.validator.baseline, self.validator.campaign, delivery),
        )
        while self._taken.exists() or self._take():
            taken, notes = self._taken, self.folder / "notes.txt"
            try:
                text = documents.read_text(taken)
                trial = self.validator.trial_from(text, documents.read_text(notes) if notes.is_file() else "")
            except (Refusal, LabError) as refusal:
                self.validator.save_refused("", str(refusal))
                taken.replace(
                    self.validator.campaign.dir / "refused" / f"{self.validator.campaign.refusals:03}.json"
                )
                write_text(
                    self.folder / "refusal.md", f"The proposal was refused. Write another.\n\n{refusal}\n"
                )
            else:
                return trial
        (self.folder / "briefing.md").unlink(missing_ok=True)
        return None

    def _take(self) -> bool:
        """Waits for a proposal that parses, or has stopped changing. False if interrupted."""
        seen, seen_at = "", time.monotonic()
        for _ in wakeups([self.folder], threading.Event(), 0.25):
            if self.interrupted():
                break
            try:
                text = inbox.staged_text(self.workspace)
            except LabError as error:
                text = str(error)
            if text != seen:
                seen, seen_at = text, time.monotonic()
            if text and (self._parses(text) or time.monotonic() - seen_at > DEBOUNCE_SECONDS):
                with self.workspace.lock("inbox"):
                    if self.workspace.inbox.exists():
                        self.workspace.inbox.replace(self._taken)
                        return True
        return False

    def _parses(self, text: str) -> bool:
        try:
            inbox.parse(self.workspace, text)
        except LabError:
            return False
        return True

    def _keep_late_notes(self) -> None:
        """Notes without a proposal were written late for the previous one, so they go to its run."""
        notes, last = self.folder / "notes.txt", self.validator.campaign.ledger.trials[-1]
        if (
            notes.is_file()
            and last.role == SEARCH
            and not (self.workspace.inbox.exists() or self._taken.exists())
        ):
            with suppress(OSError):
                notes.replace(self.workspace.runs / (last.run_id or "?") / "notes.txt")

    def commit(self) -> None:
        self.validator.campaign.save()
        for name in ("briefing.md", "refusal.md", "notes.txt"):
            (self.folder / name).unlink(missing_ok=True)
