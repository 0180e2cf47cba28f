"""MLX's optimisers, given PyTorch's defaults and argument names."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from engines.mlx_baselines.common.backend import mx, nn, optim, tree_flatten, tree_map
from engines.mlx_baselines.common.refusals import unsupported
from engines.mlx_baselines.common.updates import Measures
from engines.mlx_baselines.common.weights import assign, named_arrays

# PyTorch's arguments that MLX lacks, with the value at which they do nothing.
IDLE = {"weight_decay": 0, "momentum": 0, "amsgrad": False, "centered": False, "maximize": False}


class Optimizer:
    """Trains one module."""

    def __init__(
        self, module: nn.Module, kind: type[optim.Optimizer], learning_rate: float, options: Mapping[str, Any]
    ) -> None:
        options, known = dict(options), inspect.signature(kind).parameters
        self._module = module
        self._decay = 0.0 if "weight_decay" in known else options.pop("weight_decay", 0.0)
        for name in set(options) - set(known):
            if name not in IDLE or options.pop(name) != IDLE[name]:
                unsupported(f"{name} for {kind.__name__}", f"its arguments are {', '.join(list(known)[1:])}")
        if "bias_correction" in known:
            options.setdefault("bias_correction", True)
        self._inner = kind(**options, learning_rate=learning_rate)
        self._inner.init(module.trainable_parameters())
        self.state: dict[str, Any] = self._inner.state

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        """For reading the learning rate where PyTorch keeps it. The model's schedule sets it."""
        return [{"lr": self._inner.learning_rate.item()}]

    def set_learning_rate(self, rate: float) -> None:
        self._inner.learning_rate = float(rate)

    def minimise(
        self, loss: Callable[[], tuple[mx.array, Measures]], max_grad_norm: mx.array | None = None
    ) -> Measures:
        """One gradient step on `loss`, which returns the loss and its metrics."""
        (_, measures), gradients = nn.value_and_grad(self._module, loss)()
        if max_grad_norm is not None:
            gradients = _clipped(gradients, max_grad_norm)
        if self._decay:
            weights = self._module.trainable_parameters()
            gradients = tree_map(lambda gradient, weight: gradient + self._decay * weight, gradients, weights)
        self._inner.update(self._module, gradients)
        return dict(measures)

    def state_dict(self) -> dict[str, mx.array]:
        return named_arrays(self.state)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        assign(self.state, state_dict, strict)


def _clipped(gradients: Any, limit: mx.array) -> Any:
    # Per-operation overhead dominates on small networks, and MLX's clipping takes several per array.
    joined = mx.concatenate([part.flatten() for _, part in tree_flatten(gradients)])
    norm = mx.sqrt(joined @ joined)
    scale = mx.minimum(limit / (norm + 1e-6), 1.0)
    return tree_map(lambda gradient: gradient * scale, gradients)
