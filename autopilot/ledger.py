"""A campaign's trials, and the confirmation test of its best one. It touches no file or process."""

from __future__ import annotations

import json
import math
import random
from dataclasses import dataclass, field
from statistics import fmean, variance
from typing import Any

from engines.scores import mean_interval, t_critical
from engines.util.dotted_keys import nest

BASELINE, LOOK, SEARCH, REPEAT = "baseline", "look", "search", "repeat"
CONTROL, FINALIST = "control", "finalist"
SEED, STEPS = "train.seed", "train.total_timesteps"
MODE, SOURCE = "autopilot.resume_mode", "autopilot.resume_from"
# Both arms of the test share these, or the lab sets them, so changing only these is no improvement.
NON_HYPERPARAMETER_KEYS = (SEED, STEPS, MODE, SOURCE, "autopilot.save_strategy")


@dataclass
class Trial:
    """`changes` are dotted keys that differ from the baseline. `state` is None until its run has ended."""

    role: str
    changes: dict[str, Any]
    reason: str
    approved: bool = True
    run_id: str | None = None
    interrupted: list[str] = field(default_factory=list)
    state: str | None = None
    score: float | None = None
    rank: list[float] | None = None
    interval: list[float] | None = None
    seconds: float | None = None
    parent_checkpoint: str | None = None
    patch: str | None = None
    """Names its changes to the `editable` files. Equal changes have equal names."""
    stop_at: float | None = None
    """For a look, the share of its steps after which it is stopped."""
    early_score: float | None = None
    """For a run that was stopped early, where its learning curve stood."""
    reached: float | None = None
    """With a target, the seconds of training that it took to hold it. None if it never did."""
    ended_at: float | None = None
    """The campaign's seconds when it ended."""

    @property
    def hyperparameter_key(self) -> str:
        return hyperparameter_key_of(self.changes) + (self.patch or "")

    @property
    def setting(self) -> dict[str, Any]:
        """Its changes without the seed, with `latest` or `best` pinned to the checkpoint that it used."""
        changes = {name: value for name, value in self.changes.items() if name != SEED}
        return changes | (
            {MODE: "continue", SOURCE: self.parent_checkpoint} if self.parent_checkpoint else {}
        )


def hyperparameter_key_of(changes: dict[str, Any]) -> str:
    return json.dumps(
        {name: value for name, value in changes.items() if name not in NON_HYPERPARAMETER_KEYS},
        sort_keys=True,
    )


BASELINE_KEY = hyperparameter_key_of({})


