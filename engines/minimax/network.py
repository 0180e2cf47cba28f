"""The value network."""

from __future__ import annotations

import itertools

import numpy as np
import torch
from torch import nn

from engines.common.interfaces import Floats, Weights
from engines.common.perceptron import Perceptron, forward
from engines.common.torch_setup import flatten, weights_and_biases
from engines.minimax.features import FEATURES, describe
from engines.minimax.settings import ROWS

ACTIVATION = "hardswish"


class ValueNetwork(nn.Module):
    """The tanh of its output is the receiver's expected result: 1 for a goal now, and -1 for one against."""

    def __init__(self, hidden_sizes: list[int]) -> None:
        super().__init__()
        sizes = [FEATURES, *hidden_sizes, 1]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(sizes))
        self.requires_grad_(False)
        self.pairs = weights_and_biases(self)
        for weight, _ in self.pairs[:-1]:
            nn.init.kaiming_normal_(weight)
        for tensor in self.pairs[-1]:
            tensor.mul_(0.05)
        self.flat = flatten(self.parameters())

    @classmethod
    def saved_in(cls, weights: Weights) -> ValueNetwork:
        biases = [weights[f"layers.{depth}.bias"] for depth in range(len(weights) // 2 - 1)]
        with torch.random.fork_rng(devices=[]):
            network = cls([len(bias) for bias in biases])
        network.load_state_dict(weights)
        return network

    def perceptron(self) -> Perceptron:
        return Perceptron.of(self.pairs, ACTIVATION, ROWS)


class ValueJudge:
    """What positions are worth to their observer, before the tanh, which would blur nearly won ones."""

    def __init__(self, network: ValueNetwork) -> None:
        self._parameters, self._perceptron = network.flat.numpy(), network.perceptron()

    def __call__(self, observations: Floats) -> Floats:
        features = np.empty((len(observations), FEATURES), np.float32)
        values = np.empty(len(observations), np.float32)
        describe(observations, features, values)
        for start in range(0, len(features), ROWS):
            part = features[start : start + ROWS]
            forward(self._perceptron, self._parameters, part)
            values[start : start + ROWS] *= self._perceptron.outputs[: len(part), 0]
        return values
