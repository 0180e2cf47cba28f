"""The policy: a tanh-normal for continuous actions, a categorical for discrete ones."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from engines.dreamer.latents import draw, one_hot, straight_through, unimix
from engines.dreamer.networks import Head
from engines.dreamer.settings import Model

MEAN_LIMIT = 2.5
MAX_STD = 1.0


class ActionSample(NamedTuple):
    """An action as the world model takes it, and the raw sample (noise or class index) behind it."""

    action: Tensor
    raw_sample: Tensor


class TanhNormalActor(nn.Module):
    def __init__(self, model: Model, sizes: tuple[int, int], action_size: int) -> None:
        super().__init__()
        self.head = Head(sizes, model.hidden_size, model.behaviour_layers, 2 * action_size, gain=0.01)
        self.action_size, self.min_std = action_size, model.min_std

    def sample(self, output: Tensor) -> ActionSample:
        mean, std = self._moments(output)
        noise = torch.randn_like(mean)
        return ActionSample(torch.addcmul(mean, std, noise).tanh(), noise)

    def mode(self, output: Tensor) -> Tensor:
        return self._moments(output)[0].tanh()

    def log_prob_and_entropy(self, output: Tensor, raw_sample: Tensor) -> tuple[Tensor, Tensor]:
        """The sample's log-probability up to a constant, and the entropy after tanh."""
        mean, std = self._moments(output)
        raw = torch.addcmul(mean, std, raw_sample)
        log_std = std.log()
        log_probability = -0.5 * ((raw.detach() - mean) / std).square() - log_std
        log_jacobian = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
        entropy = 0.5 * math.log(2 * math.pi * math.e) + log_std + log_jacobian
        return log_probability.sum(-1), entropy.sum(-1)

    def randomness(self, entropy: Tensor) -> Tensor:
        """The share of each action's range that a uniform policy of this entropy would cover."""
        return (entropy / self.action_size).exp() / 2

    def _moments(self, output: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw_std = output.chunk(2, -1)
        std = self.min_std + (MAX_STD - self.min_std) * (raw_std + 2).sigmoid()
        # An unbounded mean drifts to where tanh is flat, and noise no longer explores.
        return MEAN_LIMIT * (mean / MEAN_LIMIT).tanh(), std


class CategoricalActor(nn.Module):
    def __init__(self, model: Model, sizes: tuple[int, int], action_size: int) -> None:
        super().__init__()
        self.head = Head(sizes, model.hidden_size, model.behaviour_layers, action_size, gain=0.01)
        self.action_size, self.uniform_share = action_size, model.unimix

    def sample(self, output: Tensor) -> ActionSample:
        probabilities = unimix(output, self.uniform_share)
        indices = draw(probabilities)
        return ActionSample(straight_through(indices, probabilities), indices)

    def mode(self, output: Tensor) -> Tensor:
        return one_hot(output.argmax(-1), self.action_size)

    def log_prob_and_entropy(self, output: Tensor, raw_sample: Tensor) -> tuple[Tensor, Tensor]:
        """The sample's log-probability, and the entropy."""
        probabilities = unimix(output, self.uniform_share)
        log_probs = probabilities.log()
        return log_probs.gather(-1, raw_sample.unsqueeze(-1)).squeeze(-1), -(probabilities * log_probs).sum(
            -1
        )

    def randomness(self, entropy: Tensor) -> Tensor:
        """The entropy, scaled to 0 at the minimum that unimix allows and 1 at the uniform maximum."""
        count = max(self.action_size, 2)
        min_probability = self.uniform_share / count
        min_entropy = -sum(
            share * math.log(share)
            for share in (1 - min_probability * (count - 1), *[min_probability] * (count - 1))
            if share
        )
        return (entropy - min_entropy) / max(math.log(count) - min_entropy, 1e-6)


Actor = TanhNormalActor | CategoricalActor


def make_actor(model: Model, sizes: tuple[int, int], action_size: int, discrete: bool) -> Actor:
    return (CategoricalActor if discrete else TanhNormalActor)(model, sizes, action_size)
