"""TD3 and its policies."""

from engines.mlx_baselines.td3.policies import CnnPolicy, MlpPolicy, MultiInputPolicy
from engines.mlx_baselines.td3.td3 import TD3

__all__ = ["TD3", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]
