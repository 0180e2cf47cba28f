"""Whole `learn` calls beside Stable-Baselines3's: `python benchmarks/mlx_speed.py [--cpu-time] [PPO ...]`

Both take their default settings, which are the same, on one thread pinned to one core. They take turns, and
each figure is the median of three new models. A short call comes first, which compiles MLX's kernels if the
cache lacks them; its time is shown apart.
"""

from __future__ import annotations

import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

REPEATS = 3
# The environment, the steps of the first call and of each timed one, and the ratio to reach.
CASES = {
    "PPO": ("CartPole-v1", 2048, 2048, 2.5),
    "A2C": ("CartPole-v1", 10, 2000, 2.5),
    "DQN": ("CartPole-v1", 120, 4000, 1.5),
    "SAC": ("Pendulum-v1", 104, 250, 1.0),
    "TD3": ("Pendulum-v1", 104, 250, 1.0),
}


def seconds_to_learn(algorithm: Any, env: str, steps: int, seed: int, clock: Callable[[], float]) -> float:
    model = algorithm("MlpPolicy", env, seed=seed, device="cpu")
    started = clock()
    model.learn(steps)
    return clock() - started


def main(arguments: list[str]) -> None:
    if hasattr(os, "sched_setaffinity") and "--cpu-time" not in arguments:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    import stable_baselines3

    from engines import mlx_baselines
    from engines.mlx_baselines.common.backend import BLAS

    clock = time.process_time if "--cpu-time" in arguments else time.perf_counter
    print(f"BLAS: {BLAS.name}")
    for name in [name for name in CASES if name in arguments] or CASES:
        env, first_steps, steps, target = CASES[name]
        pair = getattr(mlx_baselines, name), getattr(stable_baselines3, name)
        first, _ = (seconds_to_learn(each, env, first_steps, 0, time.perf_counter) for each in pair)
        rounds = [
            [seconds_to_learn(each, env, steps, seed, clock) for each in pair] for seed in range(REPEATS)
        ]
        ours, theirs = (statistics.median(column) for column in zip(*rounds, strict=True))
        print(
            f"{name}, {steps} steps: {steps / ours:.0f} steps/s against {steps / theirs:.0f}, "
            f"{theirs / ours:.2f} times as fast (target {target}); first call {first:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
