"""What the search tries next: a new setting, or a leader again. It keeps no state beyond the ledger."""

from __future__ import annotations

import math
import random
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import pstdev
from typing import Any

from autopilot.budget import Budget
from autopilot.ledger import (
    DOUBT,
    LOOK,
    MOST_SEEDS,
    REPEAT,
    SEARCH,
    SEED,
    Arm,
    Ledger,
    Trial,
    hyperparameter_key_of,
)
from autopilot.proposers import additive
from autopilot.proposers.space import covers, grid, is_choice, search_space, value_at
from engines.settings import Key
from lab import formatting

RANDOM_RUNS, RANDOM_LOOKS = 6, 10
"""The results that come by chance before a sampler takes over."""
TPE_FROM = 40
"""With so many whole runs among the looks, TPE takes turns with the additive model, to refine the best."""
CONTENDERS = 12
"""The best settings, whose spread is taken for the size of luck."""
SIDE_BY_SIDE = 3
"""Repeats that train at once go to so many leaders, so that one is known if the first falls."""
SAME_SCORES = 3
"""A setting with one score on so many seeds is taken to have no other."""
DRAWS = 1000
"""A space counts as tried once so many random settings in a row were."""


@dataclass(frozen=True)
class EarlierRun:
    """A scored run of the task from before the campaign. `comparable`: only searched keys differ."""

    run_id: str
    values: Mapping[str, Any]
    rank: Sequence[float]
    comparable: bool


class Search:
    def __init__(
        self, keys: Mapping[str, Key], baseline: Mapping[str, Any], earlier: Sequence[EarlierRun] = ()
    ):
        self.baseline, self.earlier, self.space = baseline, earlier, search_space(keys)
        self.grid = [self._changes(values) for values in grid(self.space)]

    def propose(self, budget: Budget, attempt: int = 0) -> Trial:
        """`attempt` counts refusals, so that a refused proposal does not come back."""
        ledger = budget.ledger
        completes_the_grid = 0 < len(self._untried(ledger)) <= budget.whole_runs
        if budget.repeating and ledger.challenger() and not completes_the_grid:
            return _repeat(ledger, "The leaders are repeated, so that a lucky seed does not win.")
        return self.explore(budget, attempt) or _repeat(
            ledger, "Every config has been tried.", skip_known=True
        )

    def is_over(self, ledger: Ledger) -> bool:
        """Whether every setting has been tried, and more seeds would tell little about the leaders."""
        leaders = _hopeful(ledger)
        if not leaders or not all(_is_known(ledger, arm) for arm in leaders):
            return False
        return not (self._untried(ledger) if self.grid else self._draw_untried(ledger, random.Random(0)))

    def rule_out(self, changes: Mapping[str, Any]) -> None:
        """A setting that cannot run must not keep a small space from being done."""
        self.grid = [other for other in self.grid if other != changes]

    def _untried(self, ledger: Ledger) -> list[dict[str, Any]]:
        tried = {trial.hyperparameter_key for trial in ledger.trials} if self.grid else set()
        return [changes for changes in self.grid if hyperparameter_key_of(changes) not in tried]

    def _draw(self, generator: random.Random) -> dict[str, Any]:
        return {name: value_at(key, generator.random()) for name, key in self.space.items()}

    def _draw_untried(self, ledger: Ledger, generator: random.Random) -> dict[str, Any] | None:
        tried, draws = [trial.changes for trial in ledger.trials], range(DRAWS)
        return next((one for _ in draws if (one := self._changes(self._draw(generator))) not in tried), None)

    def explore(self, budget: Budget, attempt: int = 0) -> Trial | None:
        """A new setting. None if a finite space has no more."""
        ledger, role = budget.ledger, LOOK if budget.by_time else SEARCH
        generator = random.Random(f"{ledger.seed}/{len(ledger.trials)}/{attempt}")
        if self.earlier and len(ledger.searched) == 1 and not attempt:
            best = max(self.earlier, key=lambda run: list(run.rank))
            known = {name: best.values[name] for name in self.space if name in best.values}
            if changes := self._changes({n: v for n, v in known.items() if covers(self.space[n], v)}):
                return Trial(SEARCH, changes, f"Starts from {best.run_id}, the task's best run so far.")
        untried = self._untried(ledger)
        if self.grid and not untried:
            return None
        # A space that fits the budget is searched exhaustively, since sampling may miss the best setting.
        if untried and len(untried) <= budget.whole_runs:
            reason = f"One of {len(untried)} untried configs, out of {len(self.grid)} in all."
            return Trial(SEARCH, generator.choice(untried), reason)
        values, reason = self._sample(budget, generator)
        sampled = self._changes(values)
        # A setting that was tried would only give its result again, since it has the same seed.
        if sampled in untried or not (untried or any(sampled == t.changes for t in ledger.trials)):
            return Trial(role, sampled, reason)
        other = generator.choice(untried) if untried else self._draw_untried(ledger, generator)
        return Trial(role, other, "An untried config, as the sampler's was a repeat.") if other else None

    def _changes(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value != self.baseline.get(name)}

    def _results(self, ledger: Ledger) -> list[tuple[Mapping[str, Any], float]]:
        """Each setting with its rank from 0 to 1, which serves for ties, failures and stopped runs too."""
        # An earlier run has no time to the target.
        earlier = [run for run in self.earlier if run.comparable and ledger.target is None]
        ended = [trial for trial in ledger.searched if trial.state]
        settings = [*(run.values for run in earlier), *({**self.baseline, **t.changes} for t in ended)]
        standings = [*(list(run.rank) for run in earlier), *ledger.standings(ended)]
        ordered = sorted(standings)
        return [
            (values, (bisect_left(ordered, standing) + bisect_right(ordered, standing)) / 2 / len(ordered))
            for values, standing in zip(settings, standings, strict=True)
        ]

    def _sample(self, budget: Budget, generator: random.Random) -> tuple[dict[str, Any], str]:
        ledger, seed = budget.ledger, generator.randrange(2**32)
        seen, running = self._results(ledger), [{**self.baseline, **t.changes} for t in ledger.pending]
        first = RANDOM_LOOKS if budget.by_time else RANDOM_RUNS
        whole = sum(trial.rank is not None for trial in ledger.searched)
        if len(seen) < first or len({rank for _, rank in seen}) == 1:
            values = self._draw(generator)
            so_far = (
                f"{len(seen)} of {first} first results are in" if len(seen) < first else "all results tie"
            )
            reason = f"Exploring at random: {so_far}."
        elif budget.by_time and (whole < TPE_FROM or generator.random() < 0.5):
            values = additive.sample(self.space, seen, seed)
            reason = f"Promising by a model of each key's effect, fitted to {len(seen)} results."
        else:
            from autopilot.proposers import tpe  # Optuna takes half a second to load

            values = tpe.sample(self.space, seen, running, seed)
            reason = f"Sampled near the best of {len(seen)} results (TPE)."
        # Each choice is tried once, whatever the sampler thinks of it.
        settings, novel = [*(setting for setting, _ in seen), *running], {}
        for name, key in self.space.items():
            choices = key.search if is_choice(key) else ()
            if unused := [one for one in choices if all(setting.get(name) != one for setting in settings)]:
                novel[name] = generator.choice(unused)
        return (
            values | novel,
            f"Tries a choice of {', '.join(novel)} for the first time." if novel else reason,
        )


