"""A campaign of 30 minutes on Gymnasium's lunar lander, from deliberately poor settings.

It needs the `box2d` package, and exits with 1 unless it ends confirmed.
"""

from __future__ import annotations

import sys
import time
from collections import Counter
from pathlib import Path

from common import kept_workspace, lab

POOR = {"learning_rate": 2e-5, "ent_coef": 0.1, "gamma": 0.9, "total_timesteps": 250_000}


def main() -> None:
    with kept_workspace(__doc__) as workspace:
        (workspace / "lab.toml").write_text('max_parallel = "auto"\n')
        settings = [word for name, value in POOR.items() for word in ("--set", f"train.{name}={value}")]
        started = time.monotonic()
        result = lab("autopilot", "LunarLander-v3", "--max-time", "30m", "--seed", 1, *settings)
        minutes = (time.monotonic() - started) / 60
        print(Path(result["dir"], "report.md").read_text())
        states = Counter(run["state"] for run in lab("ls"))
        print(f"{result['verdict']}, after {minutes:.1f} minutes; runs: {dict(states)}")
    sys.exit(not result["improved"])


if __name__ == "__main__":
    main()
