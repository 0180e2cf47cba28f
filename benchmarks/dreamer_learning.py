"""Score, time and learning curve of Dreamer's baselines, seed by seed.

CPU time comes from the run's gauges. On a busy machine it is the fairer figure, as a run uses one thread.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from common import lab, scratch_workspace


def rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def cpu_seconds(run_dir: Path, until: float = np.inf) -> float:
    gauges = [row for row in rows(run_dir / "gauges.jsonl") if row["time"] <= until]
    lasted = np.diff([0, *(row["time"] for row in gauges)])
    return float(lasted @ [row.get("cpu", 0) / 100 for row in gauges])


def train(baseline: str, seed: int, sets: list[str]) -> float:
    started = time.perf_counter()
    run = lab("run", baseline, *(f"--set={setting}" for setting in (f"train.seed={seed}", *sets)))
    seconds, folder, scores = time.perf_counter() - started, Path(run["dir"]), run["eval"]
    metric = "win_rate" if "win_rate" in scores["metrics"] else "mean_reward"
    latest: dict[str, Any] = {}
    for row in rows(folder / "metrics.jsonl"):
        latest |= row
        if f"eval/{metric}" in row:
            print(
                f"  {row['step']:>9,} steps {latest['updates']:>6,.0f} updates "
                f"{cpu_seconds(folder, row['time']):>5.0f} s of CPU: {row[f'eval/{metric}']:.3f}"
            )
    score, (low, high) = scores["metrics"][metric], scores["intervals"][metric]
    print(
        f"{baseline} seed {seed}: {metric} {score:.3f} [{low:.3f}, {high:.3f}] over {scores['episodes']} "
        f"episodes, in {seconds:.0f} s ({cpu_seconds(folder):.0f} s of CPU)",
        flush=True,
    )
    return float(score)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baselines", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--workspace", help="keep the runs here")
    arguments = parser.parse_args()
    if arguments.workspace:
        os.environ["LAB_WORKSPACE"] = arguments.workspace
    with nullcontext() if arguments.workspace else scratch_workspace():
        for baseline in arguments.baselines:
            scores = [train(baseline, seed, arguments.set) for seed in arguments.seeds]
            print(f"{baseline}: median {statistics.median(scores):.3f}", flush=True)


if __name__ == "__main__":
    main()
