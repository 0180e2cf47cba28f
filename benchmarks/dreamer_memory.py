"""Resident memory of a `dreamer_hockey` run, from when its replay is full, checkpoints included."""

from __future__ import annotations

import json
import time
from pathlib import Path
from statistics import median

import psutil
from common import lab, scratch_workspace

BUFFER, EPISODES = 40_960, 3000
SETTINGS = {
    "train.buffer_size": BUFFER,
    "train.total_timesteps": 1_000_000,
    "train.warmup_steps": 30_000,
    "train.report_interval": 1000,
    "eval.interval": 35_000,
    "eval.episodes": 20,
    "eval.final_episodes": 20,
}


def latest(metrics: Path) -> dict[str, float]:
    lines = metrics.read_text().split("\n")[:-1] if metrics.exists() else []
    return {name: value for line in lines[-2:] for name, value in json.loads(line).items()}


def watch(run_id: str, metrics: Path) -> list[tuple[float, int]]:
    """Episodes since the replay filled, and the bytes of the runner's children at the time."""
    while latest(metrics).get("replay_size", 0) < BUFFER:
        run = lab("show", run_id)
        if run["state"] not in ("queued", "running"):
            raise SystemExit(f"the run {run['state']}: {run['reason']}")
        time.sleep(2)
    (job,), readings = psutil.Process(lab("show", run_id)["pid"]).children(), []
    start = latest(metrics)["episodes"]
    while (played := latest(metrics)["episodes"] - start) < EPISODES:
        readings.append((played, job.memory_info().rss))
        time.sleep(0.2)
    return readings


def main() -> None:
    with scratch_workspace():
        run = lab(
            "run", "dreamer_hockey", "--detach", *(f"--set={key}={value}" for key, value in SETTINGS.items())
        )
        try:
            readings = watch(run["run_id"], Path(run["dir"]) / "metrics.jsonl")
        finally:
            lab("stop", run["run_id"])
    tenths = [
        median(size for played, size in readings if 10 * played // EPISODES == tenth) for tenth in range(10)
    ]
    sizes = [size for _, size in readings]
    print(f"MB in each tenth of {EPISODES} episodes:", *(f"{size / 1e6:.1f}" for size in tenths))
    drift, span = tenths[-1] / tenths[0] - 1, max(sizes) / min(sizes) - 1
    print(f"last tenth over first {drift:+.1%}, most over least {span:+.1%}")


if __name__ == "__main__":
    main()
