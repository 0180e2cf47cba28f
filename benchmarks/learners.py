"""TD3 beside the fastest peers, and start-up beside importing PyTorch, in alternating pairs. For Linux.

    python benchmarks/learners.py PYTHON [updates | launch | pendulum ...]

PYTHON has `sbx-rl` and `rltools[mkl]`. Everything runs on one core. Our side is always a whole `lab run`,
and its speeds are read from the run's rows.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import learner_peers as peers
from common import lab, metric_rows, scratch_workspace

from engines.gym.evaluation import episode_seeds

PAIRS, EPISODES, EVAL_SEED = 5, 50, 7
# Longer than a supervisor lingers, so that every run starts its own.
REST_SECONDS = 3
Side = Callable[[int], float]


def compare(name: str, ours: Side, theirs: Side, pairs: int = PAIRS) -> None:
    """Each side takes a seed."""
    figures = [(ours(seed), theirs(seed)) for seed in range(1, pairs + 1)]
    ratios, (own, peer) = [a / b for a, b in figures], map(statistics.median, zip(*figures, strict=True))
    print(
        f"{name}: {own:,.2f} against {peer:,.2f}; ratio {statistics.median(ratios):.2f} "
        f"({min(ratios):.2f} to {max(ratios):.2f})",
        flush=True,
    )


def peer(python: str, *arguments: object) -> float:
    command = [python, peers.__file__, *map(str, arguments)]
    return float(subprocess.check_output(command, text=True).rpartition("result ")[2].split()[0])


def run(baseline: str, sets: dict[str, Any]) -> tuple[dict[str, Any], float]:
    """With its seconds from launch to score."""
    time.sleep(REST_SECONDS)
    started = time.perf_counter()
    done = lab("run", baseline, *(f"--set={key}={value}" for key, value in sets.items()))
    return done, time.perf_counter() - started


def fresh(side: Side) -> Side:
    return scratch_workspace()(side)


def updates(python: str) -> None:
    def ours(width: int, copies: int, count: int, seed: int) -> float:
        sets = {"train.total_timesteps": 2 * peers.WARMUP_STEPS + count, "train.seed": seed}
        sets |= {"train.warmup_steps": peers.WARMUP_STEPS, "train.batch_size": peers.BATCH}
        sets |= {"actor.hidden_size": width, "critic.hidden_size": width, "env.num_envs": copies}
        sets |= {"train.steps_per_update": 1, "train.n_step": 1, "eval.interval": 10**6}
        sets |= {"vec.normalize_obs": "false", "vec.normalize_reward": "false"}
        first, *_, last = (row for row in metric_rows(run("td3_pendulum", sets)[0]) if row.get("updates"))
        return float((last["updates"] - first["updates"]) / (last["time"] - first["time"]))

    def theirs(width: int, copies: int, count: int, _: int) -> float:
        return peer(python, "sbx_updates_per_second", width, copies, count)

    for width, count in ((64, 6144), (256, 768)):
        for copies in (1, peers.UPDATES_IN_A_CALL):
            sides = (partial(side, width, copies, count) for side in (fresh(ours), theirs))
            compare(f"TD3 updates/s against SBX, 2x{width}, {copies} environments", *sides, 3)


def launch(_: str) -> None:
    def one_batch(seed: int) -> float:
        return run("drone_quick", {"train.total_timesteps": 8192, "train.seed": seed})[1]

    def import_torch(_: int) -> float:
        time.sleep(REST_SECONDS)
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import torch"], check=True)
        return time.perf_counter() - started

    compare("seconds for one batch, against importing torch", fresh(one_batch), import_torch)


def pendulum(python: str) -> None:
    def ours(seed: int) -> float:
        """The baseline as it is, evaluated more often, with no evaluation on the clock."""
        sets = {"train.seed": seed, "eval.interval": 1000, "eval.interval_growth": 0}
        rows = metric_rows(run("td3_pendulum", sets | {"eval.episodes": EPISODES, "eval.seed": EVAL_SEED})[0])
        seconds = rows[0]["step"] / rows[0]["sps"]
        for before, row in pairwise(rows):
            if row.get("eval/mean_reward", -float("inf")) >= peers.SOLVED:
                return float(seconds)
            seconds += row["time"] - before["time"] if row["step"] > before["step"] else 0
        return float("inf")

    def theirs(seed: int) -> float:
        return peer(python, "rltools_seconds_to_solve", seed, *episode_seeds("td3", EVAL_SEED, EPISODES))

    compare(f"seconds to {peers.SOLVED} on Pendulum, against RLtools", fresh(ours), theirs)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (updates, launch, pendulum)}
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    for name in sys.argv[2:] or parts:
        parts[name](sys.argv[1])
