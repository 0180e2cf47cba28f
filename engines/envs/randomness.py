"""Random numbers for Numba kernels. Each environment owns its state, so one never disturbs another."""

from __future__ import annotations

import numpy as np
from numba import njit
from numpy.typing import NDArray

Generator = NDArray[np.uint64]


def generator_from(seed: int | np.random.SeedSequence | None) -> Generator:
    sequence = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    return sequence.generate_state(1, np.uint64).astype(np.uint64)


@njit(cache=True, fastmath=True)
def uniform(generator: Generator, low: float, high: float) -> float:
    """SplitMix64."""
    generator[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = generator[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return low + (high - low) * float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53
