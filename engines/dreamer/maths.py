"""The transforms that let one set of hyperparameters serve any scale of reward."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn


def symlog(values: Tensor) -> Tensor:
    return values.sign() * values.abs().log1p()


def symexp(values: Tensor) -> Tensor:
    return values.sign() * values.abs().expm1()


class TwoHot(nn.Module):
    """A number as weights on its two nearest bins, which are evenly spaced in symlog within +-limit."""

    bins: Tensor

    def __init__(self, count: int, limit: float) -> None:
        super().__init__()
        edge = math.log1p(limit)
        bins = symexp(torch.linspace(-edge, edge, count, dtype=torch.float64))
        self.register_buffer("bins", bins.float(), persistent=False)

    def encode(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The two bins around each value, and their weights."""
        values = values.clamp(self.bins[0], self.bins[-1]).contiguous()
        above = torch.bucketize(values, self.bins).clamp(1, len(self.bins) - 1)
        low, high = self.bins[above - 1], self.bins[above]
        share = (values - low) / (high - low)
        return torch.stack([above - 1, above], -1), torch.stack([1 - share, share], -1)

    def mean(self, logits: Tensor) -> Tensor:
        with torch.autocast(logits.device.type, enabled=False):  # it would round values to three digits
            return logits.softmax(-1) @ self.bins

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy. Targets have one more axis than the logits' batch, and their losses add."""
        bins, weights = self.encode(targets)
        return -(logits.log_softmax(-1).gather(-1, bins.flatten(-2)) * weights.flatten(-2)).sum(-1)


def lambda_returns(rewards: Tensor, discounts: Tensor, values: Tensor, lambda_: float) -> Tensor:
    """TD(lambda) returns of steps 0..H-1, given each step's next reward, discount and value."""
    immediate = (rewards + discounts * (1 - lambda_) * values).unbind()
    carried = (discounts * lambda_).unbind()
    returns = [values[-1]]
    for now, carry in zip(reversed(immediate), reversed(carried), strict=True):
        returns.append(torch.addcmul(now, carry, returns[-1]))
    return torch.stack(returns[:0:-1])


class ReturnScale(nn.Module):
    """A running range of returns, from the 5th to the 95th percentile. Small ranges are not amplified."""

    spread: Tensor
    weight: Tensor

    def __init__(self, rate: float = 0.01) -> None:
        super().__init__()
        self.rate = rate
        self.register_buffer("spread", torch.zeros(()))
        self.register_buffer("weight", torch.zeros(()))

    def forward(self, returns: Tensor) -> Tensor:
        ordered = returns.detach().flatten().sort().values
        tail = round(0.05 * (len(ordered) - 1))
        self.weight += self.rate * (1 - self.weight)
        self.spread += self.rate * (ordered[-1 - tail] - ordered[tail] - self.spread)
        return (self.spread / self.weight).clamp(min=1)
