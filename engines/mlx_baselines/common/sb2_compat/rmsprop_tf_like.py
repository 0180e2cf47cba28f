"""RMSprop as TensorFlow computes it."""

from __future__ import annotations

from typing import Any

from engines.mlx_baselines.common.backend import mx, optim


class RMSpropTFLike(optim.RMSprop):
    """Its mean square starts at 1, and `eps` goes under the root."""

    def init_single(self, parameter: mx.array, state: dict[str, Any]) -> None:
        state["v"] = mx.ones_like(parameter)

    def apply_single(self, gradient: mx.array, parameter: mx.array, state: dict[str, Any]) -> mx.array:
        state["v"] = self.alpha * state["v"] + (1 - self.alpha) * mx.square(gradient)
        step: mx.array = self.learning_rate * gradient / mx.sqrt(state["v"] + self.eps)
        return parameter - step
