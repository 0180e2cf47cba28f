"""The world model: the RSSM, the heads that read its state, and the loss that trains them together."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from engines.common.convolution import ImageDecoder
from engines.common.interfaces import Image
from engines.dreamer.latents import balanced_kl
from engines.dreamer.maths import TwoHot
from engines.dreamer.networks import Head, State
from engines.dreamer.rssm import RSSM
from engines.dreamer.settings import Model, Train

Metrics = dict[str, Tensor]


class Batch(NamedTuple):
    """Sequences, as [time, batch]. A step's action, reward and terminal flag led to its inputs."""

    inputs: Tensor
    actions: Tensor
    rewards: Tensor
    first: Tensor
    terminal: Tensor


class WorldModel(nn.Module):
    def __init__(self, model: Model, input_size: int, action_size: int, image: Image | None = None) -> None:
        super().__init__()
        self.rssm = RSSM(model, input_size, action_size, image)
        shape = self.rssm.sizes, model.hidden_size
        pixels = ImageDecoder(image) if image else None
        decoder = Head(*shape, model.world_layers, pixels.size if pixels else input_size)
        self.decoder = nn.Sequential(decoder, pixels) if pixels else decoder
        self.reward_head = Head(*shape, model.world_layers, model.bins, gain=0)
        self.continue_head = Head(*shape, model.world_layers, 1)
        self.two_hot = TwoHot(model.bins, model.max_return)

    def inputs(self, state: State) -> Tensor:
        return self.rssm.symlog.inverse(self.decoder(state))

    def reward(self, state: State) -> Tensor:
        return self.two_hot.mean(self.reward_head(state))

    def continues(self, state: State) -> Tensor:
        return torch.sigmoid(self.continue_head(state).squeeze(-1))

    def loss(self, batch: Batch, train: Train) -> tuple[Tensor, State, Metrics]:
        symlog_inputs = self.rssm.symlog(batch.inputs)
        states, posteriors = self.rssm.observe(symlog_inputs, batch.actions, batch.first)
        priors = self.rssm.prior(states.memory[1:])
        kl_loss, kl = balanced_kl(
            self.rssm.latent, posteriors[1:], priors, train.free_nats, train.representation_scale
        )
        # An episode's first step has no predecessor, so its latent and reward cannot be predicted.
        weights = (~batch.first[1:]).float()
        weights = weights / weights.sum().clamp(min=1)
        reward = self.two_hot.loss(self.reward_head(states), batch.rewards.unsqueeze(-1))
        parts = {
            "world/reconstruction_loss": (self.decoder(states) - symlog_inputs).square().sum(-1).mean(),
            "world/reward_loss": (reward[1:] * weights).sum(),
            "world/continue_loss": functional.binary_cross_entropy_with_logits(
                self.continue_head(states).squeeze(-1), (~batch.terminal).float()
            ),
            "world/kl_loss": (kl_loss * weights).sum(),
        }
        scales = train.reconstruction_scale, train.reward_scale, train.reward_scale, 1.0
        loss = torch.stack([scale * part for scale, part in zip(scales, parts.values(), strict=True)]).sum()
        return loss, states.detach(), {"world/loss": loss, **parts, "world/kl": (kl * weights).sum()}
