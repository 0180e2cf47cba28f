"""The acting policy: the RSSM tracks each game's state, and the actor maps it to an action."""

from __future__ import annotations

import torch
from torch import Tensor

from engines.common.convolution import saved_image
from engines.common.interfaces import Config, Weights
from engines.dreamer.actors import Actor, CategoricalActor, make_actor
from engines.dreamer.networks import State
from engines.dreamer.rssm import RSSM
from engines.dreamer.settings import Model
from engines.gym.agent import Network
from engines.gym.normaliser import network_weights


class Player(Network):
    """Its state dict is what a policy file holds."""

    def __init__(self, rssm: RSSM, actor: Actor) -> None:
        super().__init__()
        self.rssm, self.actor = rssm, actor
        self.discrete = isinstance(actor, CategoricalActor)
        # A game's state: its memory, its latent, its last action, and 1 once its episode has begun.
        self._widths = [*rssm.sizes, actor.action_size, 1]
        self.state_size = sum(self._widths)

    @classmethod
    def load(cls, weights: Weights, config: Config) -> Player:
        model, image = Model(**config["model"]), saved_image(weights)
        input_size, action_size = (
            len(weights.get("rssm.symlog.centre", ())),
            len(weights["rssm.entry.vector_weight"]),
        )
        discrete = len(weights["actor.head.output.bias"]) == action_size
        with torch.random.fork_rng(devices=[]):
            rssm = RSSM(model, input_size, action_size, image)
            player = cls(rssm, make_actor(model, rssm.sizes, action_size, discrete))
        player.load_state_dict(network_weights(weights))
        return player

    def forward(self, inputs: Tensor, state: Tensor, deterministic: bool = True) -> tuple[Tensor, Tensor]:
        rssm, actor = self.rssm, self.actor
        memory, latent, action, begun = state.split(self._widths, -1)
        memory, posterior = rssm.posterior(
            State(memory, latent), action, rssm.encoder(rssm.symlog(inputs)), begun
        )
        now = State(memory, rssm.latent.mode(posterior) if deterministic else rssm.latent.sample(posterior))
        output = actor.head(now)
        action = actor.mode(output) if deterministic else actor.sample(output).action
        return action.argmax(-1) if self.discrete else action, torch.cat(
            [*now, action, torch.ones_like(begun)], -1
        )
