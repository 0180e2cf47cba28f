"""Whole `learn` calls beside Stable-Baselines3's: `python benchmarks/mlx_speed.py [--peer PYTHON] [PPO ...]`

Both take their default settings, which are the same, each in a process of its own. Ours has nothing set, as
in a plain script, and Stable-Baselines3 has one thread, its best. They take turns with new models, after a
short call that is not timed. A ratio is the median of the pairs'. They are timed on one core, alone on two,
and on two of which another process keeps one busy. Last, new processes start with an empty kernel cache.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

OURS, PEER = "engines.mlx_baselines", "stable_baselines3"
PAIRS, COLD_PAIRS = 5, 3
SETTINGS = ("OMP_", "GOMP_", "MKL_", "OPENBLAS_", "GOTO_", "VECLIB_", "MLX_")


class Case(NamedTuple):
    env: str
    first_steps: int
    steps: int
    """Enough for a hundred updates."""


CASES = {
    "PPO": Case("CartPole-v1", 2048, 2048),
    "A2C": Case("CartPole-v1", 10, 2000),
    "DQN": Case("CartPole-v1", 120, 4000),
    "SAC": Case("Pendulum-v1", 104, 250),
    "TD3": Case("Pendulum-v1", 104, 250),
}
Timing = dict[str, Any]
Learn = Callable[[int, int], Timing]


def serve(package: str, name: str) -> None:
    """One side. For each line of steps and seed, it trains a new model and answers with the times."""
    algorithm = getattr(importlib.import_module(package), name)
    for line in sys.stdin:
        steps, seed = json.loads(line)
        model = algorithm("MlpPolicy", CASES[name].env, seed=seed, device="cpu")
        print(json.dumps(timed(model, steps, package)), flush=True)


def timed(model: Any, steps: int, package: str) -> Timing:
    updates: list[float] = []

    def note(*_: Any) -> None:
        updates.append(time.perf_counter() - started)

    if package == OURS:
        model.update.after_each = note
    else:
        getattr(model, "critic", model.policy).optimizer.register_step_post_hook(note)
    started, cpu = time.perf_counter(), time.process_time()
    model.learn(steps)
    return {"wall": time.perf_counter() - started, "cpu": time.process_time() - cpu, "updates": updates}


@contextmanager
def process(command: Sequence[str], cores: Sequence[int], **settings: str) -> Iterator[subprocess.Popen[str]]:
    plain = {name: value for name, value in os.environ.items() if not name.startswith(SETTINGS)}
    with subprocess.Popen(
        command,
        env=plain | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=partial(os.sched_setaffinity, 0, cores) if cores else None,
    ) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def side(python: str, package: str, name: str, cores: Sequence[int], **settings: str) -> Iterator[Learn]:
    with process([python, __file__, "--serve", package, name], cores, **settings) as child:

        def learn(steps: int, seed: int) -> Timing:
            print(json.dumps([steps, seed]), file=child.stdin, flush=True)
            if not (answer := child.stdout and child.stdout.readline()):
                raise SystemExit(f"{package} failed under {python}; its error is above")
            return dict(json.loads(answer))

        yield learn


@contextmanager
def sides(name: str, peer: str, cores: Sequence[int], **ours: str) -> Iterator[tuple[Learn, Learn]]:
    with (
        side(sys.executable, OURS, name, cores, **ours) as first,
        side(peer, PEER, name, cores, OMP_NUM_THREADS="1") as second,
    ):
        yield first, second


def compare(name: str, peer: str, cores: Sequence[int], clock: str, busy: bool) -> str:
    case = CASES[name]
    # It also ends if this process is killed.
    spin = [sys.executable, "-c", f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"]
    with sides(name, peer, cores) as pair:
        for learn in pair:
            learn(case.first_steps, 0)
        with process(spin, cores[-1:]) if busy else nullcontext():
            rounds = [[learn(case.steps, seed)[clock] for learn in pair] for seed in range(PAIRS)]
    ours, theirs = (case.steps / statistics.median(column) for column in zip(*rounds, strict=True))
    ratios = [second / first for first, second in rounds]
    return (
        f"{ours:.0f} steps/s against {theirs:.0f}, {statistics.median(ratios):.2f} times as fast "
        f"({min(ratios):.2f} to {max(ratios):.2f})"
    )


def cold_start(name: str, peer: str, cores: Sequence[int]) -> str:
    rounds = []
    for seed in range(COLD_PAIRS):
        with (
            tempfile.TemporaryDirectory() as empty,
            sides(name, peer, cores, MLX_CPU_CACHE_DIR=empty) as pair,
        ):
            rounds.append([learn(CASES[name].steps, seed)["updates"] for learn in pair])
    first, hundredth = (
        " against ".join(
            f"{statistics.median(times[index] for times in column):.1f} s"
            for column in zip(*rounds, strict=True)
        )
        for index in (0, 99)
    )
    return f"first update after {first}, hundredth after {hundredth}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "algorithms", nargs="*", metavar="ALGORITHM", help=f"of {', '.join(CASES)}; all if none"
    )
    parser.add_argument(
        "--peer", default=sys.executable, metavar="PYTHON", help="one that has Stable-Baselines3"
    )
    parser.add_argument(
        "--cpu-time", action="store_true", help="for a loaded machine: one core's CPU time only"
    )
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if unknown := set(given.algorithms) - set(CASES):
        parser.error(f"there is no {', '.join(sorted(unknown))}; choose from {', '.join(CASES)}")
    if given.serve:
        serve(given.serve, *given.algorithms)
        return
    from engines.mlx_baselines.common.backend import BLAS

    # macOS cannot pin a process, so there both sides have the whole machine.
    cores = sorted(os.sched_getaffinity(0))[-2:] if hasattr(os, "sched_getaffinity") else []
    print(f"BLAS: {BLAS.name}")
    for name in given.algorithms or CASES:
        pairs = partial(compare, name, given.peer, clock="cpu" if given.cpu_time else "wall")
        if cores:
            print(f"{name} on one core: {pairs(cores[-1:], busy=False)}", flush=True)
        if given.cpu_time:
            continue
        if len(cores) != 1:
            print(f"{name} alone: {pairs(cores, busy=False)}", flush=True)
            print(f"{name} beside a busy core: {pairs(cores, busy=True)}", flush=True)
        print(f"{name} with no cached kernels: {cold_start(name, given.peer, cores)}", flush=True)


if __name__ == "__main__":
    main()
