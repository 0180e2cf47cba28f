"""What `train.threads = 0` picks, against each fixed count: `python benchmarks/threads.py [--busy]`

Figures are steps a second, as the median of runs that take turns. --busy has another process load a core.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
from typing import Any

from common import lab, metric_rows, scratch_workspace

from engines.host import usable_cores

ROUNDS = 2
QUIET = {"train.device": "cpu", "eval.interval": 10**9, "eval.episodes": 1, "eval.final_episodes": 1}


def td3(width: int, steps: int) -> dict[str, Any]:
    sizes = {"actor.hidden_size": width, "critic.hidden_size": width, "train.batch_size": 256}
    return sizes | {"train.total_timesteps": steps, "train.warmup_steps": 256, "train.report_interval": 256}


CASES: list[tuple[str, dict[str, Any]]] = [
    ("td3_pendulum", td3(64, 24_000)),
    ("td3_pendulum", td3(128, 12_000)),
    ("td3_pendulum", td3(256, 4_000)),
    ("td3_pendulum", td3(512, 1_500)),
    ("cartpole", {"train.total_timesteps": 20_480}),
    ("hockey_ppo", {"train.total_timesteps": 327_680}),
    ("drone_quick", {"train.total_timesteps": 327_680}),
    ("dreamer_pendulum", {"train.total_timesteps": 3_000, "train.report_interval": 100}),
]


def steps_per_second(baseline: str, sets: dict[str, Any]) -> float:
    """Over the later two thirds of a run, which hold no warm-up."""
    done = lab("run", baseline, *(f"--set={key}={value}" for key, value in (QUIET | sets).items()))
    first, *_, last = (row for row in metric_rows(done)[:-1] if row["step"] >= done["steps"] / 3)
    return float((last["step"] - first["step"]) / (last["time"] - first["time"]))


def main() -> None:
    counts = [0, *(count for count in (1, 2, 4, 8) if count <= usable_cores())]
    for baseline, sets in CASES:
        rounds = [
            [steps_per_second(baseline, sets | {"train.threads": count}) for count in counts]
            for _ in range(ROUNDS)
        ]
        auto, *fixed = map(statistics.median, zip(*rounds, strict=True))
        listed = ", ".join(f"{count}: {speed:,.0f}" for count, speed in zip(counts[1:], fixed, strict=True))
        name = f"{baseline} {sets.get('actor.hidden_size', '')}".strip()
        print(f"{name}: auto {auto:,.0f}, {auto / max(fixed):.2f} of the best fixed ({listed})", flush=True)


if __name__ == "__main__":
    load = [sys.executable, "-c", f"while {'--busy' in sys.argv}: pass"]
    with scratch_workspace(), subprocess.Popen(load) as other:
        try:
            main()
        finally:
            other.kill()
