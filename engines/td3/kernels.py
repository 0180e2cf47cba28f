"""`Td3.update` with its gradients written out, so that many updates are one compiled call."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from engines.common.arithmetic import ONE, TWO, ZERO, clamp, dot, exp, tanh, total
from engines.common.compiling import entry_kernel, kernel
from engines.common.interfaces import Floats, Indices
from engines.common.perceptron import Perceptron, backward, forward
from engines.gym.normaliser import CLIP
from engines.td3.networks import ADAM, SMOOTHING_BINS

BETA1, BETA2, EPSILON = ADAM["beta1"], ADAM["beta2"], np.float32(ADAM["eps"])
INPUT_CLIP = np.float32(CLIP)
LOSS, GRAD_NORM = 0, 1
ERF_IS_ONE = 4.0  # beyond this, in float32


class Trained(NamedTuple):
    """Views of a `TrainableNetwork`'s tensors."""

    online: Floats
    target: Floats
    gradient: Floats
    momentum: Floats
    variance: Floats
    steps: Floats
    lr: float
    latest: Floats
    """The last update's LOSS and GRAD_NORM."""
    outputs: Floats
    """And what each twin, or the actor before its tanh, gave for that batch."""


class Rules(NamedTuple):
    """The settings that an update follows."""

    policy_freq: int
    tau: float
    max_grad_norm: float
    target_noise: float
    target_noise_clip: float
    q_clip: float
    passivity_penalty: float
    saturation_penalty: float
    clips_hard: bool
    clips_softly: bool
    takes_minimum: bool
    edges: Floats
    centres: Floats


class Scaling(NamedTuple):
    """The normaliser's statistics. With none for the inputs, `mean` is empty."""

    mean: Floats
    std: Floats
    reward: float


class Room(NamedTuple):
    """Arrays for one batch. `now` and `after` are a critic's inputs, and begin with the actor's."""

    now: Floats
    after: Floats
    returns: Floats
    discounts: Floats
    targets: Floats
    values: Floats
    chances: Floats
    """Of each bin."""
    wanted: Floats
    """The chances that a critic is trained towards."""
    critic_errors: Floats
    actor_errors: Floats


@kernel
def _copy(source: Floats, into: Floats) -> None:
    for i in range(len(source)):
        into[i] = source[i]


@kernel
def _gather(replay: Floats, chosen: Indices, scaling: Scaling, room: Room) -> None:
    width, mean, std = room.now.shape[1], scaling.mean, scaling.std
    for row in range(len(chosen)):
        step, now, after = replay[chosen[row]], room.now[row], room.after[row]
        _copy(step[:width], now)
        _copy(step[width:-2], after)
        room.returns[row], room.discounts[row] = step[-2] * scaling.reward, step[-1]
        for i in range(len(mean)):
            now[i] = clamp((now[i] - mean[i]) / std[i], -INPUT_CLIP, INPUT_CLIP)
            after[i] = clamp((after[i] - mean[i]) / std[i], -INPUT_CLIP, INPUT_CLIP)


@kernel
def _read_values(outputs: Floats, rules: Rules, room: Room) -> None:
    """Fills `room.values` from a critic's outputs, and for a critic over bins `room.chances` too."""
    if outputs.shape[1] == 1:
        _copy(outputs.reshape(len(outputs)), room.values)
        return
    for row in range(len(outputs)):
        logits, chances, highest = outputs[row], room.chances[row], outputs[row, 0]
        for i in range(len(logits)):
            highest = logits[i] if logits[i] > highest else highest
        for i in range(len(logits)):
            chances[i] = exp(logits[i] - highest)
        _scale(chances, ONE / total(chances))
        room.values[row] = dot(chances, rules.centres)


@kernel
def _scale(numbers: Floats, factor: Any) -> None:
    for i in range(len(numbers)):
        numbers[i] *= factor


