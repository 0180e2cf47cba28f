"""`MlpPolicy` on a CPU, with its passes as kernels. PuffeRL trains it like any other module."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from engines.common.arithmetic import clamp
from engines.common.compiling import entry_kernel
from engines.common.interfaces import Floats
from engines.common.perceptron import Perceptron, backward, forward
from engines.common.threads import largest_product
from engines.common.torch_setup import array_of, flatten
from engines.puffer import compat
from engines.puffer.distributions import Choices, Gaussian, sample_logits
from engines.puffer.policy import MlpPolicy

# A batch goes through in parts whose layers fit a core's own cache.
PART_NUMBERS, MIN_PART_ROWS = 2**16, 256


class CompiledPolicy(nn.Module):
    """Its one parameter holds all of the policy's. A backward pass must directly follow its forward pass."""

    def __init__(self, policy: MlpPolicy) -> None:
        super().__init__()
        actor, critic = policy.actor, policy.critic
        trunks = [_pairs(trunk) for trunk in (policy.trunk, policy.value_trunk) if trunk]
        parts = [part for trunk in trunks for pair in trunk for part in pair]
        # In this order, two heads on one trunk are a single layer.
        parts += [actor.weight, critic.weight, actor.bias, critic.bias]
        flat = flatten([*parts, policy.log_std] if policy.is_continuous else parts)
        self.flat, self._numbers = nn.Parameter(flat), flat.numpy()
        self._logits, self._continuous = actor.out_features, policy.is_continuous
        self._log_std, self._shape = flat[-self._logits :], (len(policy.choices),) if policy.choices else ()
        self._bounds = np.cumsum([0, *(policy.choices or [self._logits])])
        if policy.value_trunk:
            heads = [(actor.weight, actor.bias), (critic.weight, critic.bias)]
        else:
            both = flat[actor.weight.storage_offset() : actor.bias.storage_offset()]
            heads = [(both.view(-1, actor.in_features), actor.bias)]
        self._layers = [[*trunk, head] for trunk, head in zip(trunks, heads, strict=True)]
        self._rows = max(MIN_PART_ROWS, PART_NUMBERS // actor.in_features // MIN_PART_ROWS * MIN_PART_ROWS)
        self.largest_product = largest_product(self._rows, actor.in_features, trunks[0][0][0].shape[1])
        self._parts: list[list[Perceptron]] = []

    def _in_parts(self, rows: int) -> Iterator[tuple[slice, list[Perceptron]]]:
        """Each part of a batch, with networks that keep its activations and share the first's other room."""
        for index, start in enumerate(range(0, rows, self._rows)):
            if index == len(self._parts):
                nets = [Perceptron.of(layers, "tanh", self._rows) for layers in self._layers]
                first = self._parts[0][0] if index else nets[0]
                self._parts.append([net._replace(errors=first.errors, spare=first.spare) for net in nets])
            yield slice(start, min(rows, start + self._rows)), self._parts[index]

    def forward(self, observations: Tensor, state: Any = None) -> tuple[Any, Tensor]:
        if not torch.is_grad_enabled():
            return self.forward_eval(observations)
        logits, values = _Passes.apply(self, _rows(observations), self.flat)  # type: ignore[no-untyped-call]
        return self._distribution(logits, self.flat[-self._logits :]), values

    def forward_eval(self, observations: Tensor, state: Any = None) -> tuple[Any, Tensor]:
        logits, values = self.outputs(_rows(observations))
        return self._distribution(logits, self._log_std), values

    def _distribution(self, logits: Tensor, log_std: Tensor) -> Gaussian | Choices:
        return Gaussian(logits, log_std) if self._continuous else Choices(logits, self._bounds, self._shape)

    def outputs(self, inputs: Floats) -> tuple[Tensor, Tensor]:
        logits, values = (np.empty((len(inputs), width), np.float32) for width in (self._logits, 1))
        for part, nets in self._in_parts(len(inputs)):
            for net in nets:
                forward(net, self._numbers, inputs[part])
            rows = part.stop - part.start
            logits[part], values[part] = nets[0].outputs[:rows, : self._logits], nets[-1].outputs[:rows, -1:]
        return torch.from_numpy(logits), torch.from_numpy(values)

    def gradient(self, inputs: Floats, *errors: Tensor) -> Tensor:
        """From the errors at the logits and at the values."""
        by_net = [array_of(own) for own in (errors if self._layers[1:] else [torch.cat(errors, 1)])]
        total, gradient = np.zeros((2, len(self._numbers)), np.float32)
        for part, nets in self._in_parts(len(inputs)):
            for net, own in zip(nets, by_net, strict=True):
                backward(net, self._numbers, inputs[part], own[part], gradient)
            total += gradient
        return torch.from_numpy(total)


class _Passes(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, policy: CompiledPolicy, inputs: Floats, _: Tensor) -> tuple[Tensor, Tensor]:
        context.policy, context.inputs = policy, inputs
        return policy.outputs(inputs)

    @staticmethod
    def backward(context: Any, *errors: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.policy.gradient(context.inputs, *errors)


@entry_kernel
def _advantages(
    values: Floats,
    rewards: Floats,
    terminals: Floats,
    ratio: Floats,
    out: Floats,
    gamma: float,
    gae_lambda: float,
    rho_clip: float,
    trace_clip: float,
) -> None:
    for segment in range(len(out)):
        out[segment, -1] = later = 0.0
        for time in range(out.shape[1] - 2, -1, -1):
            discount, importance = gamma * (1 - terminals[segment, time + 1]), ratio[segment, time]
            error = rewards[segment, time + 1] + discount * values[segment, time + 1] - values[segment, time]
            decay = gae_lambda * clamp(importance, 0.0, trace_clip) * discount
            out[segment, time] = later = clamp(importance, 0.0, rho_clip) * error + decay * later


def advantages(*arguments: Any) -> Tensor:
    """As `compat.advantages_in_numpy`."""
    out: Tensor = arguments[4]
    plain: list[Any] = [*map(array_of, arguments[:4]), out.numpy(), *map(float, arguments[5:])]
    _advantages(*plain)
    return out


def _clip_grad_norm(parameters: Iterable[Any], max_norm: float) -> None:
    (gradient,) = (flat.grad.numpy() for flat in parameters)
    gradient *= min(1.0, max_norm / (math.sqrt(np.square(gradient).sum()) + 1e-6))


def stand_ins() -> dict[str, Any]:
    """What PuffeRL's module must find under these names while it runs a `CompiledPolicy`."""
    return {
        "compute_puff_advantage": advantages,
        "pufferlib": compat.altered(compat.load(), {"pytorch.sample_logits": sample_logits}),
        "torch": compat.altered(torch, {"nn.utils.clip_grad_norm_": _clip_grad_norm}),
    }


def _pairs(trunk: nn.Sequential) -> list[tuple[Tensor, Tensor]]:
    return [(layer.weight, layer.bias) for layer in trunk if isinstance(layer, nn.Linear)]


def _rows(observations: Tensor) -> Floats:
    return array_of(observations).reshape(observations.shape[0], -1)
