"""Gives MLX a fast matrix product on Linux, where its wheel bundles the reference BLAS.

The dynamic linker prefers symbols that are already loaded, so a tuned library that comes first is used.
"""

from __future__ import annotations

import ctypes
import importlib.util
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engines.host import usable_cores

SLOW = "the reference BLAS in MLX's wheel, which is many times slower than a tuned one"
NONE_FOUND = "pip install torch, whose BLAS is borrowed, or install the system's OpenBLAS"
TOO_LATE = "import an algorithm from engines.mlx_baselines before anything imports mlx"

OPENBLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS")
MKL_VARIABLES = ("MKL_NUM_THREADS", "OMP_NUM_THREADS")
MKL_DOMAIN_BLAS = 1
# NumPy's wheels rename OpenBLAS's functions.
OPENBLAS_NAMES = ("openblas_{}", "scipy_openblas_{}64_", "scipy_openblas_{}", "openblas_{}64_")


@dataclass
class Blas:
    name: str
    remedy: str = ""
    """Empty for a fast one."""
    library: ctypes.CDLL | None = None

    def __post_init__(self) -> None:
        self._lock = threading.RLock()
        self._mkl: Any = getattr(self.library, "mkl_serv_domain_set_num_threads", None)
        self._get, self._set = (self._openblas(f"{verb}_num_threads") for verb in ("get", "set"))
        # Read now, as the library reads them when it loads. OpenMP's may list a count for each level.
        names = MKL_VARIABLES if self._mkl else OPENBLAS_VARIABLES
        counts = [os.environ.get(name, "").partition(",")[0].strip() for name in names]
        self.chosen_threads = next((int(count) for count in counts if count.isdecimal() and int(count)), None)
        """The count that the user set, if any."""
        self.cores = usable_cores()
        """The most that it takes otherwise."""

    def _openblas(self, function: str) -> Any:
        found = (getattr(self.library, name.format(function), None) for name in OPENBLAS_NAMES)
        return next(filter(None, found), None)

    def use_threads(self, count: int, cores: int) -> None:
        """For the rest of the process. A count of 0 goes by each network's size, up to `cores`."""
        self.chosen_threads, self.cores = count or None, cores
        if setter := getattr(self.library, "mkl_serv_set_num_threads", self._set):
            setter(count or cores)

    @contextmanager
    def limited_to(self, count: int) -> Iterator[bool]:
        """For a block only, since the rest of the script shares the library. Yields whether a limit was set.

        A count that the user set stays. The limit is the whole process's, so threads take turns with it.
        """
        if self.chosen_threads or not (self._mkl or self._set):
            yield False
            return
        with self._lock:
            before = 0 if self._mkl else self._get()  # at 0, MKL goes back to its general count
            self._limit(min(count, before or count))
            try:
                yield True
            finally:
                self._limit(before)

    def _limit(self, count: int) -> None:
        if self._mkl:
            # PyTorch takes its own count from MKL's general one, so only that of the BLAS is changed.
            self._mkl(count, MKL_DOMAIN_BLAS)
        else:
            self._set(count)


def of_numpy() -> Blas:
    """NumPy has a BLAS of its own, whose functions are found through the module that links to it."""
    return Blas(
        "NumPy's", library=ctypes.CDLL(importlib.import_module("numpy.linalg._umath_linalg").__file__)
    )


def preload() -> Blas:
    """Loads a tuned BLAS where one is needed, and says which MLX will use."""
    if sys.platform == "darwin":
        return Blas("Accelerate")
    if not any(any(folder.parent.glob("mlx*.libs/libblas-*")) for folder in _folders_of("mlx")):
        return Blas("the one that this MLX was built with")
    if hasattr(ctypes.CDLL(None), "sgemm_"):
        return Blas("one that the process had loaded", library=ctypes.CDLL(None))
    if "mlx.core" in sys.modules:
        return Blas(SLOW, TOO_LATE)
    for owner, path in _candidates():
        try:
            library = ctypes.CDLL(path)
        except OSError:
            continue
        if hasattr(library, "sgemm_"):
            kind = "MKL" if hasattr(library, "mkl_serv_set_num_threads") else "OpenBLAS"
            return Blas(f"{owner} {kind}", library=ctypes.CDLL(path, ctypes.RTLD_GLOBAL))
    return Blas(SLOW, NONE_FOUND)


def _candidates() -> Iterator[tuple[str, str]]:
    """In a fixed order and never by timing them, because each rounds differently and seeds must repeat."""
    for folder in _folders_of("torch"):
        yield "PyTorch's", str(folder / "lib" / "libtorch_cpu.so")
    yield "the system's", "libopenblas.so.0"


def _folders_of(package: str) -> list[Path]:
    spec = importlib.util.find_spec(package)
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or ()]
