"""An agent's way from observation to action in tensors alone, so that it can be exported whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from engines.gym.actions import Actions

if TYPE_CHECKING:
    from engines.gym.agent import TorchAgent


class AgentGraph(nn.Module):
    def __init__(self, agent: TorchAgent) -> None:
        super().__init__()
        self.agent, self.network = agent, agent.network

    def forward(self, observation: Sequence[Tensor], state: Tensor) -> tuple[Tensor, Tensor]:
        agent = self.agent
        actions, state = self.network(
            agent.normaliser.tensor(agent.observations.encode_tensors(observation)), state
        )
        return decoded(agent.actions, actions), state


def flattened(space: spaces.Space[Any], batch: Tensor) -> Tensor:
    """`spaces.flatten`, for a space that has no parts."""
    rows = batch.reshape(batch.shape[0], -1)
    if not isinstance(space, (spaces.Discrete, spaces.MultiDiscrete)):
        return rows.float()
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    choices = enumerate(zip(np.ravel(space.start).tolist(), counts, strict=True))
    return torch.cat(
        [(rows[:, at, None] == torch.arange(start, start + n)).float() for at, (start, n) in choices], 1
    )


def decoded(actions: Actions, flat: Tensor) -> Tensor:
    """`Actions.decode`. Whole numbers come as int64, and others as float32."""
    space = actions.space
    shaped = flat.reshape(flat.shape[0], *space.shape)
    if not isinstance(space, spaces.Box):
        return shaped + torch.tensor(getattr(space, "start", 0)).long()
    centre, half_range, low, high = (
        torch.tensor(part, dtype=torch.float32)
        for part in (actions.centre, actions.half_range, actions.low, actions.high)
    )
    scaled = centre + half_range * shaped
    return scaled.round().clamp(low, high).long() if actions.rounded else scaled.clamp(low, high)
