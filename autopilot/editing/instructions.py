"""The part of a briefing that says how to edit code, and what earlier patches scored."""

from __future__ import annotations

from autopilot.editing.copies import CODE, CONTEXT, Copies
from autopilot.editing.patches import patch_file
from autopilot.history import clipped
from autopilot.ledger import Arm
from autopilot.proposals import BASELINE_CODE, CODE_FIELD
from lab import formatting
from lab.parsing.text import decode
from lab.store.catalog import read_run

BEST_PATCHES, LATEST_PATCHES, DIFF_CHARACTERS = 3, 4, 2500
RULES = f"""\
Besides settings, you may change these files, and no other: {{files}}. Edit them in place.
They now hold {{start}}.{{context}}

- Your edits are for training alone. The policy is scored by the baseline's version of every file, so a larger
  reward gains nothing by itself, and observations and actions must keep their shape and their meaning.
- For a change of code alone, leave `next_config.json` out, or write `{{{{}}}}`.
- Every trial of your proposal runs the files as you leave them, unless it has
  `"{CODE_FIELD}": "{BASELINE_CODE}"`, or the name of an earlier patch there. Settings are always changes
  to the baseline, never to the leader."""


def describe(copies: Copies) -> str:
    """Empty where nothing is editable."""
    if not copies.baseline:
        return ""
    start = f"patch {copies.patch}, which the leader runs" if copies.patch else "the baseline's code"
    rules = RULES.format(
        files=", ".join(f"`{CODE}/{name}`" for name in copies.baseline),
        start=start,
        context=f" `{CONTEXT}/` has the project's other files, to read only." * bool(copies.context),
    )
    ledger = copies.campaign.ledger
    best = [*dict.fromkeys(arm.patch for arm in ledger.ranked_arms() if arm.patch)][:BEST_PATCHES]
    latest = [*dict.fromkeys(trial.patch for trial in reversed(ledger.trials) if trial.patch)]
    shown = [_patch(copies, patch) for patch in dict.fromkeys([*best, *latest[:LATEST_PATCHES]])]
    heading = "The best patches and the latest, each against the baseline:"
    return "\n\n".join([rules, *([heading, *shown] if shown else [])])


def _patch(copies: Copies, patch: str) -> str:
    campaign, lines = copies.campaign, [f"- patch {patch}"]
    trials = [trial for trial in campaign.ledger.trials if trial.patch == patch]
    arms = [arm for arm in campaign.ledger.ranked_arms() if arm.patch == patch]
    for arm in arms[:BEST_PATCHES]:
        lines.append(f"  {campaign.metric} {formatting.with_interval(arm.mean, arm.interval)}{_with(arm)}")
    for trial in [trial for trial in trials if trial.state and trial.score is None][-1:]:
        reason = read_run(copies.validator.workspace.runs / (trial.run_id or "")).reason
        lines.append(f"  {trial.state}{_with(Arm([trial]))}: {clipped(reason or 'no score')}")
    lines.append(f"  why: {clipped(trials[0].reason)}")
    file = patch_file(campaign, patch)
    diff = decode(file.read_bytes()) if file.is_file() else ""
    diff = diff if len(diff) <= DIFF_CHARACTERS else diff[:DIFF_CHARACTERS].rpartition("\n")[0] + "\n..."
    return "\n".join([*lines, "", *(f"      {line}" for line in diff.splitlines())])


def _with(arm: Arm) -> str:
    return f" with {clipped(formatting.assignments(arm.changes))}" if arm.changes else ""
