"""The policies and networks that more than one algorithm uses."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common import layers
from engines.mlx_baselines.common.arrays import Array, library_of, like
from engines.mlx_baselines.common.backend import mx, nn, optim
from engines.mlx_baselines.common.base_policy import BaseModel
from engines.mlx_baselines.common.base_policy import BasePolicy as BasePolicy
from engines.mlx_baselines.common.base_policy import NetArch as NetArch
from engines.mlx_baselines.common.distributions import (
    Distribution,
    StateDependentNoiseDistribution,
    make_proba_distribution,
)
from engines.mlx_baselines.common.layers import Mlp
from engines.mlx_baselines.common.preprocessing import Space, get_action_dim
from engines.mlx_baselines.common.refusals import Invalid
from engines.mlx_baselines.common.schedules import Schedule
from engines.mlx_baselines.common.shortcuts import through
from engines.mlx_baselines.common.weights import assign, named_arrays

N = TypeVar("N", bound="Network")


class Network(BaseModel):
    """A part of a policy with a features extractor of its own."""

    def __init__(self, policy: BasePolicy) -> None:
        super().__init__()
        self.features_extractor = policy.make_features_extractor()
        self._features = policy.features

    def extract_features(self, observations: Array) -> Array:
        return self._features(self["features_extractor"], observations)


class ContinuousCritic(Network):
    def __init__(
        self, policy: BasePolicy, hidden: Sequence[int], activation: type[nn.Module], count: int, shares: bool
    ) -> None:
        """A critic that `shares` the actor's features has a frozen copy of its extractor."""
        super().__init__(policy)
        self.share_features_extractor = shares
        if shares:
            self.features_extractor.freeze()
            self.follow_features(policy.actor)
        if count < 1:
            raise ValueError(f"n_critics is {count}; use 1 or more")
        self.n_critics = count
        inputs = self.features_extractor.features_dim + get_action_dim(policy.action_space)
        for index in range(count):
            self[f"qf{index}"] = Mlp(inputs, hidden, activation, 1)

    def __call__(self, observations: Array, actions: Array) -> list[Array]:
        inputs = library_of(actions).concatenate([self.extract_features(observations), actions], axis=1)
        return [self[f"qf{index}"](inputs) for index in range(self.n_critics)]

    def follow_features(self, actor: Network) -> None:
        if self.share_features_extractor:
            assign(self.features_extractor, named_arrays(actor.features_extractor))

    def q1_forward(self, observations: Array, actions: Array) -> Array:
        # MLX is lazy, so the other critics are never computed.
        return self(observations, actions)[0]

    def least(self, observations: mx.array, actions: mx.array) -> mx.array:
        return mx.concatenate(self(observations, actions), axis=1).min(axis=1, keepdims=True)

    def error(self, observations: mx.array, actions: mx.array, targets: mx.array) -> mx.array:
        """The critics' mean squared errors, summed."""
        return mx.square(mx.concatenate(self(observations, actions), axis=1) - targets).mean(axis=0).sum()


def with_target(make: Callable[[], N]) -> tuple[N, N]:
    """A network, and a target network with the same weights."""
    network, target = make(), make()
    assign(target, named_arrays(network))
    return network, target


def require_sde(distribution: Distribution) -> StateDependentNoiseDistribution:
    if not isinstance(distribution, StateDependentNoiseDistribution):
        raise Invalid("this is only for gSDE; make the model with use_sde=True")
    return distribution


