"""Reads TD3 checkpoints that other trainers wrote."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from engines.common.interfaces import Flags, Floats, Indices, Weights
from engines.common.torch_setup import read_tensors
from engines.gym.agent import NetworkPolicy
from engines.gym.normaliser import Normaliser
from engines.runtime import Job, JobError
from engines.td3.foreign_layout import layers_in, networks_in, no_actor, require_hockey_widths
from engines.td3.networks import CRITICS, ActorNetwork, Critics

PARTS = ("weight", "bias")
# How well twin critics agree when they are run as they were trained, and at most when they are not.
CLOSE_AGREEMENT, POOR_AGREEMENT = 0.9, 0.7


class ForeignActor(NetworkPolicy):
    """It takes the raw observation, or its first 16 values, and decides at every step."""

    def __init__(self, saved: Any, path: Path) -> None:
        try:
            super().__init__(network := ActorNetwork(networks_in(saved)[0]), Normaliser())
            self.observed = network.observed
            widths = (
                self.observed,
                self.act(np.zeros((1, 18), np.float32), np.zeros(1, int), np.ones(1, bool)).shape[1],
            )
        except (AttributeError, IndexError, KeyError, RuntimeError, TypeError):
            raise no_actor(path) from None
        require_hockey_widths(path, *widths)

    def act(self, inputs: Floats, games: Indices, first: Flags) -> Floats:
        return super().act(inputs[:, : self.observed], games, first)


def read_for_training(job: Job, path: Path) -> Weights:
    """As networks of ours that compute the same from our inputs, which are scaled and may be more."""
    from engines.hockey.features import SCALES, Inputs

    inputs, (actor, twins) = Inputs(job.config["env"]), networks_in(read_tensors(path))
    observed, actions = inputs.observed, inputs.action_size

    def rescaled(weight: Tensor) -> Tensor:
        scaled = weight[:, :observed].float() * torch.from_numpy(SCALES[:observed])
        return functional.pad(scaled, (0, inputs.size - observed))

    weights = {f"{layer}.{part}": actor[f"{layer}.{part}"] for layer in layers_in(actor) for part in PARTS}
    weights["layers.0.weight"] = rescaled(actor["layers.0.weight"])
    weights |= {f"output_layer.{part}": actor[f"output_layer.{part}"][:actions] for part in PARTS}
    if not twins:
        return weights
    critics = []
    for twin in twins:
        first, *others = (twin[f"{layer}.{part}"].float() for layer in layers_in(twin) for part in PARTS)
        # Theirs take the player's own action before the opponent's, and ours after.
        own, opponents = first[:, observed : observed + actions], first[:, observed + actions :]
        critics.append([torch.cat([rescaled(first), opponents, own], 1), *others])
    stacks = {
        f"stacks.{place}": torch.stack([part.T if part.ndim == 2 else part[None] for part in pair])
        for place, pair in enumerate(zip(*critics, strict=True))
    }
    _check_activation(job, stacks)
    return weights | {CRITICS + name: stack for name, stack in stacks.items()}


@torch.no_grad()
def _check_activation(job: Job, stacks: Weights) -> None:
    """A file does not say its critics' activation, but trained twins agree only under their own."""
    settings, width = job.config["critic"], stacks["stacks.0"].shape[1]
    inputs, agreement = torch.randn(1024, width, generator=torch.Generator().manual_seed(0)) / 2, {}
    for activation in dict.fromkeys([settings["activation"], "relu", "tanh"]):
        critics = Critics(width, settings | {"activation": activation}, stacked=True)
        critics.load_state_dict(stacks)
        agreement[activation] = float(critics.values(critics(inputs)).corrcoef()[0, 1].nan_to_num())
    likely, chosen = max(agreement, key=agreement.__getitem__), settings["activation"]
    if agreement[likely] > CLOSE_AGREEMENT and agreement[chosen] < POOR_AGREEMENT:
        raise JobError(
            f"the file's two critics have a correlation of {agreement[likely]:.2f} with {likely} between "
            f"their layers, and {agreement[chosen]:.2f} with {chosen}; add --set critic.activation={likely}"
        )