@dataclass(frozen=True)
class Arm:
    """Trials of one setting."""

    trials: list[Trial]

    @property
    def scores(self) -> list[float]:
        """One per seed, since a repeated seed is not an independent sample."""
        return list(
            {t.changes.get(SEED): t.score for t in reversed(self.trials) if t.score is not None}.values()
        )

    @property
    def reached(self) -> list[float | None]:
        """For each of those seeds, the seconds that it took to hold the target. None if it never did."""
        return list(
            {t.changes.get(SEED): t.reached for t in reversed(self.trials) if t.score is not None}.values()
        )

    @property
    def missing(self) -> int:
        """The seeds that ended without a score, which its mean therefore leaves out."""
        seeds = {t.changes.get(SEED) for t in self.trials if t.state or t.score is not None}
        return len(seeds) - len(self.scores)

    @property
    def changes(self) -> dict[str, Any]:
        return self.trials[0].setting

    @property
    def patch(self) -> str | None:
        return self.trials[0].patch

    @property
    def mean(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    @property
    def interval(self) -> list[float] | None:
        if len(self.scores) > 1:
            return list(mean_interval(self.scores))
        return next((trial.interval for trial in self.trials if trial.interval), None)

    def document(self) -> dict[str, Any]:
        runs = [trial.run_id for trial in self.trials if trial.run_id]
        scores = {"mean": self.mean, "interval": self.interval, "missing": self.missing}
        return {"override": nest(self.changes), "runs": runs, **scores}


@dataclass(frozen=True)
class Verdict:
    improved: bool
    summary: str
    champion: Arm
    baseline: Arm
    finalist: Arm | None = None
    gain: tuple[float, float, float] | None = None
    """The finalist's mean minus the baseline's, with its 95% interval. With a target, in seconds."""
    method: str = ""
    """How the test was made, in a sentence or two."""


@dataclass
class Ledger:
    runs: int
    confirm: int
    seed: int
    sign: int = 1
    trials: list[Trial] = field(default_factory=list)
    search_closed: bool = False
    target: float | None = None

    @property
    def confirmation_runs(self) -> int:
        """The runs that the test takes; 0 if that would leave no room for a single proposal."""
        return 2 * self.confirm if self.runs >= 2 * self.confirm + 2 else 0

    @property
    def tests(self) -> bool:
        """Whether a finalist will be tested on fresh seeds."""
        return bool(self.confirmation_runs)

    @property
    def searched(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.role not in (CONTROL, FINALIST)]

    @property
    def pending(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.state is None]

    @property
    def searching(self) -> bool:
        return not self.search_closed and len(self.searched) < self.runs - self.confirmation_runs

    @property
    def room(self) -> int | None:
        """How many more trials the search may have. None if only time limits them."""
        return max(0, self.runs - self.confirmation_runs - len(self.searched))

    def fresh_seed(self) -> int:
        """A seed that no trial has used."""
        used = {trial.changes.get(SEED) for trial in self.trials}
        generator = random.Random(f"{self.seed}/{len(self.trials)}")
        return next(
            seed for seed in iter(lambda: generator.randrange(10**6, 10**9), None) if seed not in used
        )

    def ranked_arms(self) -> list[Arm]:
        """The search's scored settings, best mean first. A seed without a score counts as the worst."""
        grouped: dict[str, list[Trial]] = {}
        for trial in self.searched:
            if trial.rank or trial.state:
                grouped.setdefault(json.dumps([trial.setting, trial.patch], sort_keys=True), []).append(trial)
        for trials in grouped.values():
            trials.sort(key=lambda trial: trial.rank or [], reverse=True)
        worst = min((trial.rank for trial in self.searched if trial.rank), default=[])

        def mean_rank(arm: Arm) -> list[float]:
            ranks = [trial.rank for trial in arm.trials if trial.rank] + [worst] * arm.missing
            return [fmean(parts) for parts in zip(*ranks, strict=True)]

        return sorted(
            (Arm(trials) for trials in grouped.values() if trials[0].rank), key=mean_rank, reverse=True
        )

    def leader(self) -> Arm:
        """The search's best setting, whatever the test makes of it."""
        return next(iter(self.ranked_arms()), Arm(self.trials[:1]))

    def start_confirmation(self) -> None:
        """Ends the search and adds the test's trials: finalist and baseline in turn, on fresh seeds."""
        already_started, self.search_closed = len(self.trials) > len(self.searched), True
        finalist = next(
            (arm for arm in self.ranked_arms() if arm.trials[0].hyperparameter_key != BASELINE_KEY), None
        )
        if already_started or finalist is None or not self.confirmation_runs:
            return
        shared = {name: value for name, value in finalist.changes.items() if name in NON_HYPERPARAMETER_KEYS}
        for number in range(1, self.confirm + 1):
            for role, changes, label in ((FINALIST, finalist.changes, "finalist"), (CONTROL, {}, "baseline")):
                reason = f"Confirmation: the {label} on fresh seed {number} of {self.confirm}."
                patch = finalist.patch if role == FINALIST else None
                self.trials.append(
                    Trial(role, changes | shared | {SEED: self.fresh_seed()}, reason, patch=patch)
                )

    def reset_confirmation(self) -> None:
        """Discards the test's results so far, keeping its arms and seeds."""
        self.trials = [
            Trial(trial.role, trial.changes, trial.reason, patch=trial.patch)
            if trial.role in (CONTROL, FINALIST)
            else trial
            for trial in self.trials
        ]

    def verdict(self) -> Verdict:
        finalist, control = (Arm([t for t in self.trials if t.role == role]) for role in (FINALIST, CONTROL))
        arms = self.ranked_arms()
        baseline = next(
            (arm for arm in arms if (arm.changes, arm.patch) == (self.trials[0].setting, None)),
            Arm(self.trials[:1]),
        )
        if not finalist.trials:
            return Verdict(False, f"unconfirmed: {self._why_untested()}", self.leader(), baseline)
        if len(finalist.scores) + len(control.scores) < 2 * self.confirm:
            # Testing only the runs that scored would favour whichever arm fails on its bad seeds.
            champion = control if control.scores else baseline
            return Verdict(False, self._why_incomplete(finalist, control), champion, control, finalist)
        gain = welch(finalist.scores, control.scores)
        if min(self.sign * bound for bound in gain[1:]) > 0:
            return Verdict(
                True, "confirmed: the finalist beat the baseline", finalist, control, finalist, gain
            )
        summary = "not confirmed: the finalist did not clearly beat the baseline on fresh seeds"
        return Verdict(False, summary, control, control, finalist, gain)

    def _why_incomplete(self, finalist: Arm, control: Arm) -> str:
        causes = [
            f"{arm.missing} of the {label}'s {self.confirm} runs "
            f"{'has' if arm.missing == 1 else 'have'} no score"
            for label, arm in (("finalist", finalist), ("baseline", control))
            if arm.missing
        ]
        outcome = "not confirmed" if causes else "unconfirmed"
        ended = sum(len(arm.scores) + arm.missing for arm in (finalist, control))
        if ended < 2 * self.confirm:
            causes.append(f"only {ended} of the test's {2 * self.confirm} runs ended")
        return f"{outcome}: {', and '.join(causes)}"

    def _why_untested(self) -> str:
        if not self.confirm:
            return "the test was turned off"
        if not self.confirmation_runs:
            return f"the test needs a budget of {2 * self.confirm + 2} runs or more"
        if not self.search_closed:
            return "the search did not reach the test"
        if all(arm.trials[0].hyperparameter_key == BASELINE_KEY for arm in self.ranked_arms()):
            return "no scored run changed more than its seed, steps or starting point"
        return "there was no time left for the test"


def welch(first: list[float], second: list[float]) -> tuple[float, float, float]:
    """The difference of two means and its 95% interval. Excluding zero is a one-sided test at 2.5%."""
    difference = fmean(first) - fmean(second)
    squared_errors = [variance(scores) / len(scores) for scores in (first, second)]
    if not (total := sum(squared_errors)):
        return difference, difference, difference
    shares = zip(squared_errors, (first, second), strict=True)
    degrees_of_freedom = 1 / sum(
        (squared_error / total) ** 2 / (len(scores) - 1) for squared_error, scores in shares
    )
    half_width = t_critical(degrees_of_freedom) * math.sqrt(total)
    return difference, difference - half_width, difference + half_width
