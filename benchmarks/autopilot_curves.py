"""Replays tables of real learning curves through the autopilot's proposer, stopping rule and test.

FOLDER holds .npz tables: `names` and `values` of the settings (NaN where a key does not apply), the `steps`
of the evaluations, and `returns` as setting x seed x evaluation (NaN where a run failed).

The search: a whole run costs 1 and a stopped one its share of the steps. The baseline is a random setting,
and is paid for. A proposal moves to the nearest untried setting. The search sees half of the seeds, and its
pick is scored by its mean final return on the others, with the table's median setting at 0 and its best at
1.

The test: the finalist is the search's pick, and the baseline a setting from the middle or the upper quarter
of the table. It gets the seeds that a campaign with so long a search would give it. Their scores are drawn
with replacement from the seeds that the search did not see, whose means say which is truly better. For
false claims, both arms draw from one setting.
"""

from __future__ import annotations

import argparse
import json
import math
import os
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from autopilot import looks
from autopilot.budget import Budget
from autopilot.confirmation import Confirmation
from autopilot.ledger import BASELINE, FINALIST, LOOK, REPEAT, SEARCH, Ledger, Trial, seeds_for
from autopilot.proposers.space import places_of
from autopilot.proposers.strategy import Search
from engines.settings import Key

COSTS = (20, 60)
BASELINES = {"middle": 0.5, "upper quarter": 0.75}
MOST_CHOICES = 5


class Table:
    def __init__(self, path: Path) -> None:
        with np.load(path) as table:
            self.steps, self.returns = table["steps"].tolist(), table["returns"].astype(float)
            columns = dict(zip(map(str, table["names"]), table["values"].T, strict=True))
        columns = {name: column for name, column in columns.items() if not np.isnan(column).all()}
        self.keys = {name: key_for(name, column[~np.isnan(column)]) for name, column in columns.items()}
        self.settings = [
            {name: float(value) for name, value in zip(columns, row, strict=True) if not np.isnan(value)}
            for row in zip(*columns.values(), strict=True)
        ]
        self.places = self.place(*self.settings)
        # A run that failed is as bad as the worst that did not.
        self.finals = np.nan_to_num(self.returns[:, :, -1], nan=np.nanmin(self.returns[:, :, -1]))

    def place(self, *settings: dict[str, Any]) -> np.ndarray:
        return np.nan_to_num(places_of(self.keys, settings), nan=0.5)


def key_for(name: str, values: np.ndarray) -> Key:
    """The range that the table was drawn from. It is logarithmic if that spreads the values more evenly."""
    if len(choices := tuple(np.unique(values).tolist())) <= MOST_CHOICES:
        return Key(name, float, choices=choices, search=choices)
    low, middle, high = np.percentile(values, [0, 50, 100]).tolist()
    log = low > 0 and abs(math.log(middle / low) / math.log(high / low) - 0.5) < abs(
        (middle - low) / (high - low) - 0.5
    )
    return Key(name, float, search=(low, high), log=log)


def search(table: Table, seeds: np.ndarray, cost: int, generator: np.random.Generator) -> int:
    """The setting that it picks."""
    ledger, proposer = Ledger(None, 0, int(generator.integers(2**31))), Search(table.keys, {})
    trial, setting = Trial(BASELINE, {}, ""), int(generator.integers(len(table.settings)))
    uses, spent = Counter[int](), 0.0
    while True:
        if trial.role != REPEAT:
            trial.changes = table.settings[setting]
        ledger.trials.append(trial)
        # A setting that has used up the visible seeds meets them again.
        spent += train(ledger, trial, table.steps, table.returns[setting, seeds[uses[setting] % len(seeds)]])
        uses[setting] += 1
        budget = Budget(ledger, cost, spent)
        if budget.must_close or spent + 1 > cost + 1e-9:
            return table.settings.index(ledger.leader().changes)
        trial = proposer.propose(budget)
        distances = ((table.places - table.place(trial.changes)) ** 2).sum(axis=1)
        if trial.role != REPEAT and len(uses) < len(distances):
            distances[list(uses)] = np.inf
        setting = int(distances.argmin())


