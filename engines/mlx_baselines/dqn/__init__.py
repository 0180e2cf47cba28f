"""DQN and its policies."""

from engines.mlx_baselines.dqn.dqn import DQN
from engines.mlx_baselines.dqn.policies import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["DQN", "CnnPolicy", "MlpPolicy", "MultiInputPolicy"]
