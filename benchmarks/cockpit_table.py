"""The cockpit's table in a real pseudo-terminal, on 10,000 PPO runs in which eight settings vary."""

from __future__ import annotations

import math
import random
import statistics
import sys
import time
from pathlib import Path

from cockpit import BARE_APP, SIZE, drain, first_paint, megabytes, report, wait_for
from common import LAB, command_seconds, lab, scratch_workspace

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from many_runs import Copier
from terminal import Terminal

from lab.store.catalog import read_run

RUNS, SEEDS, GROUP = 10_000, 5, 200
RANGES = {
    "learning_rate": (1e-5, 1e-1),
    "ent_coef": (1e-4, 0.2),
    "gamma": (0.9, 0.999),
    "gae_lambda": (0.8, 0.99),
    "clip_coef": (0.05, 0.4),
    "vf_coef": (0.2, 4),
    "max_grad_norm": (0.3, 4),
}
UP, DOWN, RIGHT, LEFT, PAGE_DOWN, PAGE_UP = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D", "\x1b[6~", "\x1b[5~"
QUIET_SECONDS = 0.25


def fill() -> None:
    """Half of the runs are in sweeps, and every config has five seeds."""
    template = read_run(Path(lab("run", "cartpole", "--set", "train.total_timesteps=20k")["dir"]))
    copier, chance = Copier(template), random.Random(0)
    for number in range(RUNS):
        if number % SEEDS == 0:
            drawn = {name: math.exp(chance.uniform(*map(math.log, ends))) for name, ends in RANGES.items()}
            sets = {f"train.{name}": float(f"{value:.3g}") for name, value in drawn.items()}
        row = {name: chance.random() for name in template.progress.metrics} | {
            "step": chance.randint(10**5, 10**6)
        }
        copier.add(
            sets | {"train.seed": number % SEEDS},
            500 * math.exp(-(math.log10(sets["train.learning_rate"] / 1e-3) ** 2)) * chance.uniform(0.7, 1),
            [row],
            group=f"sweep-{number // GROUP}" if number < RUNS // 2 else None,
            tags=["keep"] * (number % 97 == 0),
            why=f"Trial {number}",
            log="the last line\n",
            seconds=chance.randint(30, 900),
        )


def until_painted(terminal: Terminal, keys: str) -> float:
    """Seconds from the keys to the last byte of their paint."""
    started = last = time.perf_counter()
    terminal.send(keys)
    while last == started or time.perf_counter() - last < QUIET_SECONDS:
        # The gauges are hidden beside the table, so nothing else paints.
        if terminal.read(0.002):
            last = time.perf_counter()
        if time.perf_counter() - started > 30:
            sys.exit(f"{keys!r} painted nothing")
    return last - started


def time_filters(terminal: Terminal) -> list[float]:
    """Each is pasted, so that it is applied whole, to all the runs."""
    seconds = []
    for text in ("0.01", "sweep-7", "ent_coef 0.002", "keep", "learning_rate < 0.003 and score > 300") * 2:
        until_painted(terminal, "/")
        terminal.send(f"\x1b[200~{text}\x1b[201~")
        seconds.append(wait_for(terminal, f"of {RUNS}".encode()))
        drain(terminal, 0.3)
        until_painted(terminal, "\x1b")
    return seconds


def main() -> None:
    with scratch_workspace():
        fill()
        cockpit, bare_app, words = (
            [LAB, "tui"],
            [sys.executable, "-c", BARE_APP],
            (b"Runs 10000", b"the last line"),
        )
        with Terminal(cockpit, SIZE) as terminal:
            print(f"with no cache yet: first paint {wait_for(terminal, *words):.2f} s", end=", ")
            terminal.send("7")
            later = wait_for(terminal, b"ent_coef", b"fold seeds")
            print(f"the table {later:.2f} s later, {megabytes(terminal):.0f} MB")
            terminal.send("q")
            drain(terminal, 1)
        pairs = [(first_paint(cockpit, *words), first_paint(bare_app, b"the bare app")) for _ in range(9)]
        ours, bare = map(statistics.median, zip(*pairs, strict=True))
        print(f"first paint with runs and log: {ours:.2f} s, bare app {bare:.2f} s, ratio {ours / bare:.2f}")
        with Terminal(cockpit, SIZE) as terminal:
            wait_for(terminal, *words)
            drain(terminal, 3)
            print(f"opening the table: {until_painted(terminal, '7'):.2f} s")
            moves = {
                "a line": [DOWN] * 70 + [UP] * 10,
                "a page": [PAGE_DOWN] * 15 + [PAGE_UP] * 5,
                "a column": [LEFT] * 8 + [RIGHT] * 8,
                "a mark": [" "] * 10,
            }
            timed = {name: [until_painted(terminal, key) for key in keys] for name, keys in moves.items()}
            for name, seconds in {**timed, "all": [one for each in timed.values() for one in each]}.items():
                report(f"key to paint, {name}", seconds)
            until_painted(terminal, "u")
            sorts = []
            for _ in range(8):
                sorts += [until_painted(terminal, "s"), until_painted(terminal, "s")]
                until_painted(terminal, LEFT)
            folds = [until_painted(terminal, "f") for _ in range(9)]
            for name, seconds in {"sort": sorts, "filter": time_filters(terminal), "fold": folds}.items():
                median, worst = 1e3 * statistics.median(seconds), 1e3 * max(seconds)
                print(f"{name}: median {median:.0f} ms, worst {worst:.0f} ms")
            for key in "A8214\x1b7":
                terminal.send(key)
                drain(terminal, 4)
            print(f"with all marked, in Impact, Compare and Labbook too: {megabytes(terminal):.0f} MB")
            terminal.send("q")
            drain(terminal, 1)
        top = command_seconds("ls", "--table", "--sort", "score", "--limit", "20")
        print(f"lab ls --table --sort score --limit 20: {top:.2f} s")


if __name__ == "__main__":
    main()
