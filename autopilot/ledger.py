"""A campaign's trials, and how its settings rank. It touches no file or process."""

from __future__ import annotations

import json
import math
import random
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any

from autopilot.sequential import Stage
from engines.scores import mean_interval
from engines.util.dotted_keys import nest

BASELINE, LOOK, SEARCH, REPEAT = "baseline", "look", "search", "repeat"
CONTROL, FINALIST = "control", "finalist"
SEED, STEPS = "train.seed", "train.total_timesteps"
MODE, SOURCE = "autopilot.resume_mode", "autopilot.resume_from"
# Both arms of the test share these, or the lab sets them, so changing only these is no improvement.
NON_HYPERPARAMETER_KEYS = (SEED, STEPS, MODE, SOURCE, "autopilot.save_strategy")
FEWEST_SEEDS, MOST_SEEDS = 5, 20
"""What a budget sets aside for each arm of the sequential test."""
MISS = 2.0
"""A run that never holds the target counts as this many times the longest run."""
DOUBT = 0.5
"""A setting is ranked as if it had this many more seeds of middling score, so one lucky seed counts less."""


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
    levels: list[float] = field(default_factory=list)
    """Where its learning curve stood at each point at which a look may be stopped."""
    luck: float = 0.0
    """What its score owes to ending on a high of a curve that wobbles. The search discounts that."""
    stop_at: float | None = None
    """For a look, the share of its steps after which it was stopped."""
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


def seeds_for(runs: float) -> int:
    """The most seeds an arm in a budget of so many runs: up to half of it goes to the test."""
    return int(min(max(runs / 4, FEWEST_SEEDS), MOST_SEEDS))


@dataclass
class Ledger:
    runs: int | None
    """None if only time limits the campaign."""
    confirm: int | None
    """The seeds of each arm. None for the sequential test."""
    seed: int
    sign: int = 1
    trials: list[Trial] = field(default_factory=list)
    search_closed: bool = False
    target: float | None = None
    stages: list[Stage] = field(default_factory=list)
    """Those of the sequential test that have begun."""

    @property
    def test_seeds(self) -> int:
        """The most that each arm may get."""
        return seeds_for(self.runs or math.inf) if self.confirm is None else self.confirm

    @property
    def confirmation_runs(self) -> int:
        """The runs that are kept for the test; 0 if that would leave no room for a single proposal."""
        return 2 * self.test_seeds if (self.runs or math.inf) >= 2 * self.test_seeds + 2 else 0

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
    def room(self) -> int | None:
        """How many more trials the search may have. None if only time limits them."""
        return self.runs and max(0, self.runs - self.confirmation_runs - len(self.searched))

    @property
    def searching(self) -> bool:
        return not self.search_closed and self.room != 0

    def fresh_seed(self) -> int:
        """A seed that no trial has used."""
        used = {trial.changes.get(SEED) for trial in self.trials}
        generator = random.Random(f"{self.seed}/{len(self.trials)}")
        return next(
            seed for seed in iter(lambda: generator.randrange(10**6, 10**9), None) if seed not in used
        )

    def standings(self, trials: list[Trial]) -> list[list[float]]:
        """How each did, as lists that sort from worst to best. With a target, time comes first."""
        scores = [
            [t.rank[0] - self.sign * t.luck, *t.rank[1:]]
            if t.rank
            else [-math.inf if t.early_score is None else self.sign * t.early_score]
            for t in trials
        ]
        if self.target is None:
            return scores
        miss = time_of_a_miss(self.searched)
        times = [miss if trial.reached is None else trial.reached for trial in trials]
        return [[-seconds, *score] for seconds, score in zip(times, scores, strict=True)]

    def ranked_arms(self) -> list[Arm]:
        return [arm for arm, _ in self.estimates()]

    def estimates(self) -> list[tuple[Arm, list[float]]]:
        """The search's scored settings, best first. A seed without a score counts as the worst."""
        ended = [trial for trial in self.searched if trial.rank or (trial.state and trial.role != LOOK)]
        scored = [trial for trial in ended if trial.rank]
        standing = dict(zip(map(id, scored), self.standings(scored), strict=True))
        grouped: dict[str, list[Trial]] = {}
        for trial in sorted(ended, key=lambda trial: standing.get(id(trial), []), reverse=True):
            grouped.setdefault(json.dumps([trial.setting, trial.patch], sort_keys=True), []).append(trial)
        found, worst = [], min(standing.values(), default=[])
        for arm in (Arm(trials) for trials in grouped.values() if trials[0].rank):
            seeds = [standing[id(trial)] for trial in arm.trials if trial.rank] + [worst] * arm.missing
            found.append((arm, [fmean(parts) for parts in zip(*seeds, strict=True)]))
        middle = median(mean[0] for _, mean in found) if found else 0.0
        for arm, mean in found:
            mean[0] = middle + (mean[0] - middle) / (1 + DOUBT / (len(arm.scores) + arm.missing))
        return sorted(found, key=lambda pair: pair[1], reverse=True)

    def leader(self) -> Arm:
        """The search's best setting, whatever the test makes of it."""
        return next(iter(self.ranked_arms()), Arm(self.trials[:1]))

    def challenger(self) -> Arm | None:
        """The best setting that is more than the baseline on another seed, length or starting point."""
        return next((a for a in self.ranked_arms() if a.trials[0].hyperparameter_key != BASELINE_KEY), None)


def time_of_a_miss(trials: list[Trial]) -> float:
    """The same for all of them, so that a run gains nothing by missing the target quickly."""
    return MISS * max((max(t.seconds or 0.0, t.reached or 0.0) for t in trials if t.rank), default=0.0)
