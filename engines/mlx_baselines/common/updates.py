"""Compiles an algorithm's update, and runs it on the model's device."""

from __future__ import annotations

import fcntl
import os
import platform
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import mlx.core as mx

from engines.mlx_baselines.common.arrays import to_mlx
from engines.mlx_baselines.common.weights import assign, named_arrays

if TYPE_CHECKING:
    from engines.mlx_baselines.common.policies import BasePolicy

Measures: TypeAlias = dict[str, mx.array]


class Update:
    """Numbers go in as arrays, so a schedule or a callback can change them with no new compilation."""

    def __init__(self, step: Callable[..., Measures], policy: BasePolicy, state: list[Any]) -> None:
        self.after_each: Callable[[], None] = lambda: None
        self.while_compiling: Callable[[], AbstractContextManager[None]] = nullcontext
        self._device = policy.device
        self._state = state
        self._traced = False

        def traced(*arguments: Any) -> Measures:
            self._traced = True
            policy.set_training_mode(True)
            try:
                return step(*arguments)
            finally:
                policy.set_training_mode(False)

        captured = [*self._state, mx.random.state]
        self._compiled = mx.compile(traced, inputs=captured, outputs=captured)

    def __call__(self, *arguments: Any) -> Measures:
        with mx.stream(self._device):
            measures: Measures = self._compiled(*to_mlx(arguments))
            if self._traced and not os.environ.get("MLX_DISABLE_COMPILE"):
                self._traced = False
                building = self._device.type == mx.cpu and shutil.which("g++")
                with self.while_compiling(), _kernel_cache() if building else nullcontext():
                    mx.eval(measures, self._state)
            else:
                mx.async_eval(measures, self._state)
        self.after_each()
        return measures

    def snapshot(self) -> dict[str, mx.array]:
        return named_arrays(self._state)

    def go_back(self, snapshot: dict[str, mx.array]) -> None:
        assign(self._state, snapshot)


def means(updates: Sequence[Measures]) -> dict[str, float]:
    """Each measure's mean over the updates that have it."""
    values: dict[str, list[Any]] = {}
    for measures in updates:
        for name, value in measures.items():
            values.setdefault(name, []).append(value.item())
    return {name: sum(listed) / len(listed) for name, listed in values.items()}


@contextmanager
def _kernel_cache() -> Iterator[None]:
    """Keeps CPU kernels in the user's cache, and lets one process at a time build them.

    MLX's own choice is a temporary folder, which a restart empties and other users may own. It would also
    load a kernel that another process has only half written.
    """
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("MLX_CPU_CACHE_DIR") or home / "lab" / f"mlx-{platform.machine()}")
    lock = None
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
        os.environ["MLX_CPU_CACHE_DIR"] = str(folder)
        fcntl.flock(lock, fcntl.LOCK_EX)
    with lock or nullcontext():
        yield
