"""Whether the search recovers a deliberately poor drone_quick. An argument is the campaign's seed."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from statistics import fmean

from common import lab, scratch_workspace

POOR = ("--set", "train.learning_rate=1e-4", "--set", "train.ent_coef=0.12")


def main(seed: str) -> None:
    # Apart, or the search would start from the shipped baseline's runs.
    with scratch_workspace() as root:
        (root / "lab.toml").write_text(f"max_parallel = {os.cpu_count()}\n")
        campaign = lab("autopilot", "drone_quick", "--runs", 30, "--seed", seed, *POOR)
        print(Path(campaign["dir"], "campaign.log").read_text(), flush=True)
    with scratch_workspace() as root:
        (root / "lab.toml").write_text(f"max_parallel = {os.cpu_count()}\n")
        shipped = fmean(run["score"] for run in lab("run", "drone_quick", "--seeds", 4))
    champion = campaign["champion"]["mean"]
    print(f"confirmed: {campaign['improved']}; champion {champion:.3f}, shipped baseline {shipped:.3f}")
    print(f"the champion has {champion / shipped:.0%} of the shipped baseline's success")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "1")
