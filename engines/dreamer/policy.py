"""The acting policy: the RSSM tracks each game's state, and the actor maps it to an action."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from engines.common.interfaces import Actions, Config, Flags, Floats, Indices, Weights
from engines.dreamer.actors import Actor, CategoricalActor, make_actor
from engines.dreamer.networks import State
from engines.dreamer.rssm import RSSM
from engines.dreamer.settings import Model


class Player(nn.Module):
    """Its state dict is what a policy file holds."""

    def __init__(self, rssm: RSSM, actor: Actor) -> None:
        super().__init__()
        self.rssm, self.actor = rssm, actor
        self.discrete = isinstance(actor, CategoricalActor)
        # A row for each game: its memory, its latent and its last action.
        self._widths = [*rssm.sizes, actor.action_size]
        self._games = rssm.gates.weight.new_zeros(0, sum(self._widths))

    @classmethod
    def load(cls, weights: Weights, config: Config) -> Player:
        model = Model(**config["model"])
        input_size, action_size = len(weights["rssm.symlog.centre"]), len(weights["rssm.entry.vector_weight"])
        discrete = len(weights["actor.head.output.bias"]) == action_size
        with torch.random.fork_rng(devices=[]):
            rssm = RSSM(model, input_size, action_size)
            player = cls(rssm, make_actor(model, rssm.sizes, action_size, discrete))
        player.load_state_dict(weights)
        return player

    def act(self, inputs: Floats, games: Indices, first: Flags) -> Actions:
        return self.to_env_actions(self.policy_step(inputs, games, first, exploring=False))

    def to_env_actions(self, actions: Floats) -> Actions:
        return actions.argmax(-1) if self.discrete else actions

    @torch.no_grad()
    def policy_step(self, inputs: Floats, games: Indices, first: Flags, exploring: bool) -> Floats:
        """Actions as the world model takes them (one-hot if discrete). Deterministic unless `exploring`."""
        rssm, actor, rows = self.rssm, self.actor, self._rows(games)
        memory, latent, action = self._games[rows].split(self._widths, -1)
        embedding = rssm.encoder(rssm.symlog(self._tensor(inputs)))
        memory, posterior = rssm.posterior(
            State(memory, latent), action, embedding, self._tensor(~first)[:, None]
        )
        state = State(memory, rssm.latent.sample(posterior) if exploring else rssm.latent.mode(posterior))
        output = actor.head(state)
        action = actor.sample(output).action if exploring else actor.mode(output)
        self._games[rows] = torch.cat([*state, action], -1)
        return action.cpu().numpy()

    def _rows(self, games: Indices) -> Tensor:
        if (missing := int(games.max(initial=0)) + 1 - len(self._games)) > 0:
            self._games = torch.cat([self._games, self._games.new_zeros(missing, sum(self._widths))])
        return torch.as_tensor(games, device=self._games.device)

    def _tensor(self, array: Floats | Flags) -> Tensor:
        return torch.as_tensor(np.asarray(array, np.float32), device=self._games.device)
