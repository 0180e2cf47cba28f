"""The default proposer: Optuna over the spec's search space. It keeps no state beyond the ledger."""

from __future__ import annotations

import itertools
import math
import random
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from autopilot.ledger import SEARCH, SEED, Ledger, Trial, idea_of
from engines.settings import Key
from lab import formatting

RANDOM_STARTS = 6
MOST_LISTED = 64


@dataclass(frozen=True)
class EarlierRun:
    """A scored run of the task from before the campaign. `alike`: it differs only in searched keys."""

    run_id: str
    values: Mapping[str, Any]
    rank: Sequence[float]
    alike: bool


def search_space(keys: Mapping[str, Key]) -> dict[str, BaseDistribution]:
    space: dict[str, BaseDistribution] = {}
    for name, key in keys.items():
        if key.search and (key.choices or key.kind is bool):
            # By place, since Optuna's choices cannot be lists.
            space[name] = CategoricalDistribution(range(len(key.search)))
        elif key.search:
            low, high = key.search
            space[name] = (IntDistribution if key.kind is int else FloatDistribution)(low, high, log=key.log)
    return space


class Search:
    def __init__(
        self, keys: Mapping[str, Key], baseline: Mapping[str, Any], earlier: Sequence[EarlierRun] = ()
    ):
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.keys, self.baseline, self.earlier = keys, baseline, earlier
        self.space = search_space(keys)

    def propose(self, ledger: Ledger, attempt: int = 0) -> Trial:
        """`attempt` counts refusals, so that a refused proposal does not come back."""
        generator = random.Random(f"{ledger.seed}/{len(ledger.trials)}/{attempt}")
        tried = {trial.idea for trial in ledger.trials}
        if self.earlier and len(ledger.searched) == 1 and not attempt:
            best = max(self.earlier, key=lambda run: list(run.rank))
            changes = self._changes({name: best.values[name] for name in self._parameters(best.values)})
            if idea_of(changes) not in tried:
                return Trial(SEARCH, changes, f"Starts from {best.run_id}, the task's best run so far.")
        listed = self._every_setting()
        untried = [changes for changes in listed if idea_of(changes) not in tried]
        # A space that the budget can cover is covered, since sampling may miss the one good setting.
        if untried and len(listed) <= ledger.runs - ledger.test_runs:
            reason = f"One of {len(untried)} untried settings, out of {len(listed)} in all."
            return Trial(SEARCH, generator.choice(untried), reason)
        if listed and not untried:
            return self._repeat(ledger)
        trial = self._ask_optuna(ledger, generator.randrange(2**32))
        if trial.idea in tried and untried:
            return Trial(
                SEARCH, generator.choice(untried), "An untried setting, as the sampler's was a repeat."
            )
        return trial

    def _changes(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if value != self.baseline.get(name)}

    def _parameters(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Values as Optuna knows them, without those that lie outside the space."""
        parameters: dict[str, Any] = {}
        for name, distribution in self.space.items():
            value, search = values.get(name), self.keys[name].search
            if isinstance(distribution, CategoricalDistribution):
                parameters |= {name: search.index(value)} if value in search else {}
            elif isinstance(value, int | float) and search[0] <= value <= search[1]:
                parameters[name] = value
        return parameters

    def _every_setting(self) -> list[dict[str, Any]]:
        """Empty unless the space is small and finite."""
        axes: dict[str, Sequence[Any]] = {}
        for name, distribution in self.space.items():
            search = self.keys[name].search
            if isinstance(distribution, FloatDistribution):
                return []
            axes[name] = (
                range(search[0], search[1] + 1) if isinstance(distribution, IntDistribution) else search
            )
        if math.prod(map(len, axes.values())) > MOST_LISTED:
            return []
        return [
            self._changes(dict(zip(axes, values, strict=True)))
            for values in itertools.product(*axes.values())
        ]

    def _repeat(self, ledger: Ledger) -> Trial:
        """With nothing new to try, the same seed would only give the same score again."""
        ideas, seed = ledger.ideas(), {SEED: ledger.fresh_seed()}
        if not ideas:
            return Trial(SEARCH, seed, "Every setting has been tried and none has a score yet.")
        spread = pstdev(score for arm in ideas for score in arm.scores)
        counts = [sum(trial.idea == arm.trials[0].idea for trial in ledger.trials) for arm in ideas]
        hopes = [
            ledger.sign * fmean(arm.scores) + 2 * spread / math.sqrt(count)
            for arm, count in zip(ideas, counts, strict=True)
        ]
        arm = ideas[hopes.index(max(hopes))]
        reason = (
            f"Every setting has been tried. This one, at {formatting.number(arm.mean)}, may yet be the best."
        )
        return Trial(SEARCH, arm.changes | seed, reason)

    def _ask_optuna(self, ledger: Ledger, seed: int) -> Trial:
        # The sampler uses only the order of results, so places serve, and carry ties and failures too.
        seen = [(run.values, list(run.rank)) for run in self.earlier if run.alike]
        seen += [({**self.baseline, **t.changes}, t.rank or [-math.inf]) for t in ledger.searched if t.state]
        ranks = sorted(rank for _, rank in seen)
        firsts: dict[str, Any] = {}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=RANDOM_STARTS, multivariate=True, constant_liar=True
            )
            study = optuna.create_study(direction="maximize", sampler=sampler)
            for values, rank in seen:
                study.add_trial(self._frozen(values, TrialState.COMPLETE, ranks.index(rank)))
            for running in ledger.pending:
                study.add_trial(self._frozen({**self.baseline, **running.changes}, TrialState.RUNNING, None))
            # Each choice gets one try before the sampler may neglect it.
            for name, distribution in self.space.items():
                if isinstance(distribution, CategoricalDistribution):
                    used = {trial.params.get(name) for trial in study.trials}
                    if unused := [place for place in distribution.choices if place not in used]:
                        firsts[name] = random.Random(seed).choice(unused)
            study.enqueue_trial(firsts)
            asked = study.ask(self.space).params
        changes = self._changes({name: self._value(name, parameter) for name, parameter in asked.items()})
        ideas = ledger.ideas()
        if firsts:
            return Trial(SEARCH, changes, f"Tries a choice of {', '.join(firsts)} for the first time.")
        if len(seen) < RANDOM_STARTS:
            return Trial(
                SEARCH, changes, f"Exploring at random: {len(seen)} of {RANDOM_STARTS} first results are in."
            )
        leader = (
            f" The leader is {ideas[0].trials[0].run_id}, at {formatting.number(ideas[0].mean)}."
            if ideas
            else ""
        )
        return Trial(SEARCH, changes, f"Sampled near the best of {len(seen)} results (TPE).{leader}")

    def _frozen(
        self, values: Mapping[str, Any], state: TrialState, place: int | None
    ) -> optuna.trial.FrozenTrial:
        parameters = self._parameters(values)
        distributions = {name: self.space[name] for name in parameters}
        return create_trial(state=state, params=parameters, distributions=distributions, value=place)

    def _value(self, name: str, parameter: Any) -> Any:
        search = self.keys[name].search
        if isinstance(self.space[name], CategoricalDistribution):
            return search[parameter]
        if isinstance(parameter, int):
            return parameter
        # Enough digits to tell a hundred places in the range apart, and no more to read.
        narrowness = 0 if self.keys[name].log else abs(parameter) / ((search[1] - search[0]) or 1)
        digits = max(3, 2 + math.ceil(math.log10(narrowness or 1)))
        return min(search[1], max(search[0], float(f"{parameter:.{digits}g}")))
