"""What all policies share. Scripts import it from `policies`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common import archive, layers, threads
from engines.mlx_baselines.common.arrays import Array, to_mlx
from engines.mlx_baselines.common.backend import mx, nn, optim
from engines.mlx_baselines.common.layers import BaseFeaturesExtractor
from engines.mlx_baselines.common.optimizers import Optimizer
from engines.mlx_baselines.common.preprocessing import Space, as_batch, preprocess_obs
from engines.mlx_baselines.common.refusals import unsupported
from engines.mlx_baselines.common.schedules import ConstantSchedule, Schedule
from engines.mlx_baselines.common.utils import get_device
from engines.mlx_baselines.common.weights import assign, named_arrays

LEADING = ("observation_space", "action_space", "lr_schedule")
NetArch: TypeAlias = Sequence[int] | Mapping[str, Sequence[int]]


class BaseModel(nn.Module):
    def state_dict(self) -> dict[str, mx.array]:
        return named_arrays(self)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        assign(self, state_dict, strict)


class BasePolicy(BaseModel):
    default_extractor: ClassVar[type[BaseFeaturesExtractor]] = layers.FlattenExtractor
    squash_output = False

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        policy: Self = super().__new__(cls)
        # For `save`: those after the spaces and the schedule. Only here are a subclass's own seen too.
        named = {name: value for name, value in keywords.items() if name not in LEADING}
        object.__setattr__(policy, "_made_with", (arguments[len(LEADING) :], named))
        return policy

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

    def _hidden_layers(self, net_arch: NetArch, *keys: str) -> list[Sequence[int]]:
        # Assigned as usual, a list would count among the module's parameters.
        object.__setattr__(self, "net_arch", net_arch)
        return split_arch(net_arch, *keys)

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

    def save(self, path: archive.File) -> None:
        """The policy alone, which can act. Training needs the model's save."""
        values = {"kind": type(self), "spaces": (self.observation_space, self.action_space)}
        archive.write(
            path, "BasePolicy", values | {"arguments": self._made_with, "weights": self.state_dict()}
        )

    @classmethod
    def load(cls, path: archive.File, device: Any = "auto") -> Self:
        saved = archive.read(path, "BasePolicy")
        if not issubclass(saved["kind"], cls):
            raise ValueError(
                f"{path} holds a {saved['kind'].__name__}, not a {cls.__name__}; load it with that"
            )
        arguments, keywords = saved["arguments"]
        with mx.stream(get_device(device)):
            policy: Self = saved["kind"](*saved["spaces"], ConstantSchedule(0), *arguments, **keywords)
        policy.load_state_dict(saved["weights"])
        policy.set_training_mode(False)
        if keywords.get("use_sde"):
            policy.reset_noise()
        return policy

    def features(self, extractor: BaseFeaturesExtractor, observations: Array) -> Array:
        first = next(iter(observations.values())) if isinstance(observations, dict) else observations
        if isinstance(first, np.ndarray) and not extractor.takes_numpy:
            work = threads.Sizes(extractor).largest_product(observations)
            with threads.placed(self.device, work) as evaluate:
                evaluate(features := self.features(extractor, to_mlx(observations)))
            return np.asarray(features)
        return extractor(preprocess_obs(observations, self.observation_space, self.normalize_images))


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
