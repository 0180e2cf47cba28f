"""Gives MLX a fast matrix product on Linux, where its wheel bundles the reference BLAS.

The dynamic linker prefers symbols that are already loaded, so a tuned library that comes first is used.
"""

from __future__ import annotations

import ctypes
import importlib.util
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

SLOW = "the reference BLAS in MLX's wheel, which is many times slower than a tuned one"
NONE_FOUND = "pip install torch, whose BLAS is borrowed, or install the system's OpenBLAS"
TOO_LATE = "import an algorithm from engines.mlx_baselines before anything imports mlx"


@dataclass(frozen=True)
class Blas:
    name: str
    remedy: str = ""
    """Empty for a fast one."""
    library: ctypes.CDLL | None = None

    def use_threads(self, count: int) -> None:
        for setter in ("mkl_serv_set_num_threads", "openblas_set_num_threads"):
            if hasattr(self.library, setter):
                getattr(self.library, setter)(count)


def preload() -> Blas:
    """Loads a tuned BLAS where one is needed, and says which MLX will use."""
    if sys.platform == "darwin":
        return Blas("Accelerate")
    if not any(any(folder.parent.glob("mlx*.libs/libblas-*")) for folder in _folders_of("mlx")):
        return Blas("the one that this MLX was built with")
    if hasattr(ctypes.CDLL(None), "sgemm_"):
        return Blas("one that the process had loaded")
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
