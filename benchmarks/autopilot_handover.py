"""The time from one run's end to the spawn of the next run's job, in a campaign and in a plain queue."""

from __future__ import annotations

import statistics
from itertools import pairwise
from pathlib import Path
from typing import Any

from common import lab, scratch_workspace

CONFIG = """
engine = "command"
env_name = "handover"
command = ["sh", "-c", "sleep 1; echo '{\\"score\\": {train.lr}}'"]
objective = "score"
[train]
lr = 0.01
[knobs]
"train.lr" = { min = 1e-5, max = 1.0, log = true }
"""


def report(label: str, runs: list[dict[str, Any]]) -> None:
    """A job writes its result as it exits, and its request is written as it is spawned."""

    def written(run: dict[str, Any], name: str) -> float:
        return Path(run["dir"], "attempts", name).stat().st_mtime

    gaps = [written(later, "1-train.json") - written(run, "1-train.result") for run, later in pairwise(runs)]
    print(f"{label}: median {statistics.median(gaps):.2f} s, longest {max(gaps):.2f} s, over {len(gaps)}")


def main() -> None:
    with scratch_workspace() as root:
        config = root / "handover.toml"
        config.write_text(CONFIG)
        lab("autopilot", config, "--runs", 21, "--confirm", 0)
        report("campaign, the search's own time included", lab("ls"))
        report("queue", lab("run", config, "--seeds", 21))


if __name__ == "__main__":
    main()