class ActorCriticPolicy(BasePolicy):
    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        lr_schedule: Schedule,
        net_arch: NetArch | None = None,
        activation_fn: type[nn.Module] = nn.Tanh,
        ortho_init: bool = True,
        log_std_init: float = 0.0,
        share_features_extractor: bool = True,
        use_sde: bool = False,
        full_std: bool = True,
        use_expln: bool = False,
        squash_output: bool = False,
        **shared: Any,
    ) -> None:
        if squash_output and not use_sde:
            raise Invalid("squash_output is only for gSDE; leave it out, or pass use_sde=True")
        if shared.get("optimizer_class", optim.Adam) is optim.Adam and shared.get("optimizer_kwargs") is None:
            shared["optimizer_kwargs"] = {"eps": 1e-5}
        super().__init__(observation_space, action_space, lr_schedule, **shared)
        if net_arch is None:
            net_arch = [] if self.features_extractor_class is layers.NatureCNN else [64, 64]
        self.features_extractor = self.make_features_extractor()
        if not share_features_extractor:
            self.vf_features_extractor = self.make_features_extractor()
        inputs = self.features_extractor.features_dim
        actor, critic = (
            Mlp(inputs, each, activation_fn) for each in self._hidden_layers(net_arch, "pi", "vf")
        )
        self.mlp_extractor = nn.Module()
        self.mlp_extractor.policy_net, self.mlp_extractor.value_net = actor, critic
        self.action_net = nn.Linear(actor.output_dim, int(spaces.flatdim(action_space)))
        self.value_net = nn.Linear(critic.output_dim, 1)
        self.use_sde, self.squash_output = use_sde, squash_output
        options = {"full_std": full_std, "use_expln": use_expln, "squash_output": squash_output}
        self.action_dist = make_proba_distribution(action_space, use_sde, options if use_sde else None)
        if use_sde:
            self.log_std = require_sde(self.action_dist).initial_log_std(actor.output_dim, log_std_init)
        elif isinstance(action_space, spaces.Box):
            self.log_std = mx.full(get_action_dim(action_space), float(log_std_init))
        for name, child in self.items():
            if ortho_init and name != "log_std":
                layers.initialise_orthogonally(
                    child, {"action_net": 0.01, "value_net": 1}.get(name, math.sqrt(2))
                )
        self.optimizer = self.make_optimizer(self)

    def __call__(self, observations: Array, deterministic: bool = False) -> tuple[Array, Array, Array]:
        """Actions, values and log-probabilities."""
        distribution, values = self.heads(observations)
        actions = distribution.get_actions(deterministic)
        actions = actions if isinstance(values, np.ndarray) else mx.array(actions)
        return actions, values, distribution.log_prob(actions)

    def reset_noise(self, n_envs: int = 1) -> None:
        require_sde(self.action_dist).sample_weights(self["log_std"], n_envs)

    def evaluate_actions(self, observations: Array, actions: Array) -> tuple[Array, Array, Array]:
        """Values, log-probabilities and entropies, which squashed actions lack."""
        distribution, values = self.heads(observations)
        return values, distribution.log_prob(actions), distribution.entropy()

    def get_distribution(self, observations: Array) -> Distribution:
        return self._distribution(self.features(self["features_extractor"], observations))

    def predict_values(self, observations: Array) -> Array:
        extractor = self.get("vf_features_extractor", self["features_extractor"])
        return self._values(self.features(extractor, observations))

    def choose(self, observations: Array, deterministic: bool) -> Array:
        return self.get_distribution(observations).get_actions(deterministic)

    def heads(self, observations: Array) -> tuple[Distribution, Array]:
        features = self.features(self["features_extractor"], observations)
        separate = "vf_features_extractor" in self
        values = self.predict_values(observations) if separate else self._values(features)
        return self._distribution(features), values

    def _values(self, features: Array) -> Array:
        return through(self["value_net"], self["mlp_extractor"]["value_net"](features))

    def _distribution(self, features: Array) -> Distribution:
        latent = self["mlp_extractor"]["policy_net"](features)
        parameters = [through(self["action_net"], latent)]
        if "log_std" in self:
            parameters.append(like(latent, self["log_std"]))
        if self.use_sde:
            parameters.append(latent)
        return self.action_dist.given(*parameters)


class ActorCriticCnnPolicy(ActorCriticPolicy):
    default_extractor = layers.NatureCNN


class MultiInputActorCriticPolicy(ActorCriticPolicy):
    default_extractor = layers.CombinedExtractor
