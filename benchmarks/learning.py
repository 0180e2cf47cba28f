"""Wall time and final score of baselines, seed by seed: `python benchmarks/learning.py drone_quick ...`"""

from __future__ import annotations

import sys
import time

from common import lab, scratch_workspace

SEEDS = (1, 2, 3)


def main(baselines: list[str]) -> None:
    with scratch_workspace():
        for baseline in baselines:
            for seed in SEEDS:
                started = time.perf_counter()
                run = lab("run", baseline, "--set", f"train.seed={seed}")
                seconds, scores = time.perf_counter() - started, run["eval"]
                metrics = ", ".join(
                    "{} {:.3f} [{:.3f}, {:.3f}]".format(name, value, *scores["intervals"][name])
                    for name, value in scores["metrics"].items()
                )
                print(
                    f"{baseline} seed {seed}: {seconds:.0f} s, {scores['episodes']} episodes: {metrics}",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:] or ["drone_quick", "drone_full"])
