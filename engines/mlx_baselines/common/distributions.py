"""Distributions over a batch of actions, in NumPy or MLX.

One is made for an action's size, and `proba_distribution` gives it a batch's parameters. Samples and modes
are NumPy arrays, drawn from NumPy's global generator. All else is in the library of the parameters.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common.arrays import Array, library_of, like, standard_normal
from engines.mlx_baselines.common.backend import mx
from engines.mlx_baselines.common.preprocessing import Space, get_action_dim, one_hot
from engines.mlx_baselines.common.refusals import Invalid, unsupported

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# The largest float32 whose arctanh is still worth taking.
ALMOST_ONE = 1 - 2**-23


class Distribution(ABC):
    def __init__(self, action_dim: int) -> None:
        self.action_dim = action_dim

    @abstractmethod
    def proba_distribution(self, *parameters: Any, **named: Any) -> Self: ...

    @abstractmethod
    def log_prob(self, actions: Array) -> Array: ...

    @abstractmethod
    def entropy(self) -> Array:
        """None where it has no closed form."""

    @abstractmethod
    def sample(self) -> Array: ...

    @abstractmethod
    def mode(self) -> Array: ...

    @abstractmethod
    def _divergence(self, other: Self) -> Array: ...

    @property
    def distribution(self) -> Any:
        """What has `probs` and `logits`, or `mean` and `stddev`."""
        return self

    def given(self, *parameters: Array) -> Self:
        """`proba_distribution` on a copy, so that a policy keeps none of a compiled update's placeholders."""
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin.proba_distribution(*parameters)

    def get_actions(self, deterministic: bool = False) -> Array:
        return self.mode() if deterministic else self.sample()

    def actions_from_params(self, *parameters: Array, deterministic: bool = False, **named: Array) -> Array:
        return self.proba_distribution(*parameters, **named).get_actions(deterministic)

    def log_prob_from_params(self, *parameters: Array, **named: Array) -> tuple[Array, Array]:
        first = next(iter((*parameters, *named.values())))
        actions = library_of(first).array(self.actions_from_params(*parameters, **named))
        return actions, self.log_prob(actions)


class CategoricalDistribution(Distribution):
    def proba_distribution(self, action_logits: Array) -> Self:
        if isinstance(action_logits, np.ndarray):
            self.logits = action_logits - np.logaddexp.reduce(action_logits, axis=1, keepdims=True)
        else:
            self.logits = action_logits - mx.logsumexp(action_logits, axis=1, keepdims=True)
        return self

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

    def _divergence(self, other: Self) -> Array:
        return (self.probs * (self.logits - other.logits)).sum(axis=1)


class MultiCategoricalDistribution(Distribution):
    def __init__(self, action_dims: Sequence[int]) -> None:
        self.action_dims = [int(count) for count in action_dims]

    def proba_distribution(self, action_logits: Array) -> Self:
        self.parts = [
            CategoricalDistribution(end - start).proba_distribution(action_logits[:, start:end])
            for start, end in pairwise(accumulate(self.action_dims, initial=0))
        ]
        return self

    @property
    def distribution(self) -> list[CategoricalDistribution]:
        return self.parts

    def log_prob(self, actions: Array) -> Array:
        return sum(part.log_prob(actions[:, index]) for index, part in enumerate(self.parts))

    def entropy(self) -> Array:
        return sum(part.entropy() for part in self.parts)

    def sample(self) -> Array:
        return np.stack([part.sample() for part in self.parts], axis=1)

    def mode(self) -> Array:
        return np.stack([part.mode() for part in self.parts], axis=1)

    def _divergence(self, other: Self) -> Array:
        return sum(kl_divergence(*pair) for pair in zip(self.parts, other.parts, strict=True))


class BernoulliDistribution(Distribution):
    def proba_distribution(self, action_logits: Array) -> Self:
        self.logits = action_logits
        self._softplus = library_of(action_logits).logaddexp(action_logits, 0.0)
        return self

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

    def _divergence(self, other: Self) -> Array:
        return self.probs * (self.logits - other.logits) - self._softplus + other._softplus


class DiagGaussianDistribution(Distribution):
    squash_output = False
    epsilon = 1e-6

    def proba_distribution(self, mean_actions: Array, log_std: Array) -> Self:
        self.mean, self.log_std = mean_actions, log_std
        self._std = library_of(mean_actions).exp(log_std)
        return self

    @property
    def stddev(self) -> Array:
        return library_of(self.mean).broadcast_to(self._std, self.mean.shape)

    def log_prob(self, actions: Array) -> Array:
        xp = library_of(self.mean)
        drawn = xp.arctanh(xp.clip(actions, -ALMOST_ONE, ALMOST_ONE)) if self.squash_output else actions
        return self._log_density((drawn - self.mean) / self._std, actions)

    def _log_density(self, deviations: Array, actions: Array) -> Array:
        each = -0.5 * deviations * deviations - self.log_std - LOG_ROOT_TWO_PI
        if self.squash_output:
            each = each - library_of(each).log(1 - actions * actions + self.epsilon)
        return each.sum(axis=1)

    def entropy(self) -> Array:
        if self.squash_output:
            return None
        each = library_of(self.mean).broadcast_to(self.log_std + (0.5 + LOG_ROOT_TWO_PI), self.mean.shape)
        return each.sum(axis=1)

    def sample(self) -> Array:
        return self._bounded(np.asarray(self.mean) + np.asarray(self._std) * standard_normal(self.mean.shape))

    def mode(self) -> Array:
        return self._bounded(np.asarray(self.mean))

    def reparameterised(self, noise: Array) -> tuple[Array, Array]:
        """The actions that standard normal `noise` selects, and their log-probabilities, with gradients."""
        actions = self._bounded(self.mean + self._std * noise)
        return actions, self._log_density(noise, actions)

    def _bounded(self, drawn: Array) -> Array:
        return library_of(drawn).tanh(drawn) if self.squash_output else drawn

    def _divergence(self, other: Self) -> Array:
        spread = (self._std**2 + (self.mean - other.mean) ** 2) / other._std**2
        return other.log_std - self.log_std + (spread - 1) / 2


