"""Validates proposals against a campaign's baseline, and saves those that are refused."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from autopilot.campaign import Campaign
from autopilot.ledger import SEARCH, STEPS, Trial
from engines.util.files import write_text
from lab.config.resolve import Config
from lab.errors import LabError
from lab.parsing import documents
from lab.scheduling.placement import resolve_on
from lab.scheduling.submit import prepare_submission
from lab.store.catalog import Catalog
from lab.store.workspace import Workspace


class Refusal(Exception):
    """A proposal cannot be run. The message lists every problem, for whoever wrote it."""


class Halt(Exception):
    """The campaign cannot go on. The message says why, and what to do."""


@dataclass(frozen=True)
class ProposalValidator:
    workspace: Workspace
    campaign: Campaign
    baseline: Config

    def resolve(self, changes: Mapping[str, Any]) -> Config:
        recipe, keys = self.baseline.recipe, self.baseline.keys
        # The campaign's own `--set` values are part of its baseline, so a proposal may change tunable ones.
        sets = {
            name: value
            for name, value in recipe.sets.items()
            if name not in changes or not keys[name].tunable
        }
        return resolve_on(
            self.workspace, replace(recipe.overridden(changes), sets=sets), self.campaign.plan.on
        )

    def check(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The values that differ from the baseline once the proposal is resolved. Raises Refusal."""
        config, limit = self.resolve(changes), self.campaign.plan.max_steps
        problems = [f"{found.key}: {found.message}" for found in config.problems if found.level == "error"]
        if limit and config.checked and (config.values[STEPS] or math.inf) > limit:
            problems.append(
                f"{STEPS}: {config.values[STEPS]} is over this campaign's limit; use {limit} or less"
            )
        if not problems and config.task != self.baseline.task:
            problems.append(
                "it changes the task, so its score could not be compared; leave the evaluation alone"
            )
        if problems:
            raise Refusal("\n".join(problems))
        try:
            prepare_submission(Catalog(self.workspace), config, on=self.campaign.plan.on)
        except LabError as error:
            raise Refusal(f"autopilot.resume_from: {error}") from None
        return {name: new for name, (_, new) in config.changes_from(self.baseline.values).items()}

    def trial_from(self, text: str, notes: str) -> Trial:
        try:
            proposal = documents.parse_json(text, "next_config.json")
        except LabError as error:
            raise Refusal(str(error)) from None
        for warning in proposal.warnings:
            self.campaign.say(f"warning: next_config.json: {warning}")
        return Trial(SEARCH, self.check(proposal.values), notes.strip() or "The proposer gave no reason.")

    def save_refused(self, text: str, reasons: str) -> None:
        campaign = self.campaign
        campaign.refusals += 1
        folder = campaign.dir / "refused"
        folder.mkdir(exist_ok=True)
        write_text(folder / f"{campaign.refusals:03}.json", text)
        write_text(folder / f"{campaign.refusals:03}.txt", reasons + "\n")
        campaign.say("proposal refused:\n  " + reasons.replace("\n", "\n  "))
        campaign.save()
