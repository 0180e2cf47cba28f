"""Reads TD3 checkpoints that other trainers wrote."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from engines.checkpoints import CheckpointError
from engines.common.interfaces import Flags, Floats, Indices
from engines.gym.agent import NetworkPolicy
from engines.gym.normaliser import Normaliser
from engines.td3.networks import ActorNetwork

LAYOUTS = "a tuple (Q1, Q2, policy), the same under agent_state, or a dict of policy, Q1 and Q2"


class ForeignActor(NetworkPolicy):
    """It takes the raw observation, or its first 16 values, and decides at every step."""

    def __init__(self, saved: Any, path: Path) -> None:
        try:
            super().__init__(network := ActorNetwork(_actor_in(saved)), Normaliser())
            self.observed = network.observed
            widths = (
                self.observed,
                self.act(np.zeros((1, 18), np.float32), np.zeros(1, int), np.ones(1, bool)).shape[1],
            )
        except (AttributeError, IndexError, KeyError, RuntimeError, TypeError):
            raise CheckpointError(
                f"{path} holds no hockey actor of layers.N and output_layer; a TD3 checkpoint is {LAYOUTS}"
            ) from None
        if widths[0] not in (16, 18) or widths[1] < 3:
            raise CheckpointError(
                f"{path} maps {widths[0]} inputs to {widths[1]} actions, not 16 or 18 to 3 or 4; "
                "name a hockey actor"
            )

    def act(self, inputs: Floats, games: Indices, first: Flags) -> Floats:
        return super().act(inputs[:, : self.observed], games, first)


def _actor_in(saved: Any) -> Any:
    if isinstance(saved, Mapping):
        saved = saved.get("agent_state", saved)
    return saved.get("policy", saved) if isinstance(saved, Mapping) else saved[2]
