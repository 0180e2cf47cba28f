"""The baselines that are called starting points, on other environments.

`python benchmarks/starting_points.py [BASELINE | ENV ...]`. It needs the `box2d`, `mujoco`, `dm-control` and
`shimmy` packages.
"""

from __future__ import annotations

import sys

from common import lab, scratch_workspace

TRIALS: tuple[tuple[str, str, int, dict[str, int]], ...] = (
    ("cartpole", "LunarLander-v3", 1_000_000, {}),
    ("cartpole", "Hopper-v5", 1_000_000, {}),
    ("td3_pendulum", "HalfCheetah-v5", 100_000, {}),
    # The update rate and the returns of the published TD3.
    ("td3_pendulum", "HalfCheetah-v5", 100_000, {"train.steps_per_update": 1, "train.n_step": 1}),
    # The baseline holds each action for two steps, so these are 200,000 of the environment's.
    ("dreamer_pendulum", "shimmy:dm_control/cartpole-swingup-v0", 100_000, {}),
)
# PPO trains whole batches, and must not go over.
BATCH = 2048


def main(chosen: list[str]) -> None:
    for baseline, name, steps, changes in TRIALS:
        if chosen and not {baseline, name} & {*chosen}:
            continue
        sets = {"env_name": name, "train.total_timesteps": steps - steps % BATCH, "train.seed": 1} | changes
        with scratch_workspace():
            run = lab("run", baseline, *(f"--set={key}={value}" for key, value in sets.items()))
        low, high = run["eval"]["intervals"]["mean_reward"]
        score = f"{run['score']:.0f} [{low:.0f}, {high:.0f}]"
        print(f"{baseline} on {name}: {score} after {run['steps']:,} steps", changes or "", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
