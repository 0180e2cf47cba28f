"""The code that each trial runs: the baseline's, with the trial's changes to the `editable` files."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

from autopilot.campaign import Plan
from autopilot.editing.patches import baseline_code, edits_of, patch_file
from autopilot.ledger import Trial
from autopilot.proposals import Halt, ProposalValidator
from engines.spec import Problem
from lab.config.editable import KEY
from lab.config.resolve import Config
from lab.errors import LabError
from lab.scheduling.submit import Submission
from lab.snapshots.store import CodeStore, has_snapshot, project_folder

__all__ = ["apply_command", "attach_code", "check_baseline", "patch_file"]


def check_baseline(config: Config, plan: Plan, target: float | None = None) -> None:
    """Raises LabError if a campaign with this plan cannot start from this config. Adds any warnings to it."""
    _require_an_exam(config, plan, target)
    if config.values[KEY] and plan.proposer != "agent":
        message = f"goes unused, since the {plan.proposer} proposer takes no edits; --agent does"
        config.problems.append(Problem(KEY, message, "warning"))


def _require_an_exam(config: Config, plan: Plan, target: float | None) -> None:
    if config.values[KEY] and not config.engine.evaluates:
        raise LabError(
            f"{config.recipe.name} has editable files, but its score is what training itself reports, which "
            "an edit could simply raise; add an eval_command that scores {checkpoint}, or leave editable out"
        )
    # Even a built-in engine is timed by its training returns when it has few evaluations.
    if config.values[KEY] and plan.proposer == "agent" and target is not None:
        raise LabError(
            f"{config.recipe.name} has editable files, but the time to --target is read from what training "
            "itself reports, which an edit could simply raise; leave out --target, or editable"
        )


def attach_code(validator: ProposalValidator, trial: Trial, submission: Submission) -> None:
    """The baseline's snapshot, if it has one. One that failed is tried again on the mended code."""
    campaign, values = validator.campaign, validator.baseline.values
    # `--continue` may have brought another proposer.
    _require_an_exam(validator.baseline, campaign.plan, campaign.ledger.target)
    submission.code = None
    if not has_snapshot(values) or (trial is campaign.ledger.trials[0] and not trial.interrupted):
        return
    store, code = CodeStore(validator.workspace), baseline_code(validator)
    if values[KEY] and (changed := store.changed_unkept(code, Path(project_folder(values) or ""))):
        raise Halt(
            f"{changed[0]} has changed, and the baseline's snapshot has no copy, since it "
            f"{code.unkept[changed[0]]}; restore it and continue"
        )
    submission.code = store.patched(code, edits_of(campaign, trial.patch)) if trial.patch else code


def apply_command(validator: ProposalValidator, file: Path) -> str:
    """The shell command that applies a patch file to the user's project, from any folder."""
    folder = project_folder(validator.baseline.values) or str(validator.baseline.recipe.folder)
    # Git changes all of the files or none, and needs no repository.
    if shutil.which("git"):
        return shlex.join(["git", "-C", folder, "apply", str(file.absolute())])
    return shlex.join(["patch", "-p1", "-d", folder, "-i", str(file.absolute())])
