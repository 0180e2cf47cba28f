"""Exploration noise, added to actions while they are scaled to [-1, 1]."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


class ActionNoise(ABC):
    def reset(self) -> None:  # noqa: B027 (noise without memory has nothing to forget)
        """Called as an episode ends."""

    @abstractmethod
    def __call__(self) -> NDArray[Any]: ...


class NormalActionNoise(ActionNoise):
    def __init__(self, mean: ArrayLike, sigma: ArrayLike, dtype: DTypeLike = np.float32) -> None:
        self._mu, self._sigma = np.asarray(mean), np.asarray(sigma)
        self._dtype = np.dtype(dtype).name

    def __call__(self) -> NDArray[Any]:
        return np.asarray(np.random.normal(self._mu, self._sigma), self._dtype)


class OrnsteinUhlenbeckActionNoise(NormalActionNoise):
    """A random walk that is drawn back to its mean."""

    def __init__(
        self,
        mean: ArrayLike,
        sigma: ArrayLike,
        theta: float = 0.15,
        dt: float = 1e-2,
        initial_noise: ArrayLike | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(mean, sigma, dtype)
        self._theta, self._dt = theta, dt
        self.initial_noise = np.zeros_like(self._mu) if initial_noise is None else np.asarray(initial_noise)
        self.reset()

    def reset(self) -> None:
        self.noise_prev: NDArray[Any] = self.initial_noise

    def __call__(self) -> NDArray[Any]:
        drift = self._theta * self._dt * (self._mu - self.noise_prev)
        diffusion = self._sigma * self._dt**0.5 * np.random.standard_normal(self._mu.shape)
        self.noise_prev = self.noise_prev + drift + diffusion
        return np.asarray(self.noise_prev, self._dtype)


class VectorizedActionNoise(ActionNoise):
    """An independent copy for each environment."""

    def __init__(self, base_noise: ActionNoise, n_envs: int) -> None:
        self.base_noise, self.n_envs = base_noise, n_envs
        self.noises = [copy.deepcopy(base_noise) for _ in range(n_envs)]

    def reset(self, indices: Iterable[int] | None = None) -> None:
        for index in range(self.n_envs) if indices is None else indices:
            self.noises[index].reset()

    def __call__(self) -> NDArray[Any]:
        return np.stack([noise() for noise in self.noises])
