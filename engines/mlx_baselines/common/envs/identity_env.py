"""Environments whose observations are random draws from their space."""

from __future__ import annotations

import copy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common.preprocessing import Space
from engines.mlx_baselines.common.refusals import Invalid


class _RandomObservations(gymnasium.Env[Any, Any]):
    def __init__(self, observation_space: Space, action_space: Space, ep_length: int) -> None:
        self.observation_space, self.action_space, self.ep_length = observation_space, action_space, ep_length
        # A copy, so that an agent which samples its actions from the same seed does not repeat these draws.
        self._source = copy.deepcopy(observation_space)
        self.reset()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._source.seed(int(self.np_random.integers(2**31)))
        self.current_step, self.state = 0, self._source.sample()
        return self.state, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = float(self._is_right(action))
        self.current_step, self.state = self.current_step + 1, self._source.sample()
        return self.state, reward, False, self.current_step >= self.ep_length, {}

    def _is_right(self, action: Any) -> bool:
        return False


class IdentityEnv(_RandomObservations):
    """Pays 1 for repeating the observation."""

    def __init__(self, dim: int | None = None, space: Space | None = None, ep_length: int = 100) -> None:
        if dim is not None and space is not None:
            raise Invalid("both dim and space are given; leave one out")
        space = spaces.Discrete(dim or 1) if space is None else space
        super().__init__(space, space, ep_length)

    def _is_right(self, action: Any) -> bool:
        return bool(np.all(action == self.state))


class IdentityEnvBox(IdentityEnv):
    def __init__(self, low: float = -1.0, high: float = 1.0, eps: float = 0.05, ep_length: int = 100) -> None:
        super().__init__(space=spaces.Box(low, high, (1,)), ep_length=ep_length)
        self.eps = eps

    def _is_right(self, action: Any) -> bool:
        return bool(np.all(np.abs(action - self.state) <= self.eps))


class IdentityEnvMultiDiscrete(IdentityEnv):
    def __init__(self, dim: int = 1, ep_length: int = 100) -> None:
        super().__init__(space=spaces.MultiDiscrete([dim, dim]), ep_length=ep_length)


class IdentityEnvMultiBinary(IdentityEnv):
    def __init__(self, dim: int = 1, ep_length: int = 100) -> None:
        super().__init__(space=spaces.MultiBinary(dim), ep_length=ep_length)


class FakeImageEnv(_RandomObservations):
    """Ten frames of noise, and no reward."""

    def __init__(
        self,
        action_dim: int = 6,
        screen_height: int = 84,
        screen_width: int = 84,
        n_channels: int = 1,
        discrete: bool = True,
        channel_first: bool = False,
    ) -> None:
        sides = screen_height, screen_width
        images = spaces.Box(0, 255, (n_channels, *sides) if channel_first else (*sides, n_channels), np.uint8)
        super().__init__(images, spaces.Discrete(action_dim) if discrete else spaces.Box(-1, 1, (5,)), 10)
