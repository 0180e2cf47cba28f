"""A squashed Gaussian actor, critics, and target critics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from engines.mlx_baselines.common import layers
from engines.mlx_baselines.common.arrays import Array, library_of, standard_normal
from engines.mlx_baselines.common.backend import nn
from engines.mlx_baselines.common.distributions import (
    DiagGaussianDistribution,
    SquashedDiagGaussianDistribution,
    StateDependentNoiseDistribution,
)
from engines.mlx_baselines.common.policies import (
    BasePolicy,
    ContinuousCritic,
    NetArch,
    Network,
    require_sde,
    with_target,
)
from engines.mlx_baselines.common.preprocessing import Space, get_action_dim
from engines.mlx_baselines.common.schedules import Schedule
from engines.mlx_baselines.common.shortcuts import through

LOG_STD_RANGE = -20.0, 2.0


class Actor(Network):
    def __init__(self, policy: BasePolicy, hidden: Sequence[int], activation: type[nn.Module]) -> None:
        super().__init__(policy)
        self.latent_pi = layers.Mlp(self.features_extractor.features_dim, hidden, activation)
        sizes = self.latent_pi.output_dim, get_action_dim(policy.action_space)
        self.mu, self.log_std = nn.Linear(*sizes), nn.Linear(*sizes)
        self.action_dist: Any = SquashedDiagGaussianDistribution(sizes[1])

    def __call__(self, observations: Array, deterministic: bool = False) -> Array:
        """Actions from -1 to 1."""
        distribution = self.get_distribution(observations)
        return library_of(distribution.mean).array(distribution.get_actions(deterministic))

    def action_log_prob(self, observations: Array) -> tuple[Array, Array]:
        distribution = self.get_distribution(observations)
        noise = standard_normal(self.noise_shape(len(distribution.mean)))
        return distribution.reparameterised(library_of(distribution.mean).array(noise))

    def get_distribution(self, observations: Array) -> DiagGaussianDistribution:
        mean, log_std, others = self.get_action_dist_params(observations)
        distribution: DiagGaussianDistribution = self.action_dist.given(mean, log_std, *others.values())
        return distribution

    def get_action_dist_params(self, observations: Array) -> tuple[Array, Array, dict[str, Array]]:
        """The Gaussian's mean and log standard deviation before squashing, and its other parameters."""
        latent = self["latent_pi"](self.extract_features(observations))
        mean, log_std = through(self["mu"], latent), through(self["log_std"], latent)
        return mean, library_of(latent).clip(log_std, *LOG_STD_RANGE), {}

    def noise_shape(self, batch_size: int) -> tuple[int, ...]:
        return batch_size, self.action_dist.action_dim

    def reset_noise(self, batch_size: int = 1) -> None:
        require_sde(self.action_dist).sample_weights(self["log_std"], batch_size)

    def get_std(self) -> Array:
        return require_sde(self.action_dist).get_std(self["log_std"])


class SdeActor(Actor):
    def __init__(
        self,
        policy: BasePolicy,
        hidden: Sequence[int],
        activation: type[nn.Module],
        log_std_init: float,
        use_expln: bool,
        clip_mean: float,
    ) -> None:
        super().__init__(policy, hidden, activation)
        self.action_dist = StateDependentNoiseDistribution(
            self.action_dist.action_dim, use_expln=use_expln, squash_output=True, learn_features=True
        )
        self.log_std = self.action_dist.initial_log_std(self.latent_pi.output_dim, log_std_init)
        self.clip_mean = clip_mean
        if clip_mean > 0:
            # Stable-Baselines3 clips in a second layer, which gives these weights the name `mu.0`.
            self.mu = layers.Mlp(self.latent_pi.output_dim, [], activation, self.action_dist.action_dim)

    def get_action_dist_params(self, observations: Array) -> tuple[Array, Array, dict[str, Array]]:
        latent = self["latent_pi"](self.extract_features(observations))
        if self.clip_mean > 0:
            mean = library_of(latent).clip(self["mu"](latent), -self.clip_mean, self.clip_mean)
        else:
            mean = through(self["mu"], latent)
        return mean, self["log_std"], {"latent_sde": latent}

    def noise_shape(self, batch_size: int) -> tuple[int, ...]:
        return tuple(self["log_std"].shape)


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
        use_sde: bool = False,
        log_std_init: float = -3,
        use_expln: bool = False,
        clip_mean: float = 2.0,
        **shared: Any,
    ) -> None:
        super().__init__(observation_space, action_space, lr_schedule, **shared)
        actor_arch, critic_arch = self._hidden_layers(
            [256, 256] if net_arch is None else net_arch, "pi", "qf"
        )
        self.actor = (
            SdeActor(self, actor_arch, activation_fn, log_std_init, use_expln, clip_mean)
            if use_sde
            else Actor(self, actor_arch, activation_fn)
        )
        self.critic, self.critic_target = with_target(
            lambda: ContinuousCritic(self, critic_arch, activation_fn, n_critics, share_features_extractor)
        )
        for network in (self.actor, self.critic):
            network.optimizer = self.make_optimizer(network)

    def choose(self, observations: Array, deterministic: bool) -> Array:
        return self["actor"].get_distribution(observations).get_actions(deterministic)

    def reset_noise(self, batch_size: int = 1) -> None:
        self["actor"].reset_noise(batch_size)


class CnnPolicy(SACPolicy):
    default_extractor = layers.NatureCNN


class MultiInputPolicy(SACPolicy):
    default_extractor = layers.CombinedExtractor


MlpPolicy = SACPolicy
