"""Stable-Baselines3's algorithms and interface, on MLX. docs/mlx.md lists what is public.

Exports load on first use, because the engine's spec lives in this package and must stay light.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from engines.mlx_baselines.common.refusals import absent

if TYPE_CHECKING:
    from engines.mlx_baselines.a2c import A2C
    from engines.mlx_baselines.dqn import DQN
    from engines.mlx_baselines.ppo import PPO
    from engines.mlx_baselines.sac import SAC
    from engines.mlx_baselines.td3 import TD3

__all__ = ["A2C", "DQN", "PPO", "SAC", "TD3"]

_absent = absent(
    __name__,
    DDPG="use TD3 with policy_delay=1, target_policy_noise=0 and policy_kwargs={'n_critics': 1}",
    HerReplayBuffer="give the environment a dense reward and use the default replay buffer",
)


def __getattr__(name: str) -> object:
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.{name.lower()}"), name)
    if name.upper() in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    return _absent(name)
