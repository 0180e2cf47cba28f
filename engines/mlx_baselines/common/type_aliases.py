"""Names that scripts use in their annotations."""

from __future__ import annotations

from typing import Any, TypeAlias

import gymnasium

from engines.mlx_baselines.common.callbacks import MaybeCallback
from engines.mlx_baselines.common.samples import (
    DictReplayBufferSamples,
    DictRolloutBufferSamples,
    ReplayBufferSamples,
    RolloutBufferSamples,
)
from engines.mlx_baselines.common.schedules import Schedule
from engines.mlx_baselines.common.vec_env import VecEnv

__all__ = [
    "DictReplayBufferSamples",
    "DictRolloutBufferSamples",
    "GymEnv",
    "GymObs",
    "GymResetReturn",
    "GymStepReturn",
    "MaybeCallback",
    "ReplayBufferSamples",
    "RolloutBufferSamples",
    "Schedule",
    "TensorDict",
]

GymEnv: TypeAlias = gymnasium.Env[Any, Any] | VecEnv
GymObs: TypeAlias = Any
GymResetReturn: TypeAlias = tuple[GymObs, dict[str, Any]]
GymStepReturn: TypeAlias = tuple[GymObs, float, bool, bool, dict[str, Any]]
TensorDict: TypeAlias = dict[str, Any]