def train(ledger: Ledger, trial: Trial, steps: list[float], returns: np.ndarray) -> float:
    """Shows the stopping rule one evaluation after another. Returns the cost."""
    curve: list[tuple[float, float]] = []
    for step, value in zip(steps, returns.tolist(), strict=True):
        if math.isnan(value):
            trial.state, trial.role = "failed", SEARCH if trial.role == LOOK else trial.role
            return step / steps[-1]
        curve.append((step, value))
        if trial.role == LOOK and step < steps[-1] and looks.judge(ledger, trial, curve, steps[-1]):
            trial.state = "stopped"
            return step / steps[-1]
    trial.state, trial.seconds, trial.score, trial.rank = "finished", 1.0, value, [value]
    looks.record_end(ledger, trial, curve, steps[-1])
    trial.role = SEARCH if trial.role == LOOK else trial.role
    return 1.0


def test(
    finalist: np.ndarray, baseline: np.ndarray, confirm: int | None, most: int, generator: np.random.Generator
) -> tuple[bool, int]:
    """Whether it confirms, and its runs."""
    found = Trial(SEARCH, {"setting": "the pick"}, "", state="finished", score=0.0, rank=[0.0])
    ledger = Ledger(None, confirm, 0, trials=[Trial(BASELINE, {}, "", state="finished"), found])
    Confirmation(ledger).advance(most)
    while pending := ledger.pending:
        for trial in pending:
            trial.score = float(generator.choice(finalist if trial.role == FINALIST else baseline))
            trial.state, trial.rank = "finished", [trial.score]
        Confirmation(ledger).advance(most - (len(ledger.trials) - 2) // 2)
    return Confirmation(ledger).verdict().improved, len(ledger.trials) - 2


def replay(path: Path, replays: int) -> dict[tuple[str, ...], list[float]]:
    table, results = Table(path), defaultdict(list)
    count, seeds = table.finals.shape
    for number in range(replays):
        generator = np.random.default_rng([number, *path.name.encode()])
        seen, unseen = np.split(generator.permutation(seeds), [seeds // 2])
        truth = table.finals[:, unseen].mean(axis=1)
        scaled = (truth - np.median(truth)) / ((truth.max() - np.median(truth)) or 1)
        by_worth = np.argsort(truth, kind="stable")
        for cost in COSTS:
            pick = search(table, seen, cost, generator)
            results["search", str(cost), "ours"].append(scaled[pick])
            for name, runs in (("random", cost), ("random_at_twice_the_cost", 2 * cost)):
                # It is cheap, so it is averaged over many draws.
                for drawn in (generator.permutation(count)[:runs] for _ in range(20)):
                    results["search", str(cost), name].append(
                        scaled[drawn[table.finals[drawn, seen[0]].argmax()]]
                    )
            most = seeds_for(2 * cost)  # half of a campaign is kept for its test
            for label, quantile in BASELINES.items():
                baseline = by_worth[int(quantile * (count - 1))]
                ours, theirs = table.finals[pick, unseen], table.finals[baseline, unseen]
                for confirm in (None, 5):
                    kind = "sequential" if confirm is None else "five_seeds"
                    if truth[pick] > truth[baseline]:
                        confirmed, runs = test(ours, theirs, confirm, most, generator)
                        results["test", kind, f"confirmed after {cost}, against the {label}"].append(
                            confirmed
                        )
                        results["test", kind, "confirmed"].append(confirmed)
                        results["test", kind, "runs"].append(runs)
                    for same in (pick, baseline):
                        scores = table.finals[same]
                        results["test", kind, "false_claims"].append(
                            test(scores, scores, confirm, most, generator)[0]
                        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--replays", type=int, default=50, help="of each table")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if not (paths := sorted(arguments.folder.glob("*.npz"))):
        parser.error(f"{arguments.folder} has no .npz table")
    os.environ["OMP_NUM_THREADS"] = "1"  # a process for each core is faster than threads on small matrices
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        tables = list(pool.map(replay, paths, [arguments.replays] * len(paths)))
    means = {
        name: round(fmean(value for table in tables for value in table.get(name, [])), 4)
        for name in sorted({name for table in tables for name in table})
    }
    document: dict[str, Any] = {}
    for (part, group, name), mean in means.items():
        document.setdefault(part, {}).setdefault(group, {})[name] = mean
    document |= {name: document["test"]["sequential"].get(name) for name in ("confirmed", "false_claims")}
    if arguments.json:
        print(json.dumps({name: document[name] for name in ("search", "confirmed", "false_claims")}))
        return
    for path, table in zip(paths, tables, strict=True):
        picks = (f"{fmean(table[name]):.2f}" for name in means if name[0] == "search")
        print(f"{path.stem:36}", *picks)
    for name, mean in means.items():
        print(f"{', '.join(name)}: {mean:.3f}")


if __name__ == "__main__":
    main()
