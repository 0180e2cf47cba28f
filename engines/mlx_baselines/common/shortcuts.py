"""Fast paths for the commonest layers, in MLX and NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from engines.mlx_baselines.common.arrays import Array
from engines.mlx_baselines.common.backend import mx, nn


@mx.custom_function
def _linear(x: mx.array, weight: mx.array, bias: mx.array) -> mx.array:
    return mx.addmm(bias, x, weight.T)


@_linear.vjp
def _linear_gradients(inputs: tuple[mx.array, ...], cotangent: mx.array, _: mx.array) -> tuple[mx.array, ...]:
    """MLX's own leaves the weight's gradient transposed, and the optimiser then strides through it."""
    x, weight, _ = inputs
    return cotangent @ weight, cotangent.T @ x, cotangent.sum(axis=0)


@mx.custom_function
def _tanh(x: mx.array) -> mx.array:
    return mx.tanh(x)


@_tanh.vjp
def _tanh_gradient(_: mx.array, cotangent: mx.array, output: mx.array) -> mx.array:
    """MLX's own computes a cosh, which costs as much again as the tanh."""
    return cotangent * (1 - output * output)


Shortcuts = dict[type, Callable[[Any, Array], Array]]
IN_MLX: Shortcuts = {
    nn.Linear: lambda layer, x: _linear(x, layer["weight"], layer["bias"]),
    nn.Tanh: lambda _, x: _tanh(x),
}
IN_NUMPY: Shortcuts = {
    nn.Linear: lambda layer, x: np.dot(x, np.asarray(layer["weight"]).T) + np.asarray(layer["bias"]),
    nn.Tanh: lambda _, x: np.tanh(x),
    nn.ReLU: lambda _, x: np.maximum(x, 0),
}


def through(layer: nn.Module, x: Array) -> Array:
    """Applies a layer to a batch of either library."""
    in_numpy = isinstance(x, np.ndarray)
    if shortcut := (IN_NUMPY if in_numpy else IN_MLX).get(type(layer)):
        return shortcut(layer, x)
    return np.asarray(layer(mx.array(x))) if in_numpy else layer(x)
