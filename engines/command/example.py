"""The script behind `script_cartpole`: hill climbing on a linear policy. It imports nothing of the lab's."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import gymnasium
import numpy as np
from numpy.typing import NDArray

EPISODES_PER_CANDIDATE = 5
env = gymnasium.make("CartPole-v1")


def play(weights: NDArray[np.float64], rng: np.random.Generator) -> int:
    """One episode's return, which in CartPole is its length."""
    observation, _ = env.reset(seed=int(rng.integers(2**31)))
    steps, done = 0, False
    while not done:
        observation, _, terminated, truncated, _ = env.step(int(observation @ weights > 0))
        steps, done = steps + 1, terminated or truncated
    return steps


def train(steps: int, noise: float, rng: np.random.Generator, folder: Path) -> None:
    best, best_return, step = np.zeros(4), 0.0, 0
    while step < steps:
        candidate = best + noise * rng.standard_normal(4)
        returns = [play(candidate, rng) for _ in range(EPISODES_PER_CANDIDATE)]
        step, mean = step + sum(returns), sum(returns) / len(returns)
        if mean >= best_return:
            best, best_return = candidate, mean
            # Write, then rename, so that the lab never mistakes a partial file for the checkpoint.
            np.save(folder / ".policy.npy", best)
            (folder / ".policy.npy").replace(folder / "policy.npy")
        print(json.dumps({"step": step, "mean_reward": best_return}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["train", "evaluate"])
    parser.add_argument("path", type=Path, help="the folder to save in, or the policy to evaluate")
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--noise", type=float, default=0.5)
    parser.add_argument("--episodes", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    if options.action == "train":
        train(options.steps, options.noise, rng, options.path)
    else:
        weights = np.load(options.path)
        for _ in range(options.episodes):
            print(json.dumps({"mean_reward": play(weights, rng)}))


if __name__ == "__main__":
    main()