@kernel
def _add_value_errors(row: int, slope: Any, rules: Rules, room: Room) -> None:
    """Adds the gradient at a critic's outputs of a loss with this slope in the row's value."""
    errors, chances, value = room.critic_errors[row], room.chances[row], room.values[row]
    if len(errors) == 1:
        errors[0] += slope
    else:
        for i in range(len(errors)):
            errors[i] += slope * chances[i] * (rules.centres[i] - value)


@kernel
def _set_next_actions(raw: Floats, noise: Floats, rules: Rules, after: Floats) -> None:
    first, limit = after.shape[1] - raw.shape[1], rules.target_noise_clip
    for row in range(len(raw)):
        for i in range(raw.shape[1]):
            smoothing = clamp(noise[row, i] * rules.target_noise, -limit, limit)
            after[row, first + i] = clamp(tanh(raw[row, i]) + smoothing, -1.0, 1.0)


@kernel
def _set_targets(twins: tuple[Perceptron, Perceptron], critics: Trained, rules: Rules, room: Room) -> None:
    for twin in twins:
        _copy(room.values, room.targets)  # keeps the first twin's
        forward(twin, critics.target, room.after)
        _read_values(twin.outputs, rules, room)
    for row in range(len(room.targets)):
        one, other = room.targets[row], room.values[row]
        value = np.minimum(one, other) if rules.takes_minimum else (one + other) / TWO
        target = np.float64(room.returns[row] + room.discounts[row] * value)
        if rules.clips_softly:
            target = rules.q_clip * np.tanh(target / rules.q_clip)
        room.targets[row] = clamp(target, -rules.q_clip, rules.q_clip) if rules.clips_hard else target


@kernel
def _set_wanted(edges: Floats, room: Room) -> None:
    """A Gaussian's mass in each bin, around each target."""
    per_unit = np.float32(1 / (SMOOTHING_BINS * (edges[1] - edges[0]) * math.sqrt(2)))
    for row in range(len(room.targets)):
        centre, wanted, below = clamp(room.targets[row], edges[0], edges[-1]), room.wanted[row], ZERO
        for i in range(len(edges)):
            z = (edges[i] - centre) * per_unit
            mass = np.sign(z) if abs(z) > ERF_IS_ONE else math.erf(z)
            if i:
                wanted[i - 1] = mass - below
            below = mass
        _scale(wanted, ONE / total(wanted))


@kernel
def _critic_loss(outputs: Floats, rules: Rules, room: Room) -> float:
    """One critic's loss. Its gradient goes into `room.critic_errors`."""
    _read_values(outputs, rules, room)
    loss, share = 0.0, np.float32(1 / len(outputs))
    for row in range(len(outputs)):
        errors, value = room.critic_errors[row], room.values[row]
        if len(errors) == 1:
            miss = value - room.targets[row]
            errors[0] = TWO * miss * share
            loss += miss * miss
        else:
            chances, wanted, logits = room.chances[row], room.wanted[row], outputs[row]
            for i in range(len(errors)):
                errors[i] = (chances[i] - wanted[i]) * share
            # Cross-entropy. The likeliest bin gives the softmax's denominator without underflow.
            likeliest = 0
            for i in range(len(logits)):
                likeliest = i if logits[i] > logits[likeliest] else likeliest
            loss += logits[likeliest] - math.log(chances[likeliest]) - dot(wanted, logits)
        if rules.passivity_penalty:
            penalty = np.float32(rules.passivity_penalty / 2) * exp(-value * value)
            _add_value_errors(row, -TWO * value * penalty * share, rules, room)
            loss += penalty
    return float(loss * share)


