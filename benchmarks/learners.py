"""TD3 and PPO beside the fastest peers, and beside the first release, in alternating pairs. For Linux.

    python benchmarks/learners.py PYTHON [updates | drone | launch | hockey | pendulum ...]

PYTHON has `sbx-rl` and `rltools[mkl]`. Everything but `hockey` runs on one core. Our side is always a whole
`lab run`, and its speeds are read from the run's rows.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import learner_peers as peers
from common import lab, metric_rows, scratch_workspace

from engines.gym.evaluation import episode_seeds

RELEASE = "eaa2898"
PAIRS, GAMES, EPISODES, EVAL_SEED = 5, 1000, 50, 7
CORES = sorted(os.sched_getaffinity(0))
# Longer than a supervisor lingers, so that every run starts its own.
REST_SECONDS = 3
Side = Callable[[int], float]


def compare(name: str, ours: Side, theirs: Side, target: str, pairs: int = PAIRS) -> None:
    """Each side takes a seed."""
    figures = [(ours(seed), theirs(seed)) for seed in range(1, pairs + 1)]
    ratios, (own, peer) = [a / b for a, b in figures], map(statistics.median, zip(*figures, strict=True))
    print(
        f"{name}: {own:,.2f} against {peer:,.2f}; ratio {statistics.median(ratios):.2f} "
        f"({min(ratios):.2f} to {max(ratios):.2f}), target {target}",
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


@contextmanager
def release() -> Iterator[Callable[[Side], Side]]:
    """Yields what makes a side run that commit's code, with these libraries."""

    def under_release(side: Side) -> Side:
        def measure(seed: int) -> float:
            with scratch_workspace():
                os.environ["PYTHONPATH"] = folder
                try:
                    return side(seed)
                finally:
                    del os.environ["PYTHONPATH"]

        return measure

    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield under_release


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

    for width, count, target in ((64, 6144, "1.0"), (256, 768, "1.2")):
        for copies in (1, peers.UPDATES_IN_A_CALL):
            sides = (partial(side, width, copies, count) for side in (fresh(ours), theirs))
            compare(f"TD3 updates/s against SBX, 2x{width}, {copies} environments", *sides, target, 3)


def drone(_: str) -> None:
    def steps_per_second(seed: int) -> float:
        """From the first batch to the last, with the evaluations in between."""
        done = run("drone_quick", {"train.seed": seed})[0]
        first, *_, last = (row for row in metric_rows(done) if "epoch" in row)
        speed = float((last["step"] - first["step"]) / (last["time"] - first["time"]))
        print(f"  seed {seed}: {speed:,.0f} steps/s, success_rate {done['score']:.3f}", flush=True)
        return speed

    with release() as under_release:
        sides = fresh(steps_per_second), under_release(steps_per_second)
        compare(f"drone_quick, steps/s against {RELEASE}", *sides, "2.5")


def launch(_: str) -> None:
    def one_batch(seed: int) -> float:
        return run("drone_quick", {"train.total_timesteps": 8192, "train.seed": seed})[1]

    def import_torch(_: int) -> float:
        time.sleep(REST_SECONDS)
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import torch"], check=True)
        return time.perf_counter() - started

    compare("seconds for one batch, against importing torch", fresh(one_batch), import_torch, "at most 2")


def hockey(_: str) -> None:
    def seconds(seed: int) -> float:
        done, taken = run("td3_hockey", {"train.seed": seed, "eval.also_official": "false"})
        scores = [
            lab("eval", done["run_id"], "--episodes", GAMES, "--seed", 7, f"--set=eval.opponent={bot}")
            for bot in ("weak", "strong")
        ]
        short = ", which misses 99%" * any(score["metrics"]["win_rate"] < 0.99 for score in scores)
        won = " and ".join(f"{score['metrics']['win_rate']:.1%}" for score in scores)
        print(f"  seed {seed}: {taken:.0f} s, wins {won} against the two bots{short}", flush=True)
        return taken

    os.sched_setaffinity(0, CORES[-2:])
    with release() as under_release:
        fresh(compile_hockey)(0)
        under_release(compile_hockey)(0)
        sides = fresh(seconds), under_release(seconds)
        compare(f"seconds for td3_hockey, against {RELEASE}", *sides, "at most 0.5", 3)


def compile_hockey(_: int) -> float:
    return run("td3_hockey", {"train.total_timesteps": 60_000, "eval.also_official": "false"})[1]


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

    compare(f"seconds to {peers.SOLVED} on Pendulum, against RLtools", fresh(ours), theirs, "at most 2")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (updates, drone, launch, hockey, pendulum)}
    for name in sys.argv[2:] or parts:
        os.sched_setaffinity(0, CORES[-1:])
        parts[name](sys.argv[1])
