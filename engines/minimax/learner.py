"""Fits the value network to the returns of recent games."""

from __future__ import annotations

import numpy as np
import torch

from engines.common.compiling import entry_kernel
from engines.common.interfaces import Config, Floats, Indices, State
from engines.common.perceptron import Perceptron, backward, forward
from engines.minimax.features import FEATURES
from engines.minimax.network import ValueNetwork
from engines.minimax.settings import ROWS
from engines.minimax.soap import Soap

WARMUP_UPDATES, LOSS_SMOOTHING = 100, 0.01


@entry_kernel
def _gradient(
    net: Perceptron,
    parameters: Floats,
    replay: Floats,
    chosen: Indices,
    room: tuple[Floats, Floats, Floats, Floats],
) -> float:
    """Of the cross-entropy between each value and its target. Returns their mean squared difference."""
    batch, errors, part, gradient = room
    squares = 0.0
    for index in range(len(gradient)):
        gradient[index] = 0.0
    for rows in chosen:
        for row in range(len(rows)):
            source = replay[rows[row]]
            for column in range(FEATURES + 1):
                batch[row, column] = source[column]
        forward(net, parameters, batch)
        for row in range(len(rows)):
            error = np.tanh(net.outputs[row, 0]) - batch[row, FEATURES]
            errors[row, 0], squares = error / chosen.size, squares + error**2
        backward(net, parameters, batch, errors, part)
        for index in range(len(gradient)):
            gradient[index] += part[index]
    return squares / chosen.size


class Learner:
    def __init__(self, network: ValueNetwork, train: Config, seed: int) -> None:
        self._settings, self._rng = train, np.random.default_rng(seed)
        self._parameters, self._net = network.flat.numpy(), network.perceptron()
        self._replay, self._written = np.empty((train["buffer_size"], FEATURES + 1), np.float32), 0
        self.gradient = gradient = torch.zeros_like(network.flat)
        self._optimisers = [
            Soap(tensor, gradient.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()))
            for tensor in network.parameters()
        ]
        batch, errors = np.empty((ROWS, FEATURES + 1), np.float32), np.empty((ROWS, 1), np.float32)
        self._room = batch, errors, np.empty_like(self._parameters), gradient.numpy()
        self._owed = 0.0
        self.updates, self._loss = 0, 0.0
        _gradient(
            self._net, self._parameters, self._replay, np.zeros((0, ROWS), np.int64), self._room
        )  # compiles

    def learn(self, features: Floats, targets: Floats, lr_scale: float) -> None:
        settings, replay = self._settings, self._replay
        rows = (self._written + np.arange(targets.size)) % len(replay)
        replay[rows, :FEATURES], replay[rows, FEATURES] = features.reshape(-1, FEATURES), targets.ravel()
        self._written += targets.size
        count, self._owed = divmod(
            self._owed + targets.size * settings["replay_ratio"], settings["batch_size"]
        )
        for _ in range(int(count)):
            chosen = self._rng.integers(
                min(self._written, len(replay)), size=(settings["batch_size"] // ROWS, ROWS)
            )
            loss = _gradient(self._net, self._parameters, replay, chosen, self._room)
            self.updates += 1
            self._loss += (loss - self._loss) * (LOSS_SMOOTHING if self._loss else 1)
            lr = settings["learning_rate"] * lr_scale * min(1.0, self.updates / WARMUP_UPDATES)
            for optimiser in self._optimisers:
                optimiser.step(lr, settings["weight_decay"])

    def metrics(self) -> dict[str, float]:
        return {"value/loss": self._loss, "updates": self.updates}

    def state(self) -> State:
        return {"updates": self.updates, "optimisers": [optimiser.state() for optimiser in self._optimisers]}

    def restore(self, state: State) -> None:
        self.updates = state["updates"]
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.restore(saved)
