"""SAC and its policies."""

from engines.mlx_baselines.sac.policies import CnnPolicy, MlpPolicy, MultiInputPolicy
from engines.mlx_baselines.sac.sac import SAC

__all__ = ["SAC", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]
