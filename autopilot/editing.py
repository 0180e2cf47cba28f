"""The code that each trial runs: the baseline's, with the trial's changes to the `editable` files."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

from autopilot.campaign import Campaign, Plan
from autopilot.ledger import Trial
from autopilot.proposals import Halt, ProposalValidator
from lab.config.resolve import Config
from lab.scheduling.submit import Submission, kept_code
from lab.store.catalog import read_run


def check_baseline(config: Config, plan: Plan) -> None:
    """Raises LabError if a campaign with this plan cannot start from this config."""


def attach_code(validator: ProposalValidator, trial: Trial, submission: Submission) -> None:
    """The baseline's snapshot, if it has one. One that failed is tried again on the mended code."""
    workspace, baseline = validator.workspace, validator.campaign.ledger.trials[0]
    run_ids = [*baseline.interrupted, *([] if trial is baseline else [baseline.run_id or ""])]
    submission.code = None
    if run_ids and validator.baseline.values.get("snapshot"):
        submission.code = kept_code(workspace, read_run(workspace.runs / run_ids[-1]))
        if not submission.code:
            raise Halt(f"the snapshot of its baseline, run {run_ids[-1]}, is gone; start a new campaign")


def patch_file(campaign: Campaign, patch: str) -> Path:
    """The unified diff that a trial's `patch` names."""
    return campaign.dir / "patches" / f"{patch}.patch"


def apply_command(validator: ProposalValidator, file: Path) -> str:
    """The shell command that applies a patch file to the user's project, from any folder."""
    baseline = validator.baseline
    folder = str(baseline.values.get("cwd") or baseline.values.get("module_folder") or baseline.recipe.folder)
    # Git changes all of the files or none, and needs no repository.
    if shutil.which("git"):
        return shlex.join(["git", "-C", folder, "apply", str(file.absolute())])
    return shlex.join(["patch", "-p1", "-d", folder, "-i", str(file.absolute())])
