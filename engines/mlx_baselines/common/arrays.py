"""Networks and distributions take NumPy or MLX arrays, and return the same type.

Updates run in MLX. Acting runs in NumPy on views of the same weights, since for a few observations
scheduling a graph takes far longer than the arithmetic.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from engines.mlx_baselines.common.backend import mx

# An array of either library, or a dictionary of them where observations are.
Array: TypeAlias = Any


def library_of(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else mx


def like(other: Array, weights: mx.array) -> Array:
    return np.asarray(weights) if isinstance(other, np.ndarray) else weights


def to_mlx(value: Any) -> Any:
    """Converts arrays and numbers, however nested. Flags and None stay, and select a compiled variant."""
    if isinstance(value, np.ndarray):
        return mx.array(value)
    if isinstance(value, dict):
        return {key: to_mlx(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [to_mlx(item) for item in value]
    if isinstance(value, (bool, np.bool_)):
        return bool(value)
    return value if value is None or isinstance(value, mx.array) else mx.array(float(value))


def to_numpy(value: Any) -> Array:
    """A copy of an array of any library, PyTorch included."""
    return np.array(value.detach().cpu().numpy() if hasattr(value, "detach") else value)


def standard_normal(shape: tuple[int, ...]) -> Array:
    return np.random.standard_normal(shape).astype(np.float32)
