"""Experience, in NumPy arrays indexed by step and then environment. Observations may be dictionaries."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common.arrays import Array
from engines.mlx_baselines.common.preprocessing import Space, get_action_dim

if TYPE_CHECKING:
    pass


def map_arrays(function: Callable[[Array], Array], store: Array) -> Array:
    return (
        {key: function(part) for key, part in store.items()} if isinstance(store, dict) else function(store)
    )


def put(store: Array, where: int | slice, value: Array) -> None:
    if isinstance(store, dict):
        for key, part in store.items():
            part[where] = value[key]
    else:
        store[where] = value


class BaseBuffer:
    def __init__(
        self,
        buffer_size: int,
        observation_space: Space,
        action_space: Space,
        device: Any = "auto",
        n_envs: int = 1,
    ) -> None:
        self.buffer_size, self.n_envs = int(buffer_size), n_envs
        self.observation_space, self.action_space = observation_space, action_space
        self.device = device
        self.action_dim = get_action_dim(action_space)
        self.pos, self.full = 0, False
        self.observations = self._observations(observation_space)
        self.actions = self._zeros(self.action_dim)
        self.rewards = self._zeros()

    def _zeros(self, *shape: int, dtype: Any = np.float32) -> Array:
        return np.zeros((self.buffer_size, self.n_envs, *shape), dtype)

    def _observations(self, space: Space) -> Array:
        if isinstance(space, spaces.Dict):
            return {key: self._observations(part) for key, part in space.items()}
        return self._zeros(*space.shape or (), dtype=space.dtype)

    def size(self) -> int:
        return self.buffer_size if self.full else self.pos

    def reset(self) -> None:
        self.pos, self.full = 0, False
