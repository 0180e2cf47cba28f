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
        self.update_from_moments(arr.mean(axis=0), arr.var(axis=0), len(arr))

    def combine(self, other: RunningMeanStd) -> None:
        self.update_from_moments(other.mean, other.var, other.count)

    def update_from_moments(
        self, batch_mean: NDArray[Any], batch_var: NDArray[Any], batch_count: float
    ) -> None:
        shift, self.count = batch_mean - self.mean, self.count + batch_count
        share = batch_count / self.count
        self.mean = self.mean + share * shift
        self.var = (1 - share) * (self.var + share * shift**2) + share * batch_var
