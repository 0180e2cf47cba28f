"""A2C and its policies."""

from engines.mlx_baselines.a2c.a2c import A2C
from engines.mlx_baselines.a2c.policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["A2C", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]
