"""The parts of a policy: perceptrons, and the extractors that turn observations into their input."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common.arrays import Array, library_of
from engines.mlx_baselines.common.backend import mx, nn
from engines.mlx_baselines.common.preprocessing import (
    Space,
    get_flattened_obs_dim,
    is_image_space,
    is_image_space_channels_first,
)
from engines.mlx_baselines.common.refusals import unsupported
from engines.mlx_baselines.common.shortcuts import through
from engines.mlx_baselines.common.threads import NUMPY_BLAS

# Channels, kernel and stride of each convolution (Mnih et al., 2015), and the minimum image size.
CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
MIN_SIDE = 36


class Mlp(nn.Sequential):
    """Activated hidden layers, then a linear one if there are `outputs`."""

    def __init__(
        self, inputs: int, hidden: Sequence[int], activation: type[nn.Module], outputs: int | None = None
    ) -> None:
        sizes = [int(size) for size in (inputs, *hidden)]
        if min(sizes) < 1:
            raise ValueError(f"net_arch has {hidden}; give each layer at least one unit")
        layers = [part for pair in pairwise(sizes) for part in (nn.Linear(*pair), activation())]
        super().__init__(*layers, *([nn.Linear(sizes[-1], outputs)] if outputs else []))
        self.output_dim = outputs or sizes[-1]

    def __call__(self, x: Array) -> Array:
        for layer in self["layers"]:
            x = through(layer, x)
        return x


class BaseFeaturesExtractor(nn.Module):
    """Subclass it with MLX layers and a `forward`. Observations come as floats in their space's shape."""

    takes_numpy = False

    def __init__(self, observation_space: Space, features_dim: int = 0) -> None:
        super().__init__()
        if features_dim < 1:
            raise ValueError(f"features_dim is {features_dim}; give the length of what `forward` returns")
        self._observation_space = observation_space
        self._features_dim = features_dim

    def __setattr__(self, name: str, value: Any) -> None:
        if any(base.__module__.startswith("torch.") for base in type(value).__mro__):
            unsupported(f"the PyTorch layer {type(self).__name__}.{name}", "build the extractor from mlx.nn")
        super().__setattr__(name, value)

    @property
    def features_dim(self) -> int:
        return self._features_dim

    def __call__(self, observations: Array) -> Array:
        return self.forward(observations)


class FlattenExtractor(BaseFeaturesExtractor):
    def __init__(self, observation_space: Space) -> None:
        if isinstance(observation_space, spaces.Dict):
            raise ValueError("the observations are dictionaries; use MultiInputPolicy")
        super().__init__(observation_space, get_flattened_obs_dim(observation_space))
        self.takes_numpy = type(self) is FlattenExtractor

    def forward(self, observations: Array) -> Array:
        return observations.reshape(observations.shape[0], -1)


class NatureCNN(BaseFeaturesExtractor):
    """Takes images with their channels first or last."""

    def __init__(
        self, observation_space: Space, features_dim: int = 512, normalized_image: bool = False
    ) -> None:
        super().__init__(observation_space, features_dim)
        if not is_image_space(observation_space, normalized_image=normalized_image):
            raise ValueError(
                f"{observation_space} is not an image of bytes; use MlpPolicy or MultiInputPolicy, "
                "or pass normalize_images=False in policy_kwargs for images that are scaled already"
            )
        self._channels_first = is_image_space_channels_first(observation_space)
        shape = observation_space.shape or ()
        height, width, channels = (*shape[1:], shape[0]) if self._channels_first else shape
        if min(height, width) < MIN_SIDE:
            raise ValueError(f"images are {height} by {width}; resize them to {MIN_SIDE} or more a side")
        layers: list[nn.Module] = []
        for outputs, kernel, stride in CONVOLUTIONS:
            layers += [nn.Conv2d(channels, outputs, kernel, stride), nn.ReLU()]
            height, width, channels = (height - kernel) // stride + 1, (width - kernel) // stride + 1, outputs
        self.cnn = nn.Sequential(*layers)
        self.linear = Mlp(height * width * channels, [features_dim], nn.ReLU)

    def forward(self, observations: Array) -> Array:
        maps = self.cnn(observations.transpose(0, 2, 3, 1) if self._channels_first else observations)
        # Flattened in PyTorch's order, so that the linear layer's weights carry over.
        return self.linear(maps.transpose(0, 3, 1, 2).flatten(1))


class CombinedExtractor(BaseFeaturesExtractor):
    """Joins a dictionary's parts: images through a CNN each, and the rest flattened."""

    def __init__(
        self, observation_space: Space, cnn_output_dim: int = 256, normalized_image: bool = False
    ) -> None:
        if not isinstance(observation_space, spaces.Dict):
            raise ValueError("the observations are not dictionaries; use MlpPolicy or CnnPolicy")
        extractors = {
            key: NatureCNN(part, cnn_output_dim, normalized_image)
            if is_image_space(part, normalized_image=normalized_image)
            else FlattenExtractor(part)
            for key, part in observation_space.items()
        }
        super().__init__(observation_space, sum(part.features_dim for part in extractors.values()))
        self.extractors = extractors
        self.takes_numpy = type(self) is CombinedExtractor and all(p.takes_numpy for p in extractors.values())

    def forward(self, observations: Array) -> Array:
        parts = [extractor(observations[key]) for key, extractor in self.extractors.items()]
        return library_of(parts[0]).concatenate(parts, axis=1)


def initialise_orthogonally(module: nn.Module, gain: float) -> None:
    for layer in module.modules():
        if isinstance(layer, (nn.Linear, nn.Conv2d)):
            shape = layer.weight.shape
            rows, columns = shape[0], layer.weight.size // shape[0]
            # It is thousands of small products, and threads would wait on a busy core for each.
            with NUMPY_BLAS.limited_to(1):
                q, r = np.linalg.qr(np.random.standard_normal((max(rows, columns), min(rows, columns))))
            q *= gain * np.sign(np.diag(r))
            layer.weight = mx.array(np.ascontiguousarray(q if rows >= columns else q.T).reshape(shape))
            if "bias" in layer:
                layer.bias = mx.zeros_like(layer.bias)
