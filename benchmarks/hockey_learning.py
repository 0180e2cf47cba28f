"""Trains the hockey baselines, and plays the self-play agent against those that it never met.

    python benchmarks/hockey_learning.py WORKSPACE [BASELINE:SEED ...]

Runs that the workspace already holds are reused. The `hockey` package must be importable.
"""

from __future__ import annotations

import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

from common import lab

RUNS = (
    *(f"{baseline}:{seed}" for baseline in ("td3_hockey", "hockey_ppo") for seed in (1, 2, 3)),
    "td3_quick:1",
    "td3_selfplay:1",
)
GAMES = 1000


def trained(name: str) -> dict[str, Any]:
    baseline, seed = name.split(":")
    name = f"{baseline}-{seed}"
    known = [run for run in lab("ls") if run["name"] == name and run["state"] == "finished"]
    sets = ["--set", f"train.seed={seed}", "--set", "eval.also_official=false"]
    return known[-1] if known else lab("run", baseline, "--name", name, *sets)


def seconds_taken(run: dict[str, Any]) -> int:
    return (datetime.fromisoformat(run["ended_at"]) - datetime.fromisoformat(run["started_at"])).seconds


def outcome(run: str, opponent: str, backend: str) -> str:
    sets = ["--set", f"eval.opponent={opponent}", "--set", f"eval.backend={backend}"]
    scores = lab("eval", run, "--episodes", GAMES, "--seed", 7, *sets)["metrics"]
    return "/".join(f"{100 * scores[f'{name}_rate']:.1f}" for name in ("win", "draw", "loss"))


def main(workspace: str, *names: str) -> None:
    os.environ["LAB_WORKSPACE"] = str(Path(workspace).resolve())
    runs = [trained(name) for name in names or RUNS]  # first, so that no scoring disturbs their clocks
    for run in runs:
        print(
            f"{run['name']}: {seconds_taken(run)} s from launch to score; won/drew/lost, in percent:",
            flush=True,
        )
        rivals = [other["name"] for other in runs if other["name"].startswith(("td3_hockey", "hockey_ppo"))]
        for bot in ("weak", "strong"):
            official, ours = (outcome(run["name"], bot, backend) for backend in ("official", "fast"))
            print(f"  v {bot}: {official} in the official game, {ours} in ours", flush=True)
        for rival in rivals if run["name"].startswith("td3_selfplay") else ():
            print(f"  v {rival}: {outcome(run['name'], rival, 'fast')} in ours", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
