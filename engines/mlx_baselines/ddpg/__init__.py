"""DDPG and its policies."""

from engines.mlx_baselines.ddpg.ddpg import DDPG
from engines.mlx_baselines.ddpg.policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["DDPG", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]
