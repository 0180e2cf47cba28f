"""Fast paths for the commonest layers, in MLX and NumPy."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from engines.mlx_baselines.common.arrays import Array
from engines.mlx_baselines.common.backend import mx, nn
from engines.mlx_baselines.common.threads import dot

# tanh(x) / x as a constant and partial fractions in x squared: a minimax fit up to the limit, beyond which
# float32 can hardly tell tanh from 1. The result is within 3e-7 of tanh, relatively, and never beyond 1.
TANH_LIMIT = 8.0
TANH_CONSTANT = 0.0178708735
TANH_FRACTIONS = (
    (11.5089793, 305.668751),
    (3.00423065, 69.8710072),
    (2.02420312, 22.2664557),
    (2.00001075, 2.46740569),
)

_fused = ContextVar("fused", default=False)


@contextmanager
def fused() -> Iterator[None]:
    """Marks a trace that MLX will fuse into CPU kernels, where many cheap operations beat a dear one."""
    token = _fused.set(True)
    try:
        yield
    finally:
        _fused.reset(token)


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
    if not (_fused.get() and x.dtype == mx.float32):
        return mx.tanh(x)
    # MLX's calls the C library for each number. Fused into one loop, this is several times as fast.
    x = mx.clip(x, -TANH_LIMIT, TANH_LIMIT)
    square = x * x
    a, b, c, d = (residue / (square + pole) for residue, pole in TANH_FRACTIONS)
    return x * ((TANH_CONSTANT + a + b) + (c + d))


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
    nn.Linear: lambda layer, x: dot(x, np.asarray(layer["weight"]).T) + np.asarray(layer["bias"]),
    nn.Tanh: lambda _, x: np.tanh(x),
    nn.ReLU: lambda _, x: np.maximum(x, 0),
}


def through(layer: nn.Module, x: Array) -> Array:
    """Applies a layer to a batch of either library."""
    in_numpy = isinstance(x, np.ndarray)
    if shortcut := (IN_NUMPY if in_numpy else IN_MLX).get(type(layer)):
        return shortcut(layer, x)
    return np.asarray(layer(mx.array(x))) if in_numpy else layer(x)
