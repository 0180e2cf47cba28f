"""Stable-Baselines3's algorithms and interface, on MLX. docs/mlx.md lists what is public.

Exports load on first use, because the engine's spec lives in this package and must stay light.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engines.mlx_baselines.a2c import A2C
    from engines.mlx_baselines.ddpg import DDPG
    from engines.mlx_baselines.dqn import DQN
    from engines.mlx_baselines.her import HerReplayBuffer
    from engines.mlx_baselines.ppo import PPO
    from engines.mlx_baselines.sac import SAC
    from engines.mlx_baselines.td3 import TD3

__all__ = ["A2C", "DDPG", "DQN", "PPO", "SAC", "TD3", "HerReplayBuffer"]

_MODULES = {name: name.removesuffix("ReplayBuffer").lower() for name in __all__}


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    if name in _MODULES.values():
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
