"""How often a sample of runs finds the setting that matters most, and how often noise is called clear.

FOLDER holds ARLBench tables as .npz: `names` and `values` of the settings, and `returns` as
setting x seed x evaluation. A sample takes one seed of each of its settings. The yardstick is none of the
measures: it is the setting whose shuffling most hurts a forest that was fitted to the mean final returns of
the whole table, on held-out settings. It and fANOVA need scikit-learn, which the lab does not install.
"""

from __future__ import annotations

import argparse
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import optuna
from optuna.distributions import FloatDistribution
from optuna.importance import FanovaImportanceEvaluator, PedAnovaImportanceEvaluator
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.model_selection import KFold

from lab.analysis.importance import CLEAR, TOO_FEW, Effect, rank_settings
from lab.analysis.levels import Levels, ranks_of

SIZES = (10, 30, 100)
NOISE = "noise"


def yardstick(values: np.ndarray, means: np.ndarray) -> int:
    features, harm = np.nan_to_num(values, nan=-1.0), np.zeros(values.shape[1])
    for fitted, held in KFold(4, shuffle=True, random_state=0).split(features):
        forest = RandomForestRegressor(100, min_samples_leaf=3, random_state=0)
        forest.fit(features[fitted], means[fitted])
        harm += permutation_importance(forest, features[held], means[held], random_state=0).importances_mean
    return int(harm.argmax())


def ours(columns: dict[str, np.ndarray], scores: np.ndarray) -> list[Effect]:
    unset = {name: [None if np.isnan(one) else one for one in column] for name, column in columns.items()}
    return rank_settings({name: Levels.of(column) for name, column in unset.items()}, scores)


def correlation(columns: dict[str, np.ndarray], scores: np.ndarray) -> str:
    def strength(name: str) -> float:
        ranks = ranks_of(np.nan_to_num(columns[name], nan=-1.0))
        return float(np.nan_to_num(abs(np.corrcoef(ranks, ranks_of(scores))[0, 1])))

    return max(columns, key=strength)


def study_of(columns: dict[str, np.ndarray], scores: np.ndarray, ranges: dict) -> optuna.Study:
    study = optuna.create_study(direction="maximize")
    for run, score in enumerate(scores):
        values = {name: column[run] for name, column in columns.items() if not np.isnan(column[run])}
        known = {name: ranges[name] for name in values}
        study.add_trial(optuna.trial.create_trial(params=values, distributions=known, value=score))
    return study


def range_of(column: np.ndarray) -> FloatDistribution:
    """On a log scale if the table was drawn on one."""
    low, middle, high = np.nanpercentile(column, [0, 50, 100])
    return FloatDistribution(low, high, log=bool(low > 0 and middle < low + (high - low) / 4))


def replay(file: Path, replays: int, peers: bool, tally: dict[tuple[str, int], list[bool]]) -> None:
    table, random = np.load(file), np.random.default_rng(0)
    names, values, finals = list(map(str, table["names"])), table["values"], table["returns"][:, :, -1]
    # Every measure is told that a failed run is as bad as the worst.
    finals = np.nan_to_num(finals.astype(float), nan=np.nanmin(finals))
    truth = names[yardstick(values, finals.mean(axis=1))]
    ranges = dict(zip(names, map(range_of, values.T), strict=True))
    print(f"{file.stem}: {truth}", flush=True)
    for size in SIZES:
        for _ in range(replays):
            rows = random.choice(len(values), size, replace=False)
            scores = finals[rows, random.integers(finals.shape[1], size=size)]
            columns = dict(zip(names, values[rows].T, strict=True))
            top = ours(columns, scores)[0]
            picks = {"ours": top.key if top.verdict != TOO_FEW else None}
            picks["rank correlation"] = correlation(columns, scores)
            evaluators = {
                "PED-ANOVA": PedAnovaImportanceEvaluator(),
                "fANOVA": FanovaImportanceEvaluator(seed=0),
            }
            for label, evaluator in evaluators.items() if peers else ():
                try:
                    found = evaluator.evaluate(study_of(columns, scores, ranges))
                except RuntimeError:  # fANOVA refuses scores that are all the same
                    found = {}
                picks[label] = max(found, key=found.get, default=None)
            for label, pick in picks.items():
                tally[f"top is right: {label}", size].append(pick == truth)
            tally["our top is clear", size].append(top.verdict == CLEAR)
            if top.verdict == CLEAR:
                tally["right, when it is clear", size].append(top.key == truth)
            noisy = ours(columns | {NOISE: random.random(size)}, scores)
            tally["added noise is clear", size].append(
                any(e.key == NOISE and e.verdict == CLEAR for e in noisy)
            )
            shuffled = ours(columns, random.permutation(scores))
            tally["any is clear, scores shuffled", size].append(shuffled[0].verdict == CLEAR)


def at_scale(runs: int = 10_000, settings: int = 30) -> None:
    random = np.random.default_rng(0)
    values = random.random((settings, runs))
    scores = np.sin(3 * values[:10]).sum(axis=0) + random.normal(size=runs)
    levels = {str(place): Levels.of(column.tolist()) for place, column in enumerate(values)}
    started = time.process_time()
    clear = sum(effect.verdict == CLEAR for effect in rank_settings(levels, scores))
    seconds = time.process_time() - started
    print(f"\n{runs} runs, {settings} settings, 10 that matter: {clear} clear, {seconds:.2f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--replays", type=int, default=30)
    parser.add_argument("--no-optuna", action="store_true", help="its evaluators take most of the time")
    parser.add_argument("--half", choices=("tuning", "held-out"), help="every other table; by default both")
    options = parser.parse_args()
    optuna.logging.disable_default_handler()
    warnings.simplefilter("ignore")
    files = sorted(options.folder.glob("*.npz"))
    if not files:
        parser.error(f"{options.folder} holds no .npz tables")
    for half, tables in (("tuning", files[::2]), ("held-out", files[1::2])):
        if options.half not in (None, half):
            continue
        tally: dict[tuple[str, int], list[bool]] = defaultdict(list)
        for file in tables:
            replay(file, options.replays, not options.no_optuna, tally)
        print(f"\n{f'{half} tables, with runs':<34}" + "".join(f"{size:>8}" for size in SIZES))
        for label in dict.fromkeys(label for label, _ in tally):
            rates = (f"{np.mean(tally[label, size]):.1%}" if tally[label, size] else "n/a" for size in SIZES)
            print(f"{label:<34}" + "".join(f"{rate:>8}" for rate in rates), flush=True)
    at_scale()


if __name__ == "__main__":
    main()
