"""PPO on eight CartPoles, saved and loaded: `python examples/mlx_ppo.py [STEPS]`"""

import sys

from engines.mlx_baselines import PPO
from engines.mlx_baselines.common.env_util import make_vec_env
from engines.mlx_baselines.common.evaluation import evaluate_policy

steps = int(sys.argv[1]) if sys.argv[1:] else 30_000

env = make_vec_env("CartPole-v1", n_envs=8)
model = PPO("MlpPolicy", env, "linear:1e-3", n_steps=32, batch_size=256, gamma=0.98, gae_lambda=0.8, seed=0)
model.learn(steps, progress_bar=True)
model.save("ppo_cartpole")

mean, spread = evaluate_policy(PPO.load("ppo_cartpole"), make_vec_env("CartPole-v1", seed=1000))
print(f"mean return {mean:.0f} +/- {spread:.0f}")
