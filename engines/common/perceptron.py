"""A perceptron's forward and backward passes as kernels, over weights that PyTorch owns.

For a small network, PyTorch spends longer dispatching and recording operations than computing them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from engines.common.arithmetic import HALF, ONE, ZERO, clamp, exp, multiply, tanh
from engines.common.compiling import entry_kernel, kernel, view_kernel
from engines.common.interfaces import Floats, Indices

ACTIVATIONS = ("relu", "tanh", "silu", "hardswish")
RELU, TANH, SILU, HARDSWISH = range(len(ACTIVATIONS))
AS_IS, TRANSPOSED = np.False_, np.True_  # Numba would compile once more for each literal
VECTOR, NARROW = 16, 64
SIXTH = np.float32(1 / 6)


class Perceptron(NamedTuple):
    """Where its layers lie in a flat vector of parameters, and room for one pass over a batch."""

    layers: Indices
    """For each: the offsets of its weights and biases, and its numbers of inputs and outputs."""
    row_per_output: bool
    """Weights are [outputs, inputs], as in `nn.Linear`, or else [inputs, outputs]."""
    activation: int
    values: Floats
    """Each layer's outputs in the last forward pass."""
    slopes: Floats
    """The activation's derivative there, where the outputs do not tell it."""
    errors: Floats
    """The loss's gradient at a layer's outputs, and at its inputs."""
    spare: Floats
    outputs: Floats
    """The last layer's values, which have no activation, as a row for each input."""
    input_errors: Floats
    """The first layer's errors, likewise."""

    @classmethod
    def of(
        cls, layers: Sequence[tuple[Tensor, Tensor]], activation: str, rows: int, row_per_output: bool = True
    ) -> Perceptron:
        """From weights and biases that are views of one flat tensor, for batches of up to `rows`."""
        table = [
            (weight.storage_offset(), bias.storage_offset(), *weight.shape[:: -1 if row_per_output else 1])
            for weight, bias in layers
        ]
        widest = max(max(layer[2:]) for layer in table)
        size = rows * widest
        (values, slopes), errors = (
            np.empty((2, len(table), size), np.float32),
            np.empty((2, size), np.float32),
        )
        outputs = values[-1, : rows * table[-1][3]].reshape(rows, -1)
        input_errors = errors[0, : rows * table[0][2]].reshape(rows, -1)
        room = values, slopes, errors, np.empty(NARROW * max(rows, widest), np.float32), outputs, input_errors
        return cls(np.array(table, np.int64), row_per_output, ACTIVATIONS.index(activation), *room)


@view_kernel
def _matrix(flat: Floats, rows: Any, columns: Any) -> Floats:
    return flat[: rows * columns].reshape(rows, columns)


@view_kernel
def _weights(net: Perceptron, flat: Floats, depth: int) -> Floats:
    at, _, inputs, outputs = net.layers[depth]
    rows, columns = (outputs, inputs) if net.row_per_output else (inputs, outputs)
    return _matrix(flat[at:], rows, columns)


@kernel
def _multiply(
    net: Perceptron, a: Floats, flip_a: Any, b: Floats, flip_b: Any, inner: int, kept: Any, out: Floats
) -> None:
    """BLAS fills whole vectors along a row, so a narrow result is quicker to make transposed."""
    rows, columns = out.shape
    if columns % VECTOR == 0 or rows % VECTOR or columns > NARROW:
        multiply(a, flip_a, b, flip_b, inner, kept, out)
        return
    transposed = _matrix(net.spare, columns, rows)
    multiply(b, not flip_b, a, not flip_a, inner, ZERO, transposed)
    for column in range(columns):
        for row in range(rows):
            out[row, column] = transposed[column, row] + (out[row, column] if kept else ZERO)


@kernel
def _activate(activation: int, values: Floats, slopes: Floats) -> None:
    if activation == RELU:
        for i in range(len(values)):
            values[i] *= ONE if values[i] > ZERO else ZERO  # a conditional store is slow
    elif activation == TANH:
        for i in range(len(values)):
            values[i] = tanh(values[i])
    elif activation == SILU:
        for i in range(len(values)):
            x, gate = values[i], ONE / (ONE + exp(-values[i]))
            values[i], slopes[i] = x * gate, gate + x * gate * (ONE - gate)
    else:
        for i in range(len(values)):
            x, gate = values[i], clamp(values[i] * SIXTH + HALF, ZERO, ONE)
            values[i], slopes[i] = x * gate, gate + (x * SIXTH if (gate > ZERO) & (gate < ONE) else ZERO)


@kernel
def _through_activation(activation: int, values: Floats, slopes: Floats, errors: Floats) -> None:
    if activation == RELU:
        for i in range(len(errors)):
            errors[i] *= ONE if values[i] > ZERO else ZERO
    elif activation == TANH:
        for i in range(len(errors)):
            errors[i] *= ONE - values[i] * values[i]
    else:
        for i in range(len(errors)):
            errors[i] *= slopes[i]


@entry_kernel
def forward(net: Perceptron, parameters: Floats, inputs: Floats) -> None:
    """Fills `net.outputs`. Columns of `inputs` beyond the network's are ignored."""
    rows, hidden = len(inputs), inputs
    for depth in range(len(net.layers)):
        _, bias_at, fan_in, fan_out = net.layers[depth]
        sums, biases = _matrix(net.values[depth], rows, fan_out), parameters[bias_at : bias_at + fan_out]
        for row in range(rows):
            for unit in range(fan_out):
                sums[row, unit] = biases[unit]
        _multiply(net, hidden, AS_IS, _weights(net, parameters, depth), net.row_per_output, fan_in, ONE, sums)
        if depth < len(net.layers) - 1:
            _activate(net.activation, net.values[depth, : sums.size], net.slopes[depth])
        hidden = sums


@entry_kernel
def backward(net: Perceptron, parameters: Floats, inputs: Floats, errors: Floats, gradient: Floats) -> None:
    """Carries the loss's gradient back from the outputs of the last forward pass, into `gradient`.

    Given an empty `gradient`, it fills `net.input_errors` instead.
    """
    rows = len(inputs)
    for depth in range(len(net.layers) - 1, -1, -1):
        _, bias_at, fan_in, fan_out = net.layers[depth]
        if len(gradient):
            below = _matrix(net.values[depth - 1], rows, fan_in) if depth else inputs
            left, right = (errors, below) if net.row_per_output else (below, errors)
            _multiply(net, left, TRANSPOSED, right, AS_IS, rows, ZERO, _weights(net, gradient, depth))
            biases = gradient[bias_at : bias_at + fan_out]
            for unit in range(fan_out):
                biases[unit] = ZERO
            for row in range(rows):
                for unit in range(fan_out):
                    biases[unit] += errors[row, unit]
            if depth == 0:
                break
        room = net.errors[depth % 2, : rows * fan_in]
        earlier = _matrix(room, rows, fan_in)
        weights = _weights(net, parameters, depth)
        _multiply(net, errors, AS_IS, weights, not net.row_per_output, fan_out, ZERO, earlier)
        if depth:
            _through_activation(net.activation, net.values[depth - 1], net.slopes[depth - 1], room)
        errors = earlier
