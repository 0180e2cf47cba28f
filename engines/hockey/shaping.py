"""Potential-based shaping, which guides learning without changing which policy is best."""

from __future__ import annotations

import numpy as np

from engines.common.interfaces import Flags, Floats
from engines.envs.hockey.rules import FAST_PUCK

TERMS = ("distance", "velocity")


class Shaping:
    def __init__(self, scale: float, velocity_weight: float, gamma: float) -> None:
        self._weights = np.array([-scale, scale * velocity_weight / FAST_PUCK], np.float32)
        self._gamma = gamma

    def potential(self, obs: Floats) -> Floats:
        """A column for each term: nearness to the puck, and its speed towards the other goal."""
        puck_distance = np.hypot(obs[:, 12] - obs[:, 0], obs[:, 13] - obs[:, 1])
        return np.stack([puck_distance, obs[:, 14]], axis=1) * self._weights

    def rewards(self, before: Floats, after: Floats, terminated: Flags) -> Floats:
        """From two potentials. A terminal one is 0, so an episode's sum depends only on its start."""
        return np.where(terminated[:, None], 0, self._gamma * after) - before
