"""A script that knows nothing of the lab: `lab run -- python examples/train.py --lr 0.01`.

It learns CartPole by REINFORCE, with a linear policy.
"""

import argparse

import gymnasium
import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--episodes", type=int, default=300)
parser.add_argument("--seed", type=int, default=1)
args = parser.parse_args()

env, random, weights = gymnasium.make("CartPole-v1"), np.random.default_rng(args.seed), np.zeros(4)
returns = []
for episode in range(1, args.episodes + 1):
    (observation, _), gradients, over = env.reset(seed=int(random.integers(2**31))), [], False
    while not over:
        right = (1 + np.tanh(observation @ weights / 2)) / 2
        action = int(random.random() < right)
        gradients.append((action - right) * observation)
        observation, _, fell, timed_out, _ = env.step(action)
        over = fell or timed_out
    steps_left = np.arange(len(gradients), 0, -1)
    weights += args.lr * (1 - 0.98**steps_left) / 0.02 @ np.array(gradients)
    returns.append(len(gradients))
    if episode % 20 == 0:
        print(f"episode {episode}/{args.episodes}  mean_reward: {np.mean(returns[-20:]):.1f}")
np.save("policy.npy", weights)
