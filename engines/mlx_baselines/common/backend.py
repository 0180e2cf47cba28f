"""MLX, for the rest of the library. It is imported here alone, so that a fast BLAS is loaded before it."""

from engines.mlx_baselines.common import blas

BLAS = blas.preload()

import mlx.core as mx  # noqa: E402
import mlx.nn as nn  # noqa: E402
import mlx.optimizers as optim  # noqa: E402
from mlx.utils import tree_flatten, tree_map  # noqa: E402

__all__ = ["BLAS", "mx", "nn", "optim", "tree_flatten", "tree_map"]
