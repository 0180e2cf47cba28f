"""Hindsight experience replay."""

from engines.mlx_baselines.her.goal_selection_strategy import GoalSelectionStrategy
from engines.mlx_baselines.her.her_replay_buffer import HerReplayBuffer

__all__ = ["GoalSelectionStrategy", "HerReplayBuffer"]