@kernel
def _adam(network: Trained, lr_scale: float, max_grad_norm: float) -> None:
    online, gradient, momentum, variance = (
        network.online,
        network.gradient,
        network.momentum,
        network.variance,
    )
    network.latest[GRAD_NORM] = norm = math.sqrt(dot(gradient, gradient))
    shrink = np.float32(clamp(max_grad_norm / (norm + 1e-6), 0.0, 1.0) if max_grad_norm else 1.0)
    network.steps[0] += ONE
    rate = np.float32(network.lr * lr_scale / (1 - BETA1 ** network.steps[0]))
    unbias = np.float32(1 / math.sqrt(1 - BETA2 ** network.steps[0]))
    for i in range(len(online)):
        slope = gradient[i] * shrink
        mean = momentum[i] + np.float32(1 - BETA1) * (slope - momentum[i])
        square = variance[i] + np.float32(1 - BETA2) * (slope * slope - variance[i])
        momentum[i], variance[i] = mean, square
        online[i] -= rate * mean / (math.sqrt(square) * unbias + EPSILON)


@kernel
def _follow(network: Trained, tau: float) -> None:
    online, target, share = network.online, network.target, np.float32(tau)
    for i in range(len(online)):
        target[i] += share * (online[i] - target[i])


@kernel
def _critics_gradient(
    twins: tuple[Perceptron, Perceptron], critics: Trained, rules: Rules, room: Room
) -> None:
    if len(rules.centres) > 1:
        _set_wanted(rules.edges, room)
    critics.latest[LOSS] = 0
    for index, twin in enumerate(twins):
        forward(twin, critics.online, room.now)
        _copy(twin.outputs.reshape(twin.outputs.size), critics.outputs[index])
        critics.latest[LOSS] += _critic_loss(twin.outputs, rules, room)
        backward(twin, critics.online, room.now, room.critic_errors, critics.gradient)


@kernel
def _actor_gradient(
    net: Perceptron, actor: Trained, critic: Perceptron, critics: Trained, rules: Rules, room: Room
) -> None:
    now, raw, slopes = room.now, net.outputs, critic.input_errors
    forward(net, actor.online, now)
    first, flat = now.shape[1] - raw.shape[1], raw.reshape(raw.size)
    _copy(flat, actor.outputs[0])
    for row in range(len(raw)):
        for i in range(raw.shape[1]):
            now[row, first + i] = tanh(raw[row, i])
    forward(critic, critics.online, now)
    _read_values(critic.outputs, rules, room)
    penalty = rules.saturation_penalty / raw.size
    actor.latest[LOSS] = penalty * dot(flat, flat) - total(room.values) / len(raw)
    room.critic_errors[:] = 0
    for row in range(len(raw)):
        _add_value_errors(row, np.float32(-1 / len(raw)), rules, room)
    backward(critic, critics.online, now, room.critic_errors, critics.gradient[:0])
    for row in range(len(raw)):
        for i in range(raw.shape[1]):
            action = now[row, first + i]
            room.actor_errors[row, i] = slopes[row, first + i] * (1 - action**2) + 2 * penalty * raw[row, i]
    backward(net, actor.online, now, room.actor_errors, actor.gradient)


class Model(NamedTuple):
    """What stays the same from call to call."""

    policy: Perceptron
    twins: tuple[Perceptron, Perceptron]
    actor: Trained
    critics: Trained
    rules: Rules
    room: Room
    replay: Floats


@entry_kernel
def update(
    model: Model, chosen: Indices, noise: Floats, scaling: Scaling, done: int, lr_scale: float
) -> None:
    """One update for each row of `chosen`, which indexes the replay. `done` counts the earlier updates."""
    policy, twins, actor, critics, rules, room, replay = model
    for index in range(len(chosen)):
        _gather(replay, chosen[index], scaling, room)
        forward(policy, actor.target, room.after)
        _set_next_actions(policy.outputs, noise[index], rules, room.after)
        _set_targets(twins, critics, rules, room)
        _critics_gradient(twins, critics, rules, room)
        _adam(critics, lr_scale, rules.max_grad_norm)
        if (done + index + 1) % rules.policy_freq == 0:
            _actor_gradient(policy, actor, twins[0], critics, rules, room)
            _adam(actor, lr_scale, rules.max_grad_norm)
            _follow(actor, rules.tau)
            _follow(critics, rules.tau)
