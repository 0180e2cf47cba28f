"""SAC and its policies."""

from engines.mlx_baselines.sac.sac import SAC
from engines.mlx_baselines.sac.policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["SAC", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]
