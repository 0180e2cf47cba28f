"""The mean and variance of a stream of batches."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray


class RunningMeanStd:
    def __init__(self, epsilon: float = 1e-4, shape: tuple[int, ...] = ()) -> None:
        self.mean: NDArray[Any] = np.zeros(shape)
        self.var: NDArray[Any] = np.ones(shape)
        self.count = epsilon

    def copy(self) -> RunningMeanStd:
        return copy.deepcopy(self)

    def update(self, arr: NDArray[Any]) -> None:
        shift, self.count = arr.mean(axis=0) - self.mean, self.count + len(arr)
        share = len(arr) / self.count
        self.mean = self.mean + share * shift
        self.var = (1 - share) * (self.var + share * shift**2) + share * arr.var(axis=0)
