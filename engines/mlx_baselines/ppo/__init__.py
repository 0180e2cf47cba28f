"""PPO and its policies."""

from engines.mlx_baselines.ppo.policies import CnnPolicy, MlpPolicy, MultiInputPolicy
from engines.mlx_baselines.ppo.ppo import PPO

__all__ = ["PPO", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]
