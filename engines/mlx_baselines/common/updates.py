"""Compiles an algorithm's update, and runs it on the model's device."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, TypeAlias

from engines.mlx_baselines.common import kernels, shortcuts, threads
from engines.mlx_baselines.common.arrays import to_mlx
from engines.mlx_baselines.common.backend import mx, tree_flatten
from engines.mlx_baselines.common.weights import assign, named_arrays

if TYPE_CHECKING:
    from engines.mlx_baselines.common.policies import BasePolicy

Measures: TypeAlias = dict[str, mx.array]


class Update:
    """Numbers go in as arrays, so a schedule or a callback can change them with no new compilation."""

    def __init__(self, step: Callable[..., Measures], parts: Mapping[str, Any]) -> None:
        self.after_each: Callable[[], None] = _nothing
        self.while_compiling: Callable[[], AbstractContextManager[None]] = nullcontext
        self._step = step
        self._layout: object = None
        self._compiled: Callable[..., Measures] | None = None
        self._traced = False
        self.bind(parts)

    def __getstate__(self) -> dict[str, Any]:
        """Drops the compiled function: in a copy it would still train the original's weights."""
        return vars(self) | {"_compiled": None}

    def bind(self, parts: Mapping[str, Any]) -> None:
        """Sets the state that an update changes. Recompiles if the policy was replaced or frozen since."""
        self._policy: BasePolicy = parts["policy"]
        self._state = [part.state for part in parts.values()]
        self._sizes = threads.Sizes(self._policy)
        trained = [name for name, _ in tree_flatten(self._policy.trainable_parameters())]
        layout = [id(part) for part in parts.values()], trained
        if layout != self._layout:
            self._layout, self._compiled = layout, None

    def _compile(self) -> Callable[..., Measures]:
        policy, step = self._policy, self._step
        # On a CPU with no compiler MLX compiles nothing, and calls the function every time.
        compiling = not os.environ.get("MLX_DISABLE_COMPILE") and (
            policy.device.type != mx.cpu or shutil.which("g++") is not None
        )

        def traced(*arguments: Any) -> Measures:
            self._traced = compiling
            policy.set_training_mode(True)
            try:
                with shortcuts.fused() if compiling and policy.device.type == mx.cpu else nullcontext():
                    return step(*arguments)
            finally:
                policy.set_training_mode(False)

        captured = [*self._state, mx.random.state]
        return mx.compile(traced, inputs=captured, outputs=captured)

    def __call__(self, batch: Sequence[Any], *others: Any) -> Measures:
        """A batch starts with its observations."""
        device, inputs = self._policy.device, to_mlx((batch, *others))
        if self._compiled is None:
            self._compiled = self._compile()
        with threads.placed(device, self._sizes.largest_product(inputs[0][0])) as evaluate:
            measures = self._compiled(*inputs)
            if self._traced:
                self._traced = False
                with self.while_compiling(), kernels.building() if device.type == mx.cpu else nullcontext():
                    mx.eval(measures, self._state)
            else:
                evaluate(measures, self._state)
        self.after_each()
        return measures

    def snapshot(self) -> dict[str, mx.array]:
        return named_arrays(self._state)

    def restore(self, snapshot: dict[str, mx.array]) -> None:
        assign(self._state, snapshot)


def _nothing() -> None:
    pass


def means(updates: Sequence[Measures]) -> dict[str, float]:
    """Each measure's mean over the updates that have it."""
    values: dict[str, list[Any]] = {}
    for measures in updates:
        for name, value in measures.items():
            values.setdefault(name, []).append(value.item())
    return {name: sum(listed) / len(listed) for name, listed in values.items()}
