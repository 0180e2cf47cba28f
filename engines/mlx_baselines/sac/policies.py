"""A squashed Gaussian actor, critics, and target critics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from engines.mlx_baselines.common import layers
from engines.mlx_baselines.common.arrays import Array, library_of, standard_normal
from engines.mlx_baselines.common.backend import nn
from engines.mlx_baselines.common.distributions import squashed_gaussian
from engines.mlx_baselines.common.policies import (
    BasePolicy,
    ContinuousCritic,
    NetArch,
    Network,
    split_arch,
    with_target,
)
from engines.mlx_baselines.common.preprocessing import Space, get_action_dim
from engines.mlx_baselines.common.refusals import check_arguments
from engines.mlx_baselines.common.schedules import Schedule
from engines.mlx_baselines.common.shortcuts import through

LOG_STD_RANGE = -20.0, 2.0


class Actor(Network):
    def __init__(self, policy: BasePolicy, hidden: Sequence[int], activation: type[nn.Module]) -> None:
        super().__init__(policy)
        self.latent_pi = layers.Mlp(self.features_extractor.features_dim, hidden, activation)
        sizes = self.latent_pi.output_dim, get_action_dim(policy.action_space)
        self.mu, self.log_std = nn.Linear(*sizes), nn.Linear(*sizes)

    def __call__(self, observations: Array) -> tuple[Array, Array]:
        """The Gaussian's mean and log standard deviation, before squashing."""
        latent = self["latent_pi"](self.extract_features(observations))
        mean, log_std = through(self["mu"], latent), through(self["log_std"], latent)
        return mean, library_of(latent).clip(log_std, *LOG_STD_RANGE)


class SACPolicy(BasePolicy):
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
        check_arguments({"share_features_extractor": share_features_extractor})
        super().__init__(observation_space, action_space, lr_schedule, **shared)
        actor_arch, critic_arch = split_arch([256, 256] if net_arch is None else net_arch, "pi", "qf")
        self.actor = Actor(self, actor_arch, activation_fn)
        self.critic, self.critic_target = with_target(
            lambda: ContinuousCritic(self, critic_arch, activation_fn, n_critics)
        )
        for network in (self.actor, self.critic):
            network.optimizer = self.make_optimizer(network)

    def choose(self, observations: Array, deterministic: bool) -> Array:
        mean, log_std = self["actor"](observations)
        return (
            np.tanh(mean)
            if deterministic
            else squashed_gaussian(mean, log_std, standard_normal(mean.shape))[0]
        )


class CnnPolicy(SACPolicy):
    default_extractor = layers.NatureCNN


class MultiInputPolicy(SACPolicy):
    default_extractor = layers.CombinedExtractor


MlpPolicy = SACPolicy
