"""What all policies share, and the networks that more than one algorithm uses."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common import distributions, layers
from engines.mlx_baselines.common.arrays import Array, library_of, like, to_mlx
from engines.mlx_baselines.common.backend import mx, nn, optim
from engines.mlx_baselines.common.layers import BaseFeaturesExtractor, Mlp
from engines.mlx_baselines.common.optimizers import Optimizer
from engines.mlx_baselines.common.preprocessing import Space, as_batch, get_action_dim, preprocess_obs
from engines.mlx_baselines.common.refusals import unsupported
from engines.mlx_baselines.common.schedules import Schedule
from engines.mlx_baselines.common.shortcuts import through
from engines.mlx_baselines.common.weights import assign, named_arrays

N = TypeVar("N", bound="Network")
NetArch: TypeAlias = Sequence[int] | Mapping[str, Sequence[int]]


class BasePolicy(nn.Module):
    default_extractor: ClassVar[type[BaseFeaturesExtractor]] = layers.FlattenExtractor
    squash_output: ClassVar[bool] = False

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        lr_schedule: Schedule,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: Mapping[str, Any] | None = None,
        normalize_images: bool = True,
        optimizer_class: type[optim.Optimizer] = optim.Adam,
        optimizer_kwargs: Mapping[str, Any] | None = None,
        **others: Any,
    ) -> None:
        super().__init__()
        if others:
            unsupported(f"{', '.join(others)} in this policy's policy_kwargs", "leave it out")
        self.observation_space: Any = observation_space
        self.action_space: Any = action_space
        self.normalize_images = normalize_images
        self.device = mx.default_device()
        self.features_extractor_class = extractor = features_extractor_class or self.default_extractor
        options = dict(features_extractor_kwargs or {})
        if not normalize_images and extractor in (layers.NatureCNN, layers.CombinedExtractor):
            options.setdefault("normalized_image", True)
        self.make_features_extractor = partial(extractor, observation_space, **options)
        self.make_optimizer = partial(
            Optimizer, kind=optimizer_class, learning_rate=lr_schedule(1), options=optimizer_kwargs or {}
        )

    def choose(self, observations: Array, deterministic: bool) -> Array:
        """Actions for a NumPy batch, within [-1, 1] if the policy squashes its output."""
        raise NotImplementedError

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, Any]:
        batch, vectorized = as_batch(observation, self.observation_space)
        actions = self.for_environment(self.choose(batch, deterministic))
        return actions if vectorized else actions[0, ...], state

    def for_environment(self, actions: Array) -> Array:
        space = self.action_space
        actions = actions.reshape(-1, *space.shape)
        if not isinstance(space, spaces.Box):
            return actions
        return self.unscale_action(actions) if self.squash_output else actions.clip(space.low, space.high)

    def scale_action(self, action: Array) -> Array:
        space = self.action_space
        return 2 * (action - space.low) / (space.high - space.low) - 1

    def unscale_action(self, scaled_action: Array) -> Array:
        space = self.action_space
        # Rounding must not carry an action past its bound.
        return np.minimum(space.low + (scaled_action + 1) / 2 * (space.high - space.low), space.high)

    def obs_to_tensor(self, observation: Any) -> tuple[Array, bool]:
        batch, vectorized = as_batch(observation, self.observation_space)
        return to_mlx(batch), vectorized

    def set_training_mode(self, mode: bool) -> None:
        self.train(mode)
        for name, child in self.items():
            if name.endswith("_target"):
                child.eval()

    def state_dict(self) -> dict[str, mx.array]:
        return named_arrays(self)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        assign(self, state_dict, strict)

    def features(self, extractor: BaseFeaturesExtractor, observations: Array) -> Array:
        first = next(iter(observations.values())) if isinstance(observations, dict) else observations
        if isinstance(first, np.ndarray) and not extractor.takes_numpy:
            with mx.stream(self.device):
                return np.asarray(self.features(extractor, to_mlx(observations)))
        return extractor(preprocess_obs(observations, self.observation_space, self.normalize_images))


class Network(nn.Module):
    """A part of a policy with a features extractor of its own."""

    def __init__(self, policy: BasePolicy) -> None:
        super().__init__()
        self.features_extractor = policy.make_features_extractor()
        self._features = policy.features

    def extract_features(self, observations: Array) -> Array:
        return self._features(self["features_extractor"], observations)


class ContinuousCritic(Network):
    def __init__(
        self, policy: BasePolicy, hidden: Sequence[int], activation: type[nn.Module], count: int
    ) -> None:
        super().__init__(policy)
        if count < 1:
            raise ValueError(f"n_critics is {count}; use 1 or more")
        self.n_critics = count
        inputs = self.features_extractor.features_dim + get_action_dim(policy.action_space)
        for index in range(count):
            self[f"qf{index}"] = Mlp(inputs, hidden, activation, 1)

    def __call__(self, observations: Array, actions: Array) -> list[Array]:
        inputs = library_of(actions).concatenate([self.extract_features(observations), actions], axis=1)
        return [self[f"qf{index}"](inputs) for index in range(self.n_critics)]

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


def split_arch(net_arch: NetArch, *keys: str) -> list[Sequence[int]]:
    """The hidden layers of each network, from one list for all or a dictionary with a list for each."""
    if not isinstance(net_arch, Mapping) and len(net_arch) == 1 and isinstance(net_arch[0], Mapping):
        net_arch = net_arch[0]
    if isinstance(net_arch, Mapping):
        # Stable-Baselines3 lets only PPO and A2C leave a network out, which makes it linear.
        if set(net_arch) == set(keys) or ("vf" in keys and set(net_arch) < set(keys)):
            return [net_arch.get(key, []) for key in keys]
    elif all(isinstance(size, (int, np.integer)) for size in net_arch):
        return [net_arch for _ in keys]
    raise ValueError(f"net_arch is {net_arch}; give a list of sizes, or one for each of {' and '.join(keys)}")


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
        **shared: Any,
    ) -> None:
        if shared.get("optimizer_class", optim.Adam) is optim.Adam and shared.get("optimizer_kwargs") is None:
            shared["optimizer_kwargs"] = {"eps": 1e-5}
        super().__init__(observation_space, action_space, lr_schedule, **shared)
        if net_arch is None:
            net_arch = [] if self.features_extractor_class is layers.NatureCNN else [64, 64]
        self.features_extractor = self.make_features_extractor()
        if not share_features_extractor:
            self.vf_features_extractor = self.make_features_extractor()
        inputs = self.features_extractor.features_dim
        actor, critic = (Mlp(inputs, hidden, activation_fn) for hidden in split_arch(net_arch, "pi", "vf"))
        self.mlp_extractor = nn.Module()
        self.mlp_extractor.policy_net, self.mlp_extractor.value_net = actor, critic
        self.action_net = nn.Linear(actor.output_dim, int(spaces.flatdim(action_space)))
        self.value_net = nn.Linear(critic.output_dim, 1)
        if isinstance(action_space, spaces.Box):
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

    def evaluate_actions(self, observations: Array, actions: Array) -> tuple[Array, Array, Array]:
        """Values, log-probabilities and entropies."""
        distribution, values = self.heads(observations)
        return values, distribution.log_prob(actions), distribution.entropy()

    def get_distribution(self, observations: Array) -> distributions.Distribution:
        return self._distribution(self.features(self["features_extractor"], observations))

    def predict_values(self, observations: Array) -> Array:
        extractor = self.get("vf_features_extractor", self["features_extractor"])
        return self._values(self.features(extractor, observations))

    def choose(self, observations: Array, deterministic: bool) -> Array:
        return self.get_distribution(observations).get_actions(deterministic)

    def heads(self, observations: Array) -> tuple[distributions.Distribution, Array]:
        features = self.features(self["features_extractor"], observations)
        separate = "vf_features_extractor" in self
        values = self.predict_values(observations) if separate else self._values(features)
        return self._distribution(features), values

    def _values(self, features: Array) -> Array:
        return through(self["value_net"], self["mlp_extractor"]["value_net"](features))

    def _distribution(self, features: Array) -> distributions.Distribution:
        outputs, space = (
            through(self["action_net"], self["mlp_extractor"]["policy_net"](features)),
            self.action_space,
        )
        if isinstance(space, spaces.Discrete):
            return distributions.Categorical(outputs)
        if isinstance(space, spaces.Box):
            return distributions.Gaussian(outputs, like(outputs, self["log_std"]))
        if isinstance(space, spaces.MultiDiscrete):
            return distributions.MultiCategorical(outputs, space.nvec.ravel().tolist())
        return distributions.Bernoulli(outputs)


class ActorCriticCnnPolicy(ActorCriticPolicy):
    default_extractor = layers.NatureCNN


class MultiInputActorCriticPolicy(ActorCriticPolicy):
    default_extractor = layers.CombinedExtractor
