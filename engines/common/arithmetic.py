"""float32 arithmetic for kernels: PyTorch's own matrix product, and functions that vectorise.

Importing this fails where Numba is missing or turned off, or where PyTorch's BLAS cannot be reached.
"""

from __future__ import annotations

import ctypes
import math
from typing import Any

import numpy as np
import torch
from llvmlite import binding, ir  # type: ignore[import-untyped]
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from engines.common.compiling import kernel, summing_kernel
from engines.common.interfaces import Floats

# A Python float would turn a whole loop into float64.
ZERO, HALF, ONE, TWO = np.array([0, 0.5, 1, 2], np.float32)
_LOG2_E, _LN_2, _MAX_EXPONENT = np.array([math.log2(math.e), math.log(2), 80], np.float32)
_TAYLOR_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(6, -1, -1))
_AS_IS, _TRANSPOSED = map(ord, "NT")
_SYMBOL = "lab_sgemm"

if config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ImportError("NUMBA_DISABLE_JIT is set")
# The lookup covers the libraries that PyTorch links: MKL, OpenBLAS or Accelerate.
if not (_address := getattr(ctypes.CDLL(torch._C.__file__), "sgemm_", None)):
    raise ImportError(f"torch {torch.__version__} does not export its BLAS")
binding.add_symbol(_SYMBOL, ctypes.cast(_address, ctypes.c_void_p).value)


@intrinsic
def _sgemm(_: Any, arguments: Any) -> Any:
    """Fortran takes every argument by address. Calling it by name lets Numba cache the caller."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        addresses = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else cgutils.alloca_once_value(builder, value)
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[0]), strict=True)
        ]
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(addresses))
        function = cgutils.get_or_insert_function(builder.module, signature, _SYMBOL)
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t) for address in addresses])

    return types.void(arguments), generate


@kernel
def multiply(a: Floats, flip_a: Any, b: Floats, flip_b: Any, inner: int, kept: Any, out: Floats) -> None:
    """`out = kept * out + a @ b`, over `inner` terms and with either transposed first.

    Surplus columns of `a` and `b` are ignored.
    """
    # BLAS is column-major, so it is asked for the transpose: b.T @ a.T.
    flips = np.uint8(_TRANSPOSED if flip_b else _AS_IS), np.uint8(_TRANSPOSED if flip_a else _AS_IS)
    width = np.int32(out.shape[1])
    sizes = width, np.int32(len(out)), np.int32(inner)
    operands = ONE, b, np.int32(b.shape[1]), a, np.int32(a.shape[1]), kept, out, width
    _sgemm(flips + sizes + operands)  # type: ignore[call-arg]


@kernel
def clamp(x: Any, low: Any, high: Any) -> Any:
    """Unlike `min` and `max`, it keeps a NaN."""
    return low if x < low else high if x > high else x


@kernel
def exp(x: Any) -> Any:
    """To a few parts in a million, for sizes up to 80. The C library's takes one number at a time."""
    x = clamp(x, -_MAX_EXPONENT, _MAX_EXPONENT)
    doublings = np.floor(x * _LOG2_E + HALF)
    rest, series = x - doublings * _LN_2, ZERO
    for coefficient in _TAYLOR_SERIES:
        series = series * rest + coefficient
    return series * np.int32((np.int32(doublings) + 127) << 23).view(np.float32)  # the bits of 2**doublings


@kernel
def tanh(x: Any) -> Any:
    return ONE - TWO / (exp(TWO * x) + ONE)


@summing_kernel
def dot(a: Floats, b: Floats) -> Any:
    result = ZERO
    for i in range(len(a)):
        result += a[i] * b[i]
    return result


@summing_kernel
def total(a: Floats) -> Any:
    result = ZERO
    for i in range(len(a)):
        result += a[i]
    return result
