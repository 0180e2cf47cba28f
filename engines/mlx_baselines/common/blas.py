"""Gives MLX a fast matrix product on Linux, where its wheel bundles the reference BLAS.

The bundled `cblas_sgemm` reaches `sgemm_` through a slot that the dynamic linker fills, and we point that
slot at a tuned library's. Preloading that library would do the same, but only before the first
`import mlx`, and a script's imports come in any order.
"""

from __future__ import annotations

import ctypes
import importlib.util
import mmap
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import mlx.core as mx
import numpy as np

PROTECTIONS = {"r--p": mmap.PROT_READ, "rw-p": mmap.PROT_READ | mmap.PROT_WRITE}
REMEDY = "pip install torch, whose BLAS is borrowed, or install the system's OpenBLAS"


@dataclass(frozen=True)
class Blas:
    name: str
    fast: bool = True
    library: ctypes.CDLL | None = None

    def use_threads(self, count: int) -> None:
        for setter in ("mkl_serv_set_num_threads", "openblas_set_num_threads"):
            if hasattr(self.library, setter):
                getattr(self.library, setter)(count)


@cache
def install() -> Blas:
    """Makes the switch where one is needed, and says which BLAS is in use."""
    if sys.platform == "darwin":
        return Blas("Accelerate")
    mappings = [line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines()]
    bundled = [fields for fields in mappings if "/mlx" in fields[-1] and "/libblas-" in fields[-1]]
    if not bundled:
        return Blas("the one that this MLX was built with")
    # The linker may leave the slot empty until its first use.
    with mx.stream(mx.cpu):
        mx.eval(mx.ones((2, 2)) @ mx.ones((2, 2)))
    reference = _sgemm(ctypes.CDLL(bundled[0][-1]))
    for name, library in _tuned_libraries():
        if any(_repoint(span, mode, reference, _sgemm(library)) for span, mode, *_ in bundled):
            return Blas(name, library=library)
    if hasattr(ctypes.CDLL(None), "sgemm_"):
        return Blas("one that the process had loaded")
    return Blas("the reference BLAS in MLX's wheel, which is many times slower than a tuned one", fast=False)


def _tuned_libraries() -> Iterator[tuple[str, ctypes.CDLL]]:
    """In a fixed order and never by timing them, because each rounds differently and seeds must repeat."""
    torch = importlib.util.find_spec("torch")
    folders = torch.submodule_search_locations or [] if torch else []
    candidates = [("PyTorch's", str(Path(folder, "lib", "libtorch_cpu.so"))) for folder in folders]
    for owner, path in (*candidates, ("the system's", "libopenblas.so.0")):
        try:
            library = ctypes.CDLL(path)
        except OSError:
            continue
        if hasattr(library, "sgemm_"):
            yield f"{owner} {'MKL' if hasattr(library, 'mkl_serv_set_num_threads') else 'OpenBLAS'}", library


def _sgemm(library: ctypes.CDLL) -> int:
    return ctypes.cast(library.sgemm_, ctypes.c_void_p).value or 0


def _repoint(span: str, mode: str, old: int, new: int) -> bool:
    """Whether a mapping held the slot, which the linker may have made read-only after filling it."""
    if mode not in PROTECTIONS:
        return False
    start, end = (int(bound, 16) for bound in span.split("-"))
    words = np.ctypeslib.as_array((ctypes.c_uint64 * ((end - start) // 8)).from_address(start))
    protect = partial(ctypes.CDLL(None).mprotect, ctypes.c_void_p(start), ctypes.c_size_t(end - start))
    if old not in words or protect(PROTECTIONS["rw-p"]) != 0:
        return False
    words[words == old] = new
    protect(PROTECTIONS[mode])
    return True
