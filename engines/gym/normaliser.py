"""Running normalisation of observations and returns. No constant here has a unit, so no scale matters."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engines.common.interfaces import Config, Floats, Transition, Weights

PREFIX = "normaliser."
CLIP = 10.0
# A spread below this share of the mean is float32's rounding error.
MIN_RELATIVE_STD = 1e-6


class Moments:
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.mean, self.var, self.count = np.zeros(shape), np.zeros(shape), 0

    def update(self, batch: NDArray[Any]) -> None:
        self.count += len(batch)
        before = batch - self.mean
        self.mean = self.mean + before.sum(0) / self.count
        self.var = self.var + ((before * (batch - self.mean)).sum(0) - len(batch) * self.var) / self.count


class Normaliser:
    """Only `observe` changes the statistics, so a policy that is being scored keeps them frozen."""

    def __init__(self, input_size: int | None = None, gamma: float | None = None) -> None:
        """Inputs are normalised given their size, and rewards given the discount."""
        self.moments = {
            **({} if input_size is None else {"inputs": Moments((input_size,))}),
            **({} if gamma is None else {"returns": Moments(())}),
        }
        self._gamma = gamma
        self._returns: Any = 0.0
        self._largest_return = 0.0
        self._affine: tuple[Floats, Floats] | None = None

    @classmethod
    def for_training(cls, config: Config, input_size: int, image: bool) -> Normaliser:
        """An encoder scales images itself, so they stay bytes."""
        vec = config.get("vec", {})
        return cls(
            input_size if vec.get("normalize_obs") and not image else None,
            config["train"]["gamma"] if vec.get("normalize_reward") else None,
        )

    @classmethod
    def saved_in(cls, weights: Weights) -> Normaliser:
        mean = weights.get(f"{PREFIX}inputs.mean")
        normaliser = cls(None if mean is None else len(mean))
        normaliser.restore(weights)
        return normaliser

    def observe(self, transition: Transition) -> None:
        self.observe_inputs(transition.reached)
        if self._gamma is not None:
            self._returns = self._returns * self._gamma * ~transition.first + transition.rewards.astype(float)
            self.moments["returns"].update(self._returns)
            self._largest_return = max(self._largest_return, float(np.abs(self._returns).max()))

    def observe_inputs(self, inputs: Floats) -> None:
        if moments := self.moments.get("inputs"):
            moments.update(inputs)
            self._affine = None

    @property
    def affine(self) -> tuple[Floats, Floats] | None:
        """The mean and standard deviation of the inputs, if they are normalised."""
        if self._affine is None and (moments := self.moments.get("inputs")):
            std = np.maximum(np.sqrt(np.maximum(moments.var, 0)), MIN_RELATIVE_STD * np.abs(moments.mean))
            std = std.astype(np.float32)
            self._affine = moments.mean.astype(np.float32), np.where(std > 0, std, np.float32(1))
        return self._affine

    def inputs(self, inputs: Floats) -> Floats:
        if (affine := self.affine) is None:
            return inputs
        return np.asarray(((inputs - affine[0]) / affine[1]).clip(-CLIP, CLIP), np.float32)

    def tensor(self, inputs: Tensor) -> Tensor:
        """`inputs`, for a batch that is on a device already."""
        if (affine := self.affine) is None:
            return inputs
        mean, std = (torch.from_numpy(part).to(inputs.device) for part in affine)
        return ((inputs - mean) / std).clamp(-CLIP, CLIP)

    def reward_scale(self, return_size: float = 1.0, at_most: float = math.inf) -> float:
        """What makes discounted returns about that size, or 1 if rewards are not normalised.

        Their root mean square is used. Their spread would make returns of 1000 +- 1 huge. Rare rewards
        are far larger than it, so no return is scaled beyond `at_most`.
        """
        moments = self.moments.get("returns")
        size = math.sqrt(max(float(moments.var + moments.mean**2), 0)) if moments else 0
        return min(return_size / size, at_most / max(size, self._largest_return)) if size > 0 else 1.0

    def weights(self) -> Weights:
        """What joins the network's weights in a policy file."""
        numbers = {
            f"{kind}.{name}": value
            for kind, moments in self.moments.items()
            for name, value in vars(moments).items()
        }
        numbers |= {"largest_return": self._largest_return} if "returns" in self.moments else {}
        return {PREFIX + name: torch.tensor(value, dtype=torch.float64) for name, value in numbers.items()}

    def restore(self, weights: Weights) -> None:
        for kind, moments in self.moments.items():
            if f"{PREFIX}{kind}.mean" in weights:
                moments.mean, moments.var = (
                    weights[f"{PREFIX}{kind}.{name}"].numpy() for name in ("mean", "var")
                )
                moments.count = int(weights[f"{PREFIX}{kind}.count"])
        self._largest_return = float(weights.get(f"{PREFIX}largest_return", 0))
        self._affine = None


def network_weights(weights: Weights) -> Weights:
    return {name: value for name, value in weights.items() if not name.startswith(PREFIX)}
