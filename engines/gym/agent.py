"""A PyTorch network, with all that stands between it and its environment."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from engines.checkpoints import Checkpoint, CheckpointError
from engines.common.interfaces import Config, Flags, Floats, Indices
from engines.common.policy_files import spaces_of
from engines.gym import saved_spaces
from engines.gym.actions import Actions
from engines.gym.making import make_env
from engines.gym.normaliser import Normaliser
from engines.gym.observations import Observations


class Network(nn.Module):
    """The part of a learner that acts. It is exported as it is, so `forward` keeps no state of its own."""

    state_size = 0

    def forward(self, inputs: Tensor, state: Tensor, deterministic: bool = True) -> tuple[Tensor, Tensor]:
        """Flat actions, and the next state. An episode starts from a state of zeros."""
        raise NotImplementedError


class TorchAgent:
    def __init__(
        self, network: Network, observations: Observations, actions: Actions, normaliser: Normaliser
    ) -> None:
        self.network, self.observations, self.actions, self.normaliser = (
            network,
            observations,
            actions,
            normaliser,
        )
        self.observation_space, self.action_space = observations.space, actions.space
        self.state_size = network.state_size

    def decide(
        self, observations: Sequence[Any], state: Floats, deterministic: bool
    ) -> tuple[NDArray[Any], Floats]:
        inputs = self.normaliser.inputs(self.observations.encode(observations))
        with torch.no_grad():
            actions, following = self.network(
                torch.from_numpy(inputs), torch.from_numpy(state), deterministic
            )
        return self.actions.decode(actions.numpy()), following.numpy()

    def graph(self) -> nn.Module:
        from engines.gym.graph import AgentGraph

        return AgentGraph(self)


class NetworkPolicy:
    """A network as a `Policy`, which acts on flat inputs and keeps each game's state."""

    def __init__(self, network: Network, normaliser: Normaliser) -> None:
        self._network, self._normaliser = network, normaliser
        self._states = torch.zeros(0, network.state_size)

    @torch.no_grad()
    def act(self, inputs: Floats, games: Indices, first: Flags) -> NDArray[Any]:
        scaled = torch.from_numpy(self._normaliser.inputs(np.asarray(inputs, np.float32)))
        if not self._network.state_size:
            return np.asarray(self._network.forward(scaled, self._states)[0].numpy())
        if (missing := int(games.max(initial=0)) + 1 - len(self._states)) > 0:
            self._states = torch.cat([self._states, torch.zeros(missing, self._states.shape[1])])
        rows = torch.as_tensor(games)
        actions, self._states[rows] = self._network(
            scaled, self._states[rows] * torch.from_numpy(~first)[:, None]
        )
        return np.asarray(actions.numpy())


def codecs_of(checkpoint: Checkpoint, config: Config, env: Any = None) -> tuple[Observations, Actions]:
    """For the spaces of `env` if given, else for those that the checkpoint was trained on."""
    saved = spaces_of(checkpoint)
    if saved and env is None:
        with suppress(LookupError):
            return saved_spaces.load(saved)
    env = env or make_env(config)
    return Observations(env.observation_space), saved_spaces.actions_of(checkpoint, env.action_space)


def require_fit(agent: TorchAgent, checkpoint: Checkpoint) -> TorchAgent:
    try:
        agent.decide([agent.observation_space.sample()], np.zeros((1, agent.state_size), np.float32), True)
    except (RuntimeError, ValueError) as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise CheckpointError(
            f"{checkpoint.path} does not fit this environment ({cause}); name another"
        ) from None
    return agent
