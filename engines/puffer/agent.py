"""A trained `MlpPolicy` on the CPU, as other jobs and users' programs play it."""

from __future__ import annotations

from contextlib import closing
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Categorical, Normal

from engines.checkpoints import Checkpoint, CheckpointError
from engines.common.convolution import saved_image
from engines.common.interfaces import Config, Policy, Weights
from engines.common.policy_files import spaces_of
from engines.gym.actions import Actions
from engines.gym.agent import Network, NetworkPolicy, TorchAgent, codecs_of
from engines.gym.normaliser import Normaliser
from engines.gym.observations import Observations
from engines.hockey.player_names import HOCKEY
from engines.puffer.constants import is_foreign
from engines.puffer.policy import MlpPolicy, load_weights, read_weights


class PpoNetwork(Network):
    def __init__(self, policy: MlpPolicy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, inputs: Tensor, state: Tensor, deterministic: bool = True) -> tuple[Tensor, Tensor]:
        policy = self.policy
        outputs = policy.actor(policy.trunk(policy.features(inputs)))
        if policy.is_continuous:
            return outputs if deterministic else Normal(outputs, policy.log_std.exp()).sample(), state
        branches = outputs.split(policy.choices, 1) if policy.choices else [outputs]
        chosen = [part.argmax(1) if deterministic else Categorical(logits=part).sample() for part in branches]
        return torch.stack(chosen, 1), state


def _network(weights: Weights, config: Config, inputs: int, actions: Any, source: object) -> PpoNetwork:
    env = SimpleNamespace(
        single_observation_space=SimpleNamespace(shape=(inputs,)), single_action_space=actions
    )
    with torch.random.fork_rng(devices=[]):
        policy = MlpPolicy(env, **config["policy"], image=saved_image(weights))
    load_weights(policy, weights, source)
    return PpoNetwork(policy)


def build_agent(
    weights: Weights,
    config: Config,
    observations: Observations,
    actions: Actions,
    source: object = "the policy",
) -> TorchAgent:
    network = _network(weights, config, observations.size, actions.flat, source)
    return TorchAgent(network, observations, actions, Normaliser.saved_in(weights))


def load_agent(checkpoint: Checkpoint, config: Config, env: Any = None) -> TorchAgent:
    if is_foreign(config["env_name"]):
        raise CheckpointError(
            f"{config['env_name']} brings its own policy class; load {checkpoint.path} with its PufferLib"
        )
    codecs = _codecs(checkpoint, config) if env is None else codecs_of(checkpoint, config, env)
    return build_agent(read_weights(checkpoint.path), config, *codecs, checkpoint.path)


def _codecs(checkpoint: Checkpoint, config: Config) -> tuple[Observations, Actions]:
    if config["env_name"] == HOCKEY:
        from engines.hockey.agent import hockey_codecs

        return hockey_codecs(config["env"])
    if not spaces_of(checkpoint):
        from engines.puffer.environments import make_native, native_factory

        if native_factory(config):
            with closing(make_native(config, config["env"])) as env:
                return native_codecs(env)
    return codecs_of(checkpoint, config)


def native_codecs(env: Any) -> tuple[Observations, Actions]:
    """A PufferEnv takes the network's actions as they are, within its bounds."""
    return Observations(env.single_observation_space), Actions(env.single_action_space, scaled=False)


def build_policy(weights: Weights, config: Config, source: object = "the policy") -> Policy:
    """A continuous policy, sized by its weights."""
    inputs, actions = weights["trunk.0.weight"].shape[1], SimpleNamespace(shape=weights["actor.bias"].shape)
    return NetworkPolicy(_network(weights, config, inputs, actions, source), Normaliser.saved_in(weights))


def load_policy(checkpoint: Checkpoint, config: Config) -> Policy:
    return build_policy(read_weights(checkpoint.path), config, checkpoint.path)
