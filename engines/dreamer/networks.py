"""The layers that every part is built from."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class State(NamedTuple):
    """The RSSM's state: the deterministic `memory` and the stochastic `latent`.

    An integer `latent` is a sparse sample: the indices of the ones in its one-hot form.
    """

    memory: Tensor
    latent: Tensor

    def detach(self) -> State:
        return State(self.memory.detach(), self.latent.detach())


def stack(states: list[State]) -> State:
    return State(*(torch.stack(parts) for parts in zip(*states, strict=True)))


class Dense(nn.Module):
    """A linear layer, normalised, then SiLU."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, width, bias=False)
        self.norm = nn.LayerNorm(width)

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.silu(self.norm(self.linear(inputs)), inplace=True)


class _SumOfRows(torch.autograd.Function):
    """`embedding_bag` on the CPU. Its backward is an `embedding_bag` too: several times faster."""

    @staticmethod
    def forward(context: Any, indices: Tensor, weight: Tensor) -> Tensor:
        context.indices, context.rows = indices, len(weight)
        return functional.embedding_bag(indices, weight.detach(), mode="sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        # NumPy sorts 16-bit integers by radix.
        used = context.indices.numpy().ravel().astype(np.min_scalar_type(context.rows))
        batch_rows = torch.from_numpy(used.argsort(kind="stable") // context.indices.shape[1])
        counts = torch.from_numpy(np.bincount(used, minlength=context.rows))
        return None, functional.embedding_bag(batch_rows, gradient, counts.cumsum(0) - counts, mode="sum")


class StateLayer(nn.Module):
    """`Dense` over a vector and a latent. Sparse latents cost a row per group rather than one per class."""

    def __init__(self, vector_size: int, latent_size: int, width: int) -> None:
        super().__init__()
        self.vector_weight = nn.Parameter(_weight(vector_size, width))
        self.latent_weight = nn.Parameter(_weight(latent_size, width))
        self.norm = nn.LayerNorm(width)

    def forward(self, vector: Tensor, latent: Tensor) -> Tensor:
        rows = latent.flatten(0, -2)
        if latent.is_floating_point():
            total = rows @ self.latent_weight
        else:
            total = _SumOfRows.apply(rows, self.latent_weight)
        # Autocast leaves in-place products alone, hence the casts.
        total.addmm_(vector.flatten(0, -2).to(total.dtype), self.vector_weight.to(total.dtype))
        return torch.unflatten(functional.silu(self.norm(total), inplace=True), 0, vector.shape[:-1])


class Head(nn.Module):
    """An MLP from the state. `gain` scales the output layer's initial weights."""

    def __init__(
        self, sizes: tuple[int, int], width: int, layers: int, outputs: int, gain: float = 1
    ) -> None:
        super().__init__()
        self.first = StateLayer(*sizes, width)
        self.hidden = nn.Sequential(*(Dense(width, width) for _ in range(layers - 1)))
        self.output = nn.Linear(width, outputs)
        with torch.no_grad():
            self.output.weight *= gain
            self.output.bias.zero_()

    def forward(self, state: State) -> Tensor:
        output: Tensor = self.output(self.hidden(self.first(*state)))
        return output.float()


def _weight(inputs: int, width: int) -> Tensor:
    return torch.empty(inputs, width).uniform_(-1, 1).div_(inputs**0.5)
