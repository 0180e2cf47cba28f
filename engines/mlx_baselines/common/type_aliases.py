"""Names that scripts use in their annotations."""

from __future__ import annotations

from typing import Any, TypeAlias

import gymnasium

from engines.mlx_baselines.common.buffers import ReplayBufferSamples, RolloutBufferSamples
from engines.mlx_baselines.common.callbacks import MaybeCallback
from engines.mlx_baselines.common.schedules import Schedule
from engines.mlx_baselines.common.vec_env import VecEnv

__all__ = ["GymEnv", "MaybeCallback", "ReplayBufferSamples", "RolloutBufferSamples", "Schedule"]

GymEnv: TypeAlias = gymnasium.Env[Any, Any] | VecEnv
