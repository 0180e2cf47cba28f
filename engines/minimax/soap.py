"""SOAP (Vyas et al., 2024): Adam, in the eigenbasis of each weight matrix's gradients."""

from __future__ import annotations

import torch
from torch import Tensor

from engines.common.interfaces import State

BETA1, BETA2, BASIS_DECAY = 0.9, 0.99, 0.95
STEPS_PER_COVARIANCE, STEPS_PER_BASIS = 4, 40


class Soap:
    """For one matrix, or one vector, to which it is plain Adam."""

    def __init__(self, parameter: Tensor, gradient: Tensor) -> None:
        self._parameter, self._gradient, self._steps = parameter, gradient, 0
        self._mean, self._square = torch.zeros_like(parameter), torch.zeros_like(parameter)
        sizes = parameter.shape if parameter.ndim == 2 else ()
        self._covariances = [torch.zeros(size, size) for size in sizes]
        self._bases = [torch.eye(size) for size in sizes]

    def step(self, lr: float, weight_decay: float) -> None:
        gradient = self._gradient
        if self._bases and self._steps % STEPS_PER_COVARIANCE == 0:
            for covariance, part in zip(self._covariances, (gradient, gradient.T), strict=True):
                covariance.addmm_(part, part.T, beta=BASIS_DECAY)
        if self._bases and self._steps % STEPS_PER_BASIS == 0:
            self._turn_bases()
        self._steps += 1
        rotated = self._into_basis(gradient)
        self._mean.lerp_(rotated, 1 - BETA1)
        self._square.mul_(BETA2).addcmul_(rotated, rotated, value=1 - BETA2)
        change = self._out_of_basis(self._mean / self._square.sqrt().add_(1e-12))
        unbiased = (1 - BETA2**self._steps) ** 0.5 / (1 - BETA1**self._steps)
        self._parameter.mul_(1 - lr * weight_decay).sub_(change, alpha=lr * unbiased)

    def _into_basis(self, matrix: Tensor) -> Tensor:
        return self._bases[0].T @ matrix @ self._bases[1] if self._bases else matrix

    def _out_of_basis(self, matrix: Tensor) -> Tensor:
        return self._bases[0] @ matrix @ self._bases[1].T if self._bases else matrix

    def _turn_bases(self) -> None:
        """One round of power iteration, with the directions kept in the order of their eigenvalues."""
        mean = self._out_of_basis(self._mean)
        for axis, (covariance, basis) in enumerate(zip(self._covariances, self._bases, strict=True)):
            image = covariance @ basis
            order = (basis * image).sum(0).argsort(descending=True, stable=True)
            self._square = self._square.index_select(axis, order)
            self._bases[axis] = torch.linalg.qr(image[:, order]).Q.contiguous()
        self._mean = self._into_basis(mean)

    def state(self) -> State:
        return {"steps": self._steps, "tensors": [self._mean, self._square, *self._covariances, *self._bases]}

    def restore(self, state: State) -> None:
        self._steps = state["steps"]
        for tensor, saved in zip(self.state()["tensors"], state["tensors"], strict=True):
            tensor.copy_(saved)