def _repeat(ledger: Ledger, why: str, skip_known: bool = False) -> Trial:
    """Reruns a leader on a fresh seed."""
    hopeful, seed = _hopeful(ledger), {SEED: ledger.fresh_seed()}
    if not hopeful:
        return Trial(SEARCH, seed, "Every config has been tried and none has a score yet.")
    running = Counter(trial.hyperparameter_key for trial in ledger.pending)
    arm = min(
        hopeful,
        key=lambda arm: (skip_known and _is_known(ledger, arm), running[arm.trials[0].hyperparameter_key]),
    )
    reason = f"{why} This one, at {formatting.number(arm.mean)}, may yet be the best."
    return Trial(REPEAT, arm.changes | seed, reason, patch=arm.patch)


def _hopeful(ledger: Ledger) -> list[Arm]:
    """The settings with the highest upper confidence bounds, the highest first."""
    if not (estimates := ledger.estimates()[:CONTENDERS]):
        return []
    # The baseline gets seeds enough in the test, and cannot be its finalist.
    own = ledger.trials[0].hyperparameter_key if ledger.tests and len(estimates) > 1 else None
    estimates = [pair for pair in estimates if pair[0].trials[0].hyperparameter_key != own] or estimates
    scored = [trial for arm, _ in estimates for trial in arm.trials if trial.rank]
    spread = pstdev(standing[0] for standing in ledger.standings(scored))
    counts = Counter(trial.hyperparameter_key for trial in ledger.trials)

    def hope(pair: tuple[Arm, list[float]]) -> tuple[float, int]:
        count = counts[pair[0].trials[0].hyperparameter_key]
        return pair[1][0] + spread / math.sqrt(count + DOUBT), -count

    return [arm for arm, _ in sorted(estimates, key=hope, reverse=True)[:SIDE_BY_SIDE]]


def _is_known(ledger: Ledger, arm: Arm) -> bool:
    results = arm.scores if ledger.target is None else [*zip(arm.scores, arm.reached, strict=True)]
    constant = len(results) >= SAME_SCORES and len(set(results)) == 1 and not arm.missing
    return constant or len(arm.trials) >= MOST_SEEDS