class SquashedDiagGaussianDistribution(DiagGaussianDistribution):
    """A Gaussian through tanh."""

    squash_output = True

    def __init__(self, action_dim: int, epsilon: float = 1e-6) -> None:
        self.action_dim, self.epsilon = action_dim, epsilon


class StateDependentNoiseDistribution(DiagGaussianDistribution):
    """gSDE (Raffin et al., 2021): the noise is the last hidden layer times a random matrix, held for a while.

    `log_std` is of that matrix's entries: one for each, or without `full_std` one for each row.
    """

    def __init__(
        self,
        action_dim: int,
        full_std: bool = True,
        use_expln: bool = False,
        squash_output: bool = False,
        learn_features: bool = False,
        epsilon: float = 1e-6,
    ) -> None:
        self.action_dim, self.full_std, self.use_expln = action_dim, full_std, use_expln
        self.squash_output, self.learn_features, self.epsilon = squash_output, learn_features, epsilon

    def initial_log_std(self, latent_dim: int, log_std_init: float) -> mx.array:
        log_std = mx.full((latent_dim, self.action_dim if self.full_std else 1), float(log_std_init))
        self.sample_weights(log_std)
        return log_std

    def get_std(self, log_std: Array) -> Array:
        xp = library_of(log_std)
        if self.use_expln:
            # Each branch is given only its own half, since the other's overflow would spoil the gradient.
            low, high = xp.where(log_std > 0, 0, log_std), xp.where(log_std > 0, log_std, 0)
            std = xp.where(log_std > 0, xp.log1p(high + self.epsilon) + 1, xp.exp(low))
        else:
            std = xp.exp(log_std)
        return xp.broadcast_to(std, (log_std.shape[0], self.action_dim))

    def sample_weights(self, log_std: Array, batch_size: int = 1) -> None:
        """Draws a matrix for each environment. A batch of another size shares the first."""
        std = self.get_std(np.asarray(log_std))
        self.exploration_matrices = std * standard_normal((batch_size, *std.shape))

    def proba_distribution(self, mean_actions: Array, log_std: Array, latent_sde: Array) -> Self:  # type: ignore[override]
        xp = library_of(mean_actions)
        self._latent = latent_sde if self.learn_features or xp is np else mx.stop_gradient(latent_sde)
        self._matrix_std = self.get_std(like(mean_actions, log_std))
        self._std = xp.sqrt(xp.square(self._latent) @ xp.square(self._matrix_std) + self.epsilon)
        self.mean, self.log_std = mean_actions, xp.log(self._std)
        return self

    def sample(self) -> Array:
        latent, matrices = np.asarray(self._latent), self.exploration_matrices
        noise = (latent[:, None] @ matrices)[:, 0] if len(latent) == len(matrices) else latent @ matrices[0]
        return self._bounded(np.asarray(self.mean) + noise)

    def reparameterised(self, noise: Array) -> tuple[Array, Array]:
        """Here `noise` is one matrix, for the whole batch."""
        return super().reparameterised(self._latent @ (self._matrix_std * noise) / self._std)


def make_proba_distribution(
    action_space: Space, use_sde: bool = False, dist_kwargs: Mapping[str, Any] | None = None
) -> Distribution:
    if isinstance(action_space, spaces.Box):
        kind = StateDependentNoiseDistribution if use_sde else DiagGaussianDistribution
        return kind(get_action_dim(action_space), **dist_kwargs or {})
    if use_sde:
        raise Invalid(f"gSDE can only be used with continuous actions, not {action_space}; leave out use_sde")
    if isinstance(action_space, spaces.Discrete):
        return CategoricalDistribution(int(action_space.n))
    if isinstance(action_space, spaces.MultiDiscrete):
        return MultiCategoricalDistribution(action_space.nvec.ravel().tolist())
    if not isinstance(action_space, spaces.MultiBinary):
        unsupported(f"action space {action_space}", "flatten it with an ActionWrapper")
    return BernoulliDistribution(get_action_dim(action_space))


def kl_divergence(dist_true: Distribution, dist_pred: Distribution) -> Array:
    """For each row, and for Gaussians and Bernoullis for each number of the action."""
    if type(dist_true) is not type(dist_pred):
        kinds = f"{type(dist_true).__name__} and {type(dist_pred).__name__}"
        raise Invalid(f"{kinds} cannot be compared; give two distributions of the same type")
    return dist_true._divergence(dist_pred)
