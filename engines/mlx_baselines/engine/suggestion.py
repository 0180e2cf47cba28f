"""The settings of MLX's PPO for an environment that comes with no config."""

from __future__ import annotations

from typing import Any

from engines.gym import suggestions
from engines.gym.spec import Facts
from engines.spec import Suggestion

COPIES = 8
MIN_IMAGE_SIDE = 36  # of the library's CNN


def suggest(facts: Facts) -> Suggestion:
    convolves = facts["image"] and min(facts["image"][1:3]) >= MIN_IMAGE_SIDE
    policy = "MultiInputPolicy" if facts["dictionary"] else "CnnPolicy" if convolves else "MlpPolicy"
    values: dict[str, Any] = {
        "train.total_timesteps": 500_000,
        "train.learning_rate": 8e-4,
        "train.n_steps": 256,
        "train.gamma": suggestions.discount(facts, 0.99),
        "train.gae_lambda": 0.95,
        "vec.num_envs": COPIES,
        "vec.num_workers": suggestions.workers(facts, COPIES),
        "vec.normalize_obs": facts["numbers_only"],
        "vec.normalize_reward": True,
        "policy.name": policy,
        "eval.interval": 20_000,
        "eval.interval_growth": 0.1,
    }
    reason = "its PPO is Stable-Baselines3's, and needs no PyTorch"
    return Suggestion("mlx_ppo_cartpole", values | suggestions.evaluation(facts), reason, rank=2)
