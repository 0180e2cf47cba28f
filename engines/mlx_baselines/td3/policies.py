"""A deterministic actor, critics, and a target network for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from engines.mlx_baselines.common import layers
from engines.mlx_baselines.common.arrays import Array, library_of
from engines.mlx_baselines.common.backend import nn
from engines.mlx_baselines.common.policies import (
    BasePolicy,
    ContinuousCritic,
    NetArch,
    Network,
    with_target,
)
from engines.mlx_baselines.common.preprocessing import Space, get_action_dim
from engines.mlx_baselines.common.schedules import Schedule


class Actor(Network):
    def __init__(self, policy: BasePolicy, hidden: Sequence[int], activation: type[nn.Module]) -> None:
        super().__init__(policy)
        inputs = self.features_extractor.features_dim
        self.mu = layers.Mlp(inputs, hidden, activation, get_action_dim(policy.action_space))

    def __call__(self, observations: Array) -> Array:
        unbounded = self["mu"](self.extract_features(observations))
        return library_of(unbounded).tanh(unbounded)


class TD3Policy(BasePolicy):
    squash_output = True

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        lr_schedule: Schedule,
        net_arch: NetArch | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        n_critics: int = 2,
        share_features_extractor: bool = False,
        **shared: Any,
    ) -> None:
        super().__init__(observation_space, action_space, lr_schedule, **shared)
        if net_arch is None:
            net_arch = [256, 256] if self.features_extractor_class is layers.NatureCNN else [400, 300]
        actor_arch, critic_arch = self._hidden_layers(net_arch, "pi", "qf")
        self.actor, self.actor_target = with_target(lambda: Actor(self, actor_arch, activation_fn))
        self.critic, self.critic_target = with_target(
            lambda: ContinuousCritic(self, critic_arch, activation_fn, n_critics, share_features_extractor)
        )
        for network in (self.actor, self.critic):
            network.optimizer = self.make_optimizer(network)

    def choose(self, observations: Array, deterministic: bool) -> Array:
        return self["actor"](observations)


class CnnPolicy(TD3Policy):
    default_extractor = layers.NatureCNN


class MultiInputPolicy(TD3Policy):
    default_extractor = layers.CombinedExtractor


MlpPolicy = TD3Policy
