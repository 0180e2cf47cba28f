"""Scores of `lab run ENV --for TIME`, and of Stable-Baselines3 at its defaults in the same time.

`python benchmarks/no_config.py [lab | peer] [ENV ...]`. It needs the `box2d` and `mujoco` packages.
"""

from __future__ import annotations

import statistics
import sys
import time

from common import lab, scratch_workspace

SECONDS = {
    "CartPole-v1": 30,
    "Pendulum-v1": 30,
    "Acrobot-v1": 60,
    "InvertedDoublePendulum-v5": 120,
    "LunarLander-v3": 240,
    "HalfCheetah-v5": 240,
    "Hopper-v5": 300,
    # No suggested config was tuned on these two. Keep it so.
    "Taxi-v4": 60,
    "BipedalWalker-v3": 180,
}
SEEDS = (1, 2, 3)
EPISODES = 100


def ours(name: str) -> None:
    scores = []
    for seed in SEEDS:
        with scratch_workspace():
            started = time.perf_counter()
            run = lab("run", name, "--for", f"{SECONDS[name]}s", "--set", f"train.seed={seed}")
            seconds = time.perf_counter() - started
        scores.append(run["score"])
        print(f"  seed {seed}: {run['score']:.0f} after {run['steps']:,} steps, {seconds:.0f} s", flush=True)
    print(f"{name} in {SECONDS[name]} s, {run['engine']}: median {statistics.median(scores):.0f}", flush=True)


def peer(name: str) -> None:
    """PPO for discrete actions, else SAC. It trains for the whole time; imports and scoring are free."""
    import gymnasium
    import torch
    from stable_baselines3 import PPO, SAC
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_num_threads(1)
    algorithm = SAC if isinstance(gymnasium.make(name).action_space, gymnasium.spaces.Box) else PPO
    model, deadline = algorithm("MlpPolicy", name, seed=SEEDS[0]), time.perf_counter() + SECONDS[name]
    model.learn(10**9, callback=lambda *_: time.perf_counter() < deadline)
    score, _ = evaluate_policy(model, make_vec_env(name, 20, seed=1000), EPISODES)
    print(
        f"{name} in {SECONDS[name]} s, Stable-Baselines3's {algorithm.__name__}: {score:.0f} "
        f"after {model.num_timesteps:,} steps",
        flush=True,
    )


def main(words: list[str]) -> None:
    sides = {"lab": ours, "peer": peer}
    for name in [word for word in words if word not in sides] or SECONDS:
        for side in [word for word in words if word in sides] or sides:
            sides[side](name)


if __name__ == "__main__":
    main(sys.argv[1:])
