"""Deep deterministic policy gradients (Lillicrap et al., 2016)."""

from __future__ import annotations

from dataclasses import dataclass, field

from engines.mlx_baselines.td3 import TD3


@dataclass(eq=False, repr=False)
class DDPG(TD3):
    """TD3 with one critic, no delay, and the target's noise clipped to nothing."""

    policy_delay: int = field(default=1, init=False)
    target_policy_noise: float = field(default=0.1, init=False)
    target_noise_clip: float = field(default=0.0, init=False)
    stats_window_size: int = field(default=100, init=False)

    def _setup_model(self) -> None:
        self.policy_kwargs = {"n_critics": 1, **(self.policy_kwargs or {})}
        super()._setup_model()
