"""How often simulated campaigns claim a gain that is not there, and confirm one that is.

The proposer, the ledger and the test are the real ones. Only training is replaced: a score is a
setting's true worth plus unit noise, which is fixed by the setting and the seed, as a real run's is.
"""

from __future__ import annotations

import random
from collections.abc import Mapping

from autopilot.budget import Budget
from autopilot.confirmation import Confirmation, Verdict
from autopilot.ledger import BASELINE, SEED, Ledger, Trial
from autopilot.proposers.strategy import Search
from engines.settings import Key

CAMPAIGNS, RUNS = 1000, 30
CHOICES = tuple("abcdefgh")
ONE_OF_EIGHT = {"train.choice": Key("train.choice", str, choices=CHOICES, search=CHOICES)}
CONTINUOUS = {name: Key(name, float, search=(1e-5, 1.0), log=True) for name in ("train.lr", "train.entropy")}
BASELINE_VALUES = {"train.choice": "a", "train.lr": 0.01, "train.entropy": 0.01}


def campaign(number: int, keys: Mapping[str, Key], better: str | None) -> Verdict:
    ledger, search = (
        Ledger(RUNS, None, number, trials=[Trial(BASELINE, {}, "")]),
        Search(keys, BASELINE_VALUES),
    )
    while ledger.pending:
        for trial in ledger.pending:
            noise = random.Random(f"{number} {trial.hyperparameter_key} {trial.changes.get(SEED)}").gauss(
                0, 1
            )
            score = noise + 3 * (better is not None and trial.changes.get("train.choice") == better)
            trial.state, trial.score, trial.rank = "finished", score, [score]
        if ledger.searching:
            ledger.trials.append(search.propose(Budget(ledger)))
        else:
            Confirmation(ledger).advance()
    return Confirmation(ledger).verdict()


def main() -> None:
    for label, keys in (("two continuous keys", CONTINUOUS), ("eight choices", ONE_OF_EIGHT)):
        claims = sum(campaign(number, keys, None).improved for number in range(CAMPAIGNS))
        print(f"pure noise, {label}: {claims} of {CAMPAIGNS} claim an improvement", flush=True)
    for label, keys in (
        ("alone", ONE_OF_EIGHT),
        ("beside two idle continuous keys", ONE_OF_EIGHT | CONTINUOUS),
    ):
        found = 0
        for number in range(CAMPAIGNS):
            better = CHOICES[1 + number % 7]
            verdict = campaign(number, keys, better)
            found += verdict.improved and verdict.champion.changes.get("train.choice") == better
        print(f"one of eight better by 3 deviations, {label}: {found} of {CAMPAIGNS} confirm it", flush=True)


if __name__ == "__main__":
    main()
