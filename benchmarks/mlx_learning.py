"""MLX's scores, as the median of three seeds: `python benchmarks/mlx_learning.py [BASELINE ...]`

A score is the run's own: its best checkpoint, on 100 episodes that neither trained nor picked it.
"""

from __future__ import annotations

import statistics
import sys

from common import lab, scratch_workspace

SEEDS = (1, 2, 3)
BASELINES = [
    "mlx_ppo_cartpole",
    "mlx_a2c_cartpole",
    "mlx_dqn_cartpole",
    "mlx_sac_pendulum",
    "mlx_td3_pendulum",
]


def score(baseline: str, seed: int) -> float:
    run = lab("run", baseline, "--set", f"train.seed={seed}")
    mean, (low, high) = (run["eval"][part]["mean_reward"] for part in ("metrics", "intervals"))
    print(
        f"  seed {seed}: {mean:.1f} [{low:.1f}, {high:.1f}] in {run['steps']:,} steps; "
        f"the last weights scored {run['metrics']['eval/mean_reward']:.1f} in training's evaluation",
        flush=True,
    )
    return float(mean)


def main(baselines: list[str]) -> None:
    with scratch_workspace():
        for baseline in baselines:
            median = statistics.median(score(baseline, seed) for seed in SEEDS)
            print(f"{baseline}: median {median:.1f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or BASELINES)
