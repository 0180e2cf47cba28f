"""The `search` proposer: learns from the task's earlier runs, and resamples invalid configs."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

from autopilot.ledger import SEED, Trial
from autopilot.proposals import Halt, ProposalValidator, Refusal
from autopilot.proposers.space import search_space
from autopilot.proposers.strategy import EarlierRun, Search
from engines.util.dotted_keys import flatten
from engines.util.files import read_object
from lab.analysis.seeds import TRACKER_KEYS
from lab.store.catalog import Catalog
from lab.store.run import FINISHED

MAX_TRIES = 50


class Searcher:
    def __init__(self, validator: ProposalValidator, interrupted: Callable[[], bool]) -> None:
        self.validator = validator
        self.search = Search(validator.baseline.keys, validator.baseline.values, self._earlier_runs())

    def _earlier_runs(self) -> list[EarlierRun]:
        baseline = self.validator.baseline
        free = {*search_space(baseline.keys), *baseline.derived, *TRACKER_KEYS, SEED}
        fixed = {name: value for name, value in baseline.values.items() if name not in free}
        earlier = []
        for run in Catalog(self.validator.workspace).of_task(baseline.task):
            ours = run.request.campaign == self.validator.campaign.id
            if run.state == FINISHED and run.rank and not ours:
                values = flatten(read_object(run.dir / "config.json") or {})
                comparable = all(
                    values.get(name) == value
                    for name, value in fixed.items()
                    if not name.startswith("knobs.")
                )
                earlier.append(EarlierRun(run.id, values, run.rank, comparable))
        return earlier

    def propose(self) -> list[Trial]:
        campaign = self.validator.campaign
        for attempt in range(campaign.refusals, campaign.refusals + MAX_TRIES):
            if self.search.is_over(campaign.ledger):
                campaign.ledger.search_closed = True
                campaign.say("the search ends: every config has been tried, and its leaders repeated")
                return []
            trial = self.search.propose(campaign.budget, attempt)
            try:
                self.validator.check(trial.changes)
            except Refusal as refusal:
                last_refusal = refusal
                self.search.rule_out(trial.changes)
            else:
                return [trial]
        raise Halt(
            f"{MAX_TRIES} samples in a row broke a rule ({last_refusal}); narrow the baseline's [knobs]"
        )

    def commit(self) -> None:
        self.validator.campaign.save()


def suggestions(validator: ProposalValidator, count: int) -> list[Trial]:
    """Up to `count` untried settings that the search would try next, for an agent or a reader."""
    if not search_space(validator.baseline.keys):
        return []
    search, ledger = Searcher(validator, lambda: False).search, deepcopy(validator.campaign.ledger)
    found: list[Trial] = []
    for attempt in range(MAX_TRIES):
        budget = replace(validator.campaign.budget, ledger=ledger)
        if len(found) == count or (trial := search.explore(budget, attempt)) is None:
            break
        if all(trial.hyperparameter_key != other.hyperparameter_key for other in ledger.trials):
            with suppress(Refusal):
                validator.check(trial.changes)
                found.append(trial)
                ledger.trials.append(trial)
    return found
