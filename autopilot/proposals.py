"""Validates proposals against a campaign's baseline, and saves those that are refused."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from autopilot.campaign import Campaign
from autopilot.ledger import SEARCH, SEED, STEPS, Trial
from engines.util.files import write_text
from lab import formatting
from lab.config.coerce import show
from lab.config.editable import KEY as EDITABLE
from lab.config.resolve import Config
from lab.errors import LabError
from lab.parsing import documents
from lab.scheduling.placement import resolve_on
from lab.scheduling.submit import prepare_submission
from lab.store.catalog import Catalog
from lab.store.workspace import Workspace

SOURCE = "next_config.json"
# Beside its settings, a trial may give its own reason, and name the code that it runs.
WHY_FIELD, CODE_FIELD, BASELINE_CODE = "why", "code", "baseline"
MAX_TRIALS = 32


class Refusal(Exception):
    """A proposal cannot be run. The message lists every problem, for whoever wrote it."""


class Halt(Exception):
    """The campaign cannot go on. The message says why, and what to do."""


def trial_limit(campaign: Campaign) -> int:
    """How many trials one proposal may hold."""
    room = campaign.ledger.room
    return MAX_TRIALS if room is None else min(room, MAX_TRIALS)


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

    def trials_from(self, text: str, notes: str, patch: str | None = None) -> list[Trial]:
        """From an object or a list, all of them or none. They run `patch`, unless they name other code."""
        try:
            items = documents.json_items(text, SOURCE)
        except LabError as error:
            raise Refusal(str(error)) from None
        if len(items) > (limit := trial_limit(self.campaign)):
            raise Refusal(f"it has {len(items)} trials, and there is room for {limit}; keep the likeliest")
        trials: dict[int, Trial] = {}
        problems = []
        for number, item in enumerate(items, 1):
            try:
                trial = self._trial_from(item, notes, patch)
                for earlier, other in trials.items():
                    if (other.changes, other.patch) == (trial.changes, trial.patch):
                        raise Refusal(
                            f"it is the same as trial {earlier}; drop it, or give it its own {SEED}"
                        )
                trials[number] = trial
            except Refusal as refusal:
                label = f"trial {number}: " * (len(items) > 1)
                problems += [label + line for line in str(refusal).splitlines()]
        if problems:
            self._require_sound_baseline()
            raise Refusal("\n".join(problems))
        return list(trials.values())

    def _trial_from(self, text: str, notes: str, patch: str | None) -> Trial:
        try:
            proposal = documents.parse_json(text, SOURCE)
        except LabError as error:
            raise Refusal(str(error)) from None
        for warning in proposal.warnings:
            self.campaign.say(f"warning: {SOURCE}: {warning}")
        changes = dict(proposal.values)
        reason = str(changes.pop(WHY_FIELD, None) or "").strip() or notes.strip()
        if self.baseline.values[EDITABLE] and (code := changes.pop(CODE_FIELD, None)) is not None:
            known = [*dict.fromkeys(trial.patch for trial in self.campaign.ledger.trials if trial.patch)]
            if code not in (BASELINE_CODE, *known):
                options = formatting.listed([BASELINE_CODE, *reversed(known)], 120)
                raise Refusal(
                    f"{CODE_FIELD}: {show(code)} is no earlier patch; leave it out, or use {options}"
                )
            patch = None if code == BASELINE_CODE else code
        return Trial(SEARCH, self.check(changes), reason or "The proposer gave no reason.", patch=patch)

    def _require_sound_baseline(self) -> None:
        """Configs are checked against the project. If that is broken meanwhile, no proposer is to blame."""
        if errors := [found for found in self.resolve({}).problems if found.level == "error"]:
            raise Halt(
                f"the baseline no longer passes its checks ({errors[0].key}: {errors[0].message}); "
                "mend that and continue"
            )

    def save_refused(self, text: str, reasons: str, diff: bytes = b"") -> None:
        campaign = self.campaign
        campaign.refusals += 1
        folder = campaign.dir / "refused"
        folder.mkdir(exist_ok=True)
        write_text(folder / f"{campaign.refusals:03}.json", text)
        write_text(folder / f"{campaign.refusals:03}.txt", reasons + "\n")
        if diff:
            (folder / f"{campaign.refusals:03}.patch").write_bytes(diff)
        campaign.say("proposal refused:\n  " + reasons.replace("\n", "\n  "))
        campaign.save()
