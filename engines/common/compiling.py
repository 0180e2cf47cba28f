"""How kernels are compiled. Numba brings its own compiler, so the machine needs none."""

from __future__ import annotations

import inspect
import zlib
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numba import njit
from numba.core import event
from numba.core.registry import cpu_target
from numba.extending import is_jitted

F = TypeVar("F")
non_literal: Any = np.int64  # given a constant, Numba would compile the callee anew for it

# NaN must survive, since it is how a divergence shows.
_FAST_MATH = {"contract", "arcp", "nsz"}
# Kernels do not allocate, and counting references would cost more than their arithmetic.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class _Notice(event.Listener):
    given = False

    def on_start(self, event: Any) -> None:
        if not self.given:
            self.given = True
            print("Numba is compiling, which takes some seconds; the lab's own kernels need that only once")

    def on_end(self, event: Any) -> None:
        pass


def prepare() -> None:
    """For a job: loads what Numba would at the first call, and has the log explain a compilation."""
    cpu_target.target_context.refresh()
    event.register("numba:compile", _Notice())


def entry_kernel(function: F) -> F:
    """Compiles a function that Python calls, once for each installation. Other threads run meanwhile."""
    source: Any = function
    # Numba's cache notices a change to this function's file alone, and is filed under this name.
    files = {inspect.getfile(other.py_func) for other in source.__globals__.values() if is_jitted(other)}
    source.__qualname__ += f".{zlib.crc32(b''.join(Path(file).read_bytes() for file in sorted(files))):x}"
    return njit(cache=True, nogil=True, fastmath=_FAST_MATH, **_OPTIONS)(function)  # type: ignore[no-any-return]


def kernel(function: F) -> F:
    """Compiles a function for other kernels alone. Python must never call it."""
    return njit(fastmath=_FAST_MATH, **_OPTIONS, **_NO_WRAPPERS)(function)  # type: ignore[no-any-return]


def summing_kernel(function: F) -> F:
    """A `kernel` whose sums may be taken in any order, so that they use vector instructions."""
    return njit(fastmath={*_FAST_MATH, "reassoc"}, **_OPTIONS, **_NO_WRAPPERS)(function)  # type: ignore[no-any-return]


def view_kernel(function: F) -> F:
    """A `kernel` that returns a view. Without reference counts, Numba allows that only by inlining it."""
    return njit(inline="always", **_OPTIONS)(function)  # type: ignore[no-any-return]
