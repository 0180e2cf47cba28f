"""Keeps the threads of CPU training from waiting on each other when another process wants a core.

Thread counts follow from the sizes of the arrays and never from the load, because a product may round
differently on another count and seeds must repeat.
"""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from engines.host import usable_cores
from engines.mlx_baselines.common import blas
from engines.mlx_baselines.common.arrays import Array
from engines.mlx_baselines.common.backend import BLAS, mx, nn, tree_flatten

# Multiply-adds that repay waking a thread: about 0.1 ms of work.
WORK_PER_THREAD = 2**22
# NumPy's threads spin for a tenth of a second after each product, so they need more.
NUMPY_WORK_FOR_THREADS = 2**26
# OpenBLAS itself keeps smaller products on one thread.
NUMPY_WORK_NEVER_SHARED = 2**13
# How long after a threaded product OpenMP's threads still sleep rather than spin.
SLEEPY_SECONDS = 2.0

NUMPY_BLAS = blas.of_numpy()
_LIBC = ctypes.CDLL(None)
_local = threading.local()


class Sizes:
    """What a network's matrix products depend on, beside the batch."""

    def __init__(self, network: nn.Module) -> None:
        weights = [array for _, array in tree_flatten(network.parameters())]
        self._largest_layer = max((array.size for array in weights), default=0)
        # A convolution multiplies every pixel for each of its output channels.
        self._channels = max((len(array) for array in weights if array.ndim > 2), default=0)

    def largest_product(self, observations: Array) -> int:
        """Roughly, in multiply-adds."""
        parts = observations.values() if isinstance(observations, dict) else [observations]
        return int(max(max(len(part) * self._largest_layer, part.size * self._channels) for part in parts))


@contextmanager
def placed(device: mx.Device, work: int) -> Iterator[Callable[..., None]]:
    """Sets the stream and threads for products of up to `work` multiply-adds.

    Yields the function with which to evaluate the results before the block ends.
    """
    if device.type != mx.cpu:
        with mx.stream(device):
            yield mx.async_eval
        return
    count = BLAS.chosen_threads or max(1, min(work // WORK_PER_THREAD, BLAS.cores))
    if count > 1:
        stop_spinning()
    core = shared_core() if count == 1 and work < WORK_PER_THREAD and sys.platform == "linux" else None
    with BLAS.limited_to(count) as limited, mx.stream(core.stream if core else device):
        # A limit must last until the products are done, and on one core nothing can overlap them.
        yield core.evaluate if core else mx.eval if limited or usable_cores() == 1 else mx.async_eval


def dot(rows: Array, weights: Array) -> Array:
    """NumPy's product, on one thread unless it is large."""
    if NUMPY_WORK_NEVER_SHARED < len(rows) * weights.size < NUMPY_WORK_FOR_THREADS:
        with NUMPY_BLAS.limited_to(1):
            return np.dot(rows, weights)
    return np.dot(rows, weights)


class SharedCore:
    """A CPU stream whose worker takes turns with the caller on the caller's core. Linux only.

    MLX hands each operation to a worker thread. Small ones take less time than waking it on another core,
    let alone on a busy one. The stream is our own, so that the script's other MLX work is not confined.
    """

    def __init__(self) -> None:
        before = _thread_ids()
        self.stream = mx.new_stream(mx.Device(mx.cpu))
        mx.eval(mx.add(1, 1, stream=self.stream))
        started = _thread_ids() - before
        # If another thread started at the same moment, there is no telling which is MLX's.
        self._worker = started.pop() if len(started) == 1 else None
        if self._worker:
            with suppress(OSError):
                # A batch thread does not interrupt its waker, so it runs a whole queue for each switch.
                os.sched_setscheduler(self._worker, os.SCHED_BATCH, os.sched_param(0))

    def evaluate(self, *arrays: Any) -> None:
        """Holds the caller to its core for this long only, so that it can still move to a freer one."""
        allowed, core = os.sched_getaffinity(0), {_LIBC.sched_getcpu()}
        try:
            if self._worker:
                with suppress(OSError, ValueError):  # a sandbox may refuse, or not name the core
                    os.sched_setaffinity(self._worker, core)
                    os.sched_setaffinity(0, core)
            mx.eval(*arrays)
        finally:
            with suppress(OSError):
                os.sched_setaffinity(0, allowed)


def shared_core() -> SharedCore:
    """The calling thread's, since MLX ties a stream to the thread that made it."""
    if not hasattr(_local, "core"):
        _local.core = SharedCore()
    core: SharedCore = _local.core
    return core


def _thread_ids() -> set[int]:
    try:
        return {int(task.name) for task in Path("/proc/self/task").iterdir()}
    except OSError:
        return set()


class _Sleepers:
    """Idle OpenMP threads, whose presence makes the working ones sleep between products.

    GNU OpenMP's threads spin for milliseconds while they wait, which on a shared core keeps out the very
    thread that they wait for. Its settings are read once, when it is loaded, and would bind PyTorch for good.
    But it spins only briefly while it has more threads than CPUs (see GOMP_SPINCOUNT in its manual).
    """

    def __init__(self) -> None:
        self._until = 0.0
        self._owner: threading.Thread | None = None

    def keep(self) -> None:
        self._until = time.monotonic() + SLEEPY_SECONDS
        if self._owner and self._owner.is_alive():
            return
        chosen = os.environ.get("GOMP_SPINCOUNT") or os.environ.get("OMP_WAIT_POLICY")
        if (
            not chosen
            and BLAS.chosen_threads != 1
            and BLAS.library
            and hasattr(BLAS.library, "GOMP_parallel")
        ):
            self._owner = threading.Thread(target=self._own_team, args=[BLAS.library], daemon=True)
            self._owner.start()

    def _own_team(self, openmp: ctypes.CDLL) -> None:
        """A team lasts as long as the thread that started it."""
        openmp.GOMP_parallel(openmp.omp_get_thread_num, None, openmp.omp_get_num_procs() + 1, 0)
        while (left := self._until - time.monotonic()) > 0:
            time.sleep(left)


stop_spinning = _Sleepers().keep
