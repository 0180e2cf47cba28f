"""What the sections of a report draw on: the verdict, the runs that still exist, and how to word them."""

from __future__ import annotations

import os
import shlex
from functools import cached_property
from pathlib import Path

from autopilot.ledger import CONTROL, Arm, Trial
from autopilot.proposals import ProposalValidator
from lab import formatting
from lab.store import secrets
from lab.store.catalog import Catalog
from lab.store.run import Run
from lab.store.workspace import LOCAL

MAX_TEXT = 600


class Evidence:
    def __init__(self, validator: ProposalValidator) -> None:
        self.validator, self.campaign = validator, validator.campaign
        self.ledger, self.baseline = self.campaign.ledger, validator.baseline.values
        self.catalog, self.verdict = Catalog(validator.workspace), self.campaign.verdict
        self.metric = self.campaign.metric or "score"
        self.config_file = self.campaign.dir / "champion.json"
        self.patch_file = self.campaign.dir / "champion.patch"

    @cached_property
    def arms(self) -> dict[str, Arm]:
        """By name: the setting that was tested or else leads, unless that is the baseline; the baseline."""
        verdict = self.verdict
        if verdict.finalist:
            # A test may be cut short before the baseline's first turn.
            control = verdict.baseline if verdict.baseline.trials else Arm([Trial(CONTROL, {}, "")])
            return {"champion" if verdict.improved else "finalist": verdict.finalist, "baseline": control}
        if verdict.champion.changes or verdict.champion.patch:
            return {"leader": verdict.champion, "baseline": verdict.baseline}
        return {"baseline": verdict.baseline}

    @cached_property
    def ranked(self) -> list[Arm]:
        return self.ledger.ranked_arms()

    def run(self, run_id: str | None) -> Run | None:
        """None if it was removed, or its record is damaged."""
        run = self.catalog.get(run_id or "")
        return run if run and run.task else None

    def runs_of(self, arm: Arm) -> list[Run]:
        """Those that have a score and are still there."""
        return [run for trial in arm.trials if trial.score is not None and (run := self.run(trial.run_id))]

    @cached_property
    def secrets(self) -> set[bytes]:
        folder = Path(self.campaign.folder or self.campaign.dir)
        known = secrets.known_to(os.environ, folder, self.baseline)
        for trial in self.ledger.trials:
            known |= {os.fsencode(str(trial.changes[name])) for name in secrets.in_config(trial.changes)}
        return {value for value in known if len(value) >= secrets.SHORTEST_SECRET}

    def masked(self, text: str) -> str:
        return secrets.masked(formatting.plain(text), self.secrets)

    def quoted(self, text: str, limit: int = MAX_TEXT) -> str:
        """Someone's words on one line. Masking comes first, since half a secret would not be recognised."""
        line = formatting.one_line(self.masked(text[: 20 * limit]))
        return line if len(line) <= limit else f"{line[:limit].rsplit(' ', 1)[0]} ..."

    def command(self, *words: str | Path) -> str:
        """A `lab` command for the folder that the campaign was started in."""
        named = [] if self.workspace_is_found else ["-w", self.validator.workspace.root]
        return shlex.join(map(str, ["lab", *words, *named]))

    def training_command(self, verb: str, *flags: str) -> str:
        """One that trains the champion's config, where the campaign trained."""
        on = self.campaign.plan.on
        return self.command(verb, self.config_file, *flags, *([] if on == LOCAL else ["--on", on]))

    @cached_property
    def workspace_is_found(self) -> bool:
        root, folder = self.validator.workspace.root, Path(self.campaign.folder)
        return folder.is_absolute() and root in (folder, folder / "workspace")
