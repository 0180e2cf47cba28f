"""PufferLib's `sample_logits` as kernels. PyTorch is slow on arrays as narrow as a policy's outputs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Normal

from engines.common.compiling import entry_kernel, kernel
from engines.common.interfaces import Floats, Indices
from engines.common.torch_setup import array_of

LOG_SQRT_2_PI = math.log(2 * math.pi) / 2
LOG_PROB, ENTROPY = 0, 1  # the rows of `scores`, and of the errors at them


@entry_kernel
def _gaussian_scores(means: Floats, log_std: Floats, actions: Floats, scores: Floats) -> None:
    for i in range(len(log_std)):
        per_unit, constant = math.exp(-log_std[i]), log_std[i] + LOG_SQRT_2_PI
        for row in range(len(means)):
            z = (actions[row, i] - means[row, i]) * per_unit
            scores[LOG_PROB, row] -= z * z / 2 + constant
            scores[ENTROPY, row] += 0.5 + constant


@entry_kernel
def _gaussian_gradients(
    means: Floats, log_std: Floats, actions: Floats, errors: Floats, at_means: Floats, at_log_std: Floats
) -> None:
    for i in range(len(log_std)):
        per_unit, total = math.exp(-log_std[i]), 0.0
        for row in range(len(means)):
            z = (actions[row, i] - means[row, i]) * per_unit
            at_means[row, i] = errors[LOG_PROB, row] * z * per_unit
            total += errors[LOG_PROB, row] * (z * z - 1) + errors[ENTROPY, row]
        at_log_std[i] = total


@kernel
def _normaliser_and_entropy(logits: Floats) -> tuple[float, float]:
    """A choice's log-probability is its logit less the first."""
    highest, total, weighted = logits[0], 0.0, 0.0
    for logit in logits:
        highest = max(highest, logit)
    for logit in logits:
        weight = math.exp(logit - highest)
        total, weighted = total + weight, weighted + weight * (logit - highest)
    return highest + math.log(total), math.log(total) - weighted / total


@entry_kernel
def _choose(logits: Floats, bounds: Indices, uniform: Floats, actions: Indices) -> None:
    for row in range(len(logits)):
        for part in range(len(bounds) - 1):
            own, left = logits[row, bounds[part] : bounds[part + 1]], np.float64(uniform[row, part])
            normaliser, choice = _normaliser_and_entropy(own)[0], 0
            for choice in range(len(own)):
                left -= math.exp(own[choice] - normaliser)
                if left < 0:
                    break
            actions[row, part] = choice


@entry_kernel
def _choice_scores(logits: Floats, bounds: Indices, actions: Indices, scores: Floats) -> None:
    for row in range(len(logits)):
        for part in range(len(bounds) - 1):
            own = logits[row, bounds[part] : bounds[part + 1]]
            normaliser, entropy = _normaliser_and_entropy(own)
            scores[LOG_PROB, row] += own[actions[row, part]] - normaliser
            scores[ENTROPY, row] += entropy


@entry_kernel
def _choice_gradients(
    logits: Floats, bounds: Indices, actions: Indices, errors: Floats, at_logits: Floats
) -> None:
    for row in range(len(logits)):
        for part in range(len(bounds) - 1):
            own = logits[row, bounds[part] : bounds[part + 1]]
            normaliser, entropy = _normaliser_and_entropy(own)
            for choice in range(len(own)):
                log_prob = own[choice] - normaliser
                chance, taken = math.exp(log_prob), choice == actions[row, part]
                from_entropy = errors[ENTROPY, row] * chance * (log_prob + entropy)
                at_logits[row, bounds[part] + choice] = (
                    errors[LOG_PROB, row] * (taken - chance) - from_entropy
                )


class Gaussian(Normal):
    """One spread serves every row. PuffeRL clips the actions of a `Normal`, and uses none of its methods."""

    action_type, score, differentiate = np.float32, _gaussian_scores, _gaussian_gradients

    def __init__(self, means: Tensor, log_std: Tensor) -> None:
        self.tensors, self.arrays = (means, log_std), (array_of(means), array_of(log_std))
        self.loc, self.action_shape = means, self.arrays[1].shape

    @property
    def scale(self) -> Tensor:  # type: ignore[override]
        return self.tensors[1].exp()

    def draw(self) -> Floats:
        means, log_std = self.arrays
        return np.asarray(means + torch.randn(means.shape).numpy() * np.exp(log_std))


class Choices:
    """Each part of an action has the logits between two of `bounds`."""

    action_type, score, differentiate = np.int64, _choice_scores, _choice_gradients

    def __init__(self, logits: Tensor, bounds: Indices, action_shape: tuple[int, ...]) -> None:
        self.tensors, self.arrays, self.action_shape = (logits,), (array_of(logits), bounds), action_shape

    def draw(self) -> Indices:
        logits, bounds = self.arrays
        actions = np.empty((len(logits), len(bounds) - 1), np.int64)
        _choose(logits, bounds, torch.rand(actions.shape).numpy(), actions)
        return actions


def sample_logits(logits: Gaussian | Choices, action: Tensor | None = None) -> tuple[Any, Tensor, Tensor]:
    """Actions, unless they are given, with their log-probabilities and entropies."""
    if action is not None:
        given = np.ascontiguousarray(action.numpy(), logits.action_type).reshape(len(logits.arrays[0]), -1)
        log_probs, entropy = _Scores.apply(logits, given, *logits.tensors)  # type: ignore[no-untyped-call]
        return action, log_probs, entropy
    drawn = logits.draw()
    return torch.from_numpy(drawn.reshape(-1, *logits.action_shape)), *_scores(logits, drawn)


def _scores(distribution: Any, actions: Any) -> tuple[Tensor, Tensor]:
    scores = np.zeros((2, len(actions)), np.float32)
    type(distribution).score(*distribution.arrays, actions, scores)
    return torch.from_numpy(scores[LOG_PROB]), torch.from_numpy(scores[ENTROPY])


class _Scores(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, distribution: Any, actions: Any, *_: Tensor) -> tuple[Tensor, Tensor]:
        context.distribution, context.actions = distribution, actions
        return _scores(distribution, actions)

    @staticmethod
    def backward(context: Any, *errors: Tensor) -> tuple[Tensor | None, ...]:
        distribution = context.distribution
        gradients = [np.empty(tensor.shape, np.float32) for tensor in distribution.tensors]
        arguments = *distribution.arrays, context.actions, torch.stack(errors).numpy(), *gradients
        type(distribution).differentiate(*arguments)
        return None, None, *map(torch.from_numpy, gradients)
