"""How many more runs a campaign gets through with `max_parallel = "auto"` than with 1.

The ceiling is what the machine itself gains from one copy of the script on each core, with no lab.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from common import lab, scratch_workspace

from lab.system.machine import cores

REPORTS, CEILING_SECONDS = 40, 5.0
# Each does the same work whatever its settings, and has no score before its end, so none is cut short.
FRAME = """
import json, sys, time
{start}
rounds, lr, began = int(sys.argv[1]), float(sys.argv[2]), time.perf_counter()
for step in range(1, {reports} + 1):
    for _ in range(rounds):
        {work}
    print(json.dumps({{"step": step, "loss": 1 / step}}))
print(json.dumps({{"step": step, "score": -abs(lr - 0.003), "worked": time.perf_counter() - began}}))
"""
NETWORK = """
import torch
from torch import nn
network = nn.Sequential(nn.Linear(32, 128), nn.Tanh(), nn.Linear(128, 128), nn.Tanh(), nn.Linear(128, 4))
optimiser, batch = torch.optim.Adam(network.parameters()), torch.randn(256, 32)
"""
CONFIG = """
engine = "command"
env_name = "parallel"
command = {command}
objective = "score"
[train]
lr = 0.01
[knobs]
"train.lr" = {{ min = 1e-5, max = 1.0, log = true }}
"""


class Case(NamedTuple):
    title: str
    start: str
    work: str
    runs: int
    seconds: float
    """Of work in each run, after its imports. Real runs are longer, and lose less to starting."""


CASES = {
    "plain": Case("one thread", "", "sum(n * n for n in range(20_000))", 8, 13.0),
    "torch": Case(
        "PyTorch, unmodified",
        NETWORK,
        "optimiser.zero_grad(); network(batch).square().mean().backward(); optimiser.step()",
        6,
        5.0,
    ),
}


def at_once(command: list[str], copies: int, **variables: str) -> float:
    started = time.perf_counter()
    running = [
        subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | variables)
        for _ in range(copies)
    ]
    if any(process.wait() for process in running):
        sys.exit(f"{command[1]} failed")
    return time.perf_counter() - started


def rounds_a_second(command: list[str]) -> float:
    rounds = 20
    printed = subprocess.run([*command, str(rounds), "0.01"], capture_output=True, check=True).stdout
    return rounds / float(json.loads(printed.splitlines()[-1])["worked"])


def runs_a_minute(command: list[str], runs: int, max_parallel: int | str) -> float:
    """From typing the command to its end, in a workspace that has seen nothing."""
    with scratch_workspace() as root:
        (root / "lab.toml").write_text(f"max_parallel = {json.dumps(max_parallel)}\n")
        (config := root / "parallel.toml").write_text(
            CONFIG.format(command=json.dumps([*command, "{train.lr}"]))
        )
        started = time.perf_counter()
        lab("autopilot", config, "--runs", runs, "--confirm", 0)
        seconds = time.perf_counter() - started
        return 60 * sum(run["steps"] for run in lab("ls")) / REPORTS / seconds


def measure(case: Case, script: Path) -> str:
    script.write_text(FRAME.format(start=case.start, work=case.work, reports=REPORTS))
    rate = rounds_a_second(program := [sys.executable, str(script)])
    command, shorter = (
        [*program, str(math.ceil(rate * seconds))]
        for seconds in (case.seconds, min(case.seconds, CEILING_SECONDS))
    )
    alone = at_once([*shorter, "0.01"], 1)
    ceiling = cores() * alone / at_once([*shorter, "0.01"], cores(), OMP_NUM_THREADS="1")
    one, auto = (runs_a_minute(command, case.runs, setting) for setting in (1, "auto"))
    figures = f"{one:.1f} | {auto:.1f} | {auto / one:.2f} | {ceiling:.2f}"
    return f"| {case.title} | {case.runs} of {case.seconds:g} s | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CASES)
    parser.add_argument("--runs", type=int, help="in each campaign")
    parser.add_argument("--seconds", type=float, help="of work in each run")
    options = parser.parse_args()
    given = {name: value for name in ("runs", "seconds") if (value := getattr(options, name))}
    print(f"{cores()} cores\n")
    print('| Script | Runs | A minute, with 1 | With "auto" | Ratio | Ceiling |\n|---|---|---|---|---|---|')
    with tempfile.TemporaryDirectory() as folder:
        for name in [options.only] if options.only else CASES:
            print(measure(CASES[name]._replace(**given), Path(folder, f"train_{name}.py")), flush=True)


if __name__ == "__main__":
    main()
