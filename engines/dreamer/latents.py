"""The stochastic half of the model's state: groups of categoricals, or a Gaussian.

Each kind turns a network's output into `stats`, its distribution's parameters, and works on those.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

MIN_STD = 0.03


def unimix(logits: Tensor, share: float) -> Tensor:
    """Probabilities with a uniform share mixed in, so that no KL or log-probability is infinite."""
    return logits.softmax(-1).mul(1 - share).add_(share / logits.shape[-1])


def draw(probabilities: Tensor) -> Tensor:
    """Inverse-CDF sampling: one random number per distribution, where Gumbel-max needs one per class."""
    uniform = torch.rand_like(probabilities[..., :1])
    indices = torch.searchsorted(probabilities.detach().cumsum(-1), uniform)
    return indices.squeeze(-1).clamp_(max=probabilities.shape[-1] - 1)


def one_hot(indices: Tensor, classes: int) -> Tensor:
    zeros = torch.zeros(*indices.shape, classes, device=indices.device)
    return zeros.scatter_(-1, indices.unsqueeze(-1), 1.0)


def straight_through(indices: Tensor, probabilities: Tensor) -> Tensor:
    """One-hot vectors that pass their gradient on to the probabilities."""
    chosen = one_hot(indices, probabilities.shape[-1])
    return chosen + (probabilities - probabilities.detach()) if probabilities.requires_grad else chosen


class Categorical:
    def __init__(self, groups: int, classes: int, uniform_share: float) -> None:
        self.groups, self.classes, self.uniform_share = groups, classes, uniform_share
        self.size = self.output_size = groups * classes

    def stats(self, output: Tensor) -> Tensor:
        return unimix(output.unflatten(-1, (self.groups, self.classes)), self.uniform_share)

    def sample(self, stats: Tensor) -> Tensor:
        return straight_through(draw(stats), stats).flatten(-2)

    def mode(self, stats: Tensor) -> Tensor:
        return one_hot(stats.argmax(-1), self.classes).flatten(-2)

    def sample_sparse(self, stats: Tensor) -> Tensor:
        """A sample as the positions of its ones, which `StateLayer` looks up instead of multiplying."""
        return draw(stats) + torch.arange(0, self.size, self.classes, device=stats.device)

    def sparse(self, sample: Tensor) -> Tensor:
        indices = torch.unflatten(sample, -1, (self.groups, self.classes)).argmax(-1)
        return indices + torch.arange(0, self.size, self.classes, device=sample.device)

    def kl(self, posterior: Tensor, prior: Tensor) -> Tensor:
        return (posterior * (posterior / prior).log()).sum((-2, -1))


class Gaussian:
    def __init__(self, size: int) -> None:
        self.size, self.output_size = size, 2 * size

    def stats(self, output: Tensor) -> Tensor:
        return output

    def sample(self, stats: Tensor) -> Tensor:
        mean, std = self._moments(stats)
        return torch.addcmul(mean, std, torch.randn_like(mean))

    def mode(self, stats: Tensor) -> Tensor:
        return stats[..., : self.size]

    def kl(self, posterior: Tensor, prior: Tensor) -> Tensor:
        (mean, std), (prior_mean, prior_std) = self._moments(posterior), self._moments(prior)
        ratio, gap = std / prior_std, (mean - prior_mean) / prior_std
        return (0.5 * (ratio.square() + gap.square() - 1) - ratio.log()).sum(-1)

    @staticmethod
    def _moments(stats: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw_std = stats.chunk(2, -1)
        return mean, functional.softplus(raw_std) + MIN_STD


Latent = Categorical | Gaussian


def balanced_kl(
    latent: Latent, posterior: Tensor, prior: Tensor, free_nats: float, pull: float
) -> tuple[Tensor, Tensor]:
    """The KL-balancing loss, and the plain KL. `pull` is the weight of the representation loss."""
    # Both of the paper's terms have the same value, so one KL with a damped gradient serves for the two.
    kl = latent.kl(torch.lerp(posterior.detach(), posterior, pull), prior)
    floored = kl.clamp(min=free_nats)
    return floored + pull * floored.detach(), kl.detach()
