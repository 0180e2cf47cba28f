"""Distributions over a batch of actions, in NumPy or MLX. Sampling draws from NumPy's global generator."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from engines.mlx_baselines.common.arrays import Array, library_of, standard_normal
from engines.mlx_baselines.common.backend import mx
from engines.mlx_baselines.common.preprocessing import one_hot

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Distribution(ABC):
    @abstractmethod
    def log_prob(self, actions: Array) -> Array: ...

    @abstractmethod
    def entropy(self) -> Array: ...

    @abstractmethod
    def sample(self) -> Array: ...

    @abstractmethod
    def mode(self) -> Array: ...

    def get_actions(self, deterministic: bool = False) -> Array:
        return self.mode() if deterministic else self.sample()


class Categorical(Distribution):
    def __init__(self, logits: Array) -> None:
        if isinstance(logits, np.ndarray):
            self.logits = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        else:
            self.logits = logits - mx.logsumexp(logits, axis=1, keepdims=True)

    @property
    def probs(self) -> Array:
        return library_of(self.logits).exp(self.logits)

    def log_prob(self, actions: Array) -> Array:
        return (one_hot(actions, self.logits.shape[1]) * self.logits).sum(axis=1)

    def entropy(self) -> Array:
        return -(self.probs * self.logits).sum(axis=1)

    def sample(self) -> Array:
        return (np.asarray(self.logits) + np.random.gumbel(size=self.logits.shape)).argmax(axis=1)

    def mode(self) -> Array:
        return np.asarray(self.logits).argmax(axis=1)


class MultiCategorical(Distribution):
    def __init__(self, logits: Array, counts: Sequence[int]) -> None:
        self.parts = [Categorical(logits[:, a:b]) for a, b in pairwise(accumulate(counts, initial=0))]

    def log_prob(self, actions: Array) -> Array:
        return sum(part.log_prob(actions[:, index]) for index, part in enumerate(self.parts))

    def entropy(self) -> Array:
        return sum(part.entropy() for part in self.parts)

    def sample(self) -> Array:
        return np.stack([part.sample() for part in self.parts], axis=1)

    def mode(self) -> Array:
        return np.stack([part.mode() for part in self.parts], axis=1)


class Bernoulli(Distribution):
    def __init__(self, logits: Array) -> None:
        self.logits = logits
        self._softplus = library_of(logits).logaddexp(logits, 0.0)

    @property
    def probs(self) -> Array:
        return library_of(self.logits).exp(self.logits - self._softplus)

    def log_prob(self, actions: Array) -> Array:
        return (actions * self.logits - self._softplus).sum(axis=1)

    def entropy(self) -> Array:
        return -self.log_prob(self.probs)

    def sample(self) -> Array:
        return (np.random.random(self.logits.shape) < np.asarray(self.probs)).astype(np.float32)

    def mode(self) -> Array:
        return (np.asarray(self.logits) > 0).astype(np.float32)


class Gaussian(Distribution):
    def __init__(self, mean: Array, log_std: Array) -> None:
        self.mean, self.log_std = mean, log_std
        self.std = library_of(mean).exp(log_std)

    def log_prob(self, actions: Array) -> Array:
        return _log_density((actions - self.mean) / self.std, self.log_std).sum(axis=1)

    def entropy(self) -> Array:
        each = library_of(self.mean).broadcast_to(self.log_std + (0.5 + LOG_ROOT_TWO_PI), self.mean.shape)
        return each.sum(axis=1)

    def sample(self) -> Array:
        return np.asarray(self.mean) + np.asarray(self.std) * standard_normal(self.mean.shape)

    def mode(self) -> Array:
        return np.asarray(self.mean)


def squashed_gaussian(mean: Array, log_std: Array, noise: Array) -> tuple[Array, Array]:
    """The action in (-1, 1) that standard normal `noise` selects, and its log-probability."""
    xp = library_of(mean)
    actions = xp.tanh(mean + xp.exp(log_std) * noise)
    return actions, (_log_density(noise, log_std) - xp.log(1 - actions * actions + 1e-6)).sum(axis=1)


def _log_density(deviations: Array, log_std: Array) -> Array:
    return -0.5 * deviations * deviations - log_std - LOG_ROOT_TWO_PI
