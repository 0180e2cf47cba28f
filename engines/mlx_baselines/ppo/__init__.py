"""PPO and its policies."""

from engines.mlx_baselines.ppo.ppo import PPO
from engines.mlx_baselines.ppo.policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["PPO", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]
