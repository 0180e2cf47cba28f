"""The actor, the twin critics, and how each is stepped."""

from __future__ import annotations

import copy
import itertools
import math
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.adam import adam

from engines.common.interfaces import Config, State, Weights
from engines.common.torch_setup import flatten, weights_and_biases
from engines.gym.agent import Network
from engines.settings import hidden_sizes
from engines.td3.foreign_layout import layers_in

ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}
CRITICS = "critics."  # starts the names of their weights, where those lie beside the actor's
M = TypeVar("M", bound=nn.Module)
SMOOTHING_BINS = 0.75  # the standard deviation, in bins, of a value's target distribution (HL-Gauss)


class Actor(nn.Module):
    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(sizes[:-1]))
        self.output_layer = nn.Linear(sizes[-2], sizes[-1])
        self.pairs = weights_and_biases(self)

    def forward(self, inputs: Tensor) -> Tensor:
        """Actions before their tanh."""
        return _mlp(self.pairs, inputs)


def _mlp(layers: list[tuple[Tensor, Tensor]], hidden: Tensor) -> Tensor:
    for weight, bias in layers[:-1]:
        hidden = functional.linear(hidden, weight, bias).relu_()
    return functional.linear(hidden, *layers[-1])


class ActorNetwork(Network):
    """A deterministic policy from an actor's weights."""

    def __init__(self, weights: Weights, config: Config | None = None) -> None:
        super().__init__()
        self._layers = [
            (weights[f"{name}.weight"].float(), weights[f"{name}.bias"].float())
            for name in layers_in(weights)
        ]
        self.observed: int = self._layers[0][0].shape[1]

    def forward(self, inputs: Tensor, state: Tensor, deterministic: bool = True) -> tuple[Tensor, Tensor]:
        return _mlp(self._layers, inputs.float()).tanh(), state


class Critics(nn.Module):
    """Two critics with their weights stacked. Each gives one value, or logits over bins of values."""

    edges: Tensor
    centres: Tensor

    def __init__(self, inputs: int, settings: Config, stacked: bool) -> None:
        super().__init__()
        sizes = [inputs, *hidden_sizes(settings), settings["bins"]]
        self.stacks = nn.ParameterList()
        for depth, (fan_in, fan_out) in enumerate(itertools.pairwise(sizes)):
            bound = (1 if depth else settings["input_gain"]) / math.sqrt(fan_in)
            self.stacks.append(torch.empty(2, fan_in, fan_out).uniform_(-bound, bound))
            self.stacks.append(torch.empty(2, 1, fan_out).uniform_(-bound, bound))
        self.pairs = weights_and_biases(self)
        edges = torch.linspace(settings["value_min"], settings["value_max"], settings["bins"] + 1)
        self.register_buffer("edges", edges, persistent=False)
        self.register_buffer("centres", (edges[1:] + edges[:-1]) / 2, persistent=False)
        self._limits = settings["value_min"], settings["value_max"]
        self._activation, self._stacked = getattr(functional, settings["activation"]), stacked

    def forward(self, inputs: Tensor) -> Tensor:
        if not self._stacked:
            return torch.stack([self.single(inputs, 0), self.single(inputs, 1)])
        hidden = inputs.expand(2, -1, -1)
        for depth, (weight, bias) in enumerate(self.pairs):
            hidden = torch.baddbmm(bias, self._activation(hidden) if depth else hidden, weight)
        return hidden

    def single(self, hidden: Tensor, twin: int) -> Tensor:
        for depth, (weight, bias) in enumerate(self.pairs):
            hidden = torch.addmm(bias[twin], self._activation(hidden) if depth else hidden, weight[twin])
        return hidden

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.squeeze(-1) if len(self.centres) == 1 else outputs.softmax(-1) @ self.centres

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Both critics' together: squared error, or cross-entropy with a Gaussian around each target."""
        if len(self.centres) == 1:
            return (outputs.squeeze(-1) - targets).square().sum() / len(targets)
        low, high = self._limits
        spread = SMOOTHING_BINS * (high - low) / len(self.centres) * math.sqrt(2)
        masses = torch.erf((self.edges - targets.clamp(low, high)[:, None]) / spread).diff()
        return (outputs.log_softmax(-1) * (masses / masses.sum(-1, keepdim=True) / -len(targets))).sum()


def split(weights: Weights) -> tuple[Weights, Weights]:
    """The actor's and the critics'."""
    critics = {
        name.removeprefix(CRITICS): value for name, value in weights.items() if name.startswith(CRITICS)
    }
    return {name: value for name, value in weights.items() if not name.startswith(CRITICS)}, critics


class TrainableNetwork(Generic[M]):
    """A network with its target and optimiser. Its weights lie in one tensor, so each step is one kernel."""

    def __init__(self, network: M, lr: float, train: Config, device: str) -> None:
        self.online, self.target = network.to(device), copy.deepcopy(network).to(device).requires_grad_(False)
        self._parameters = list(self.online.parameters())
        self.flat, self.flat_target = flatten(self.online.parameters()), flatten(self.target.parameters())
        self.gradient, *self.moments = torch.zeros(3, len(self.flat), device=device)
        self._fused: bool = train["fused_adam"]
        self.steps = torch.zeros((), device=device if self._fused else "cpu")
        self.lr, self._max_grad_norm, self._tau = lr, train["max_grad_norm"], train["tau"]

    def optimise(self, loss: Tensor, lr_scale: float) -> Tensor:
        """Takes a step, and returns the gradient's norm before clipping."""
        torch.cat([part.flatten() for part in torch.autograd.grad(loss, self._parameters)], out=self.gradient)
        norm: Tensor = self.gradient.dot(self.gradient).sqrt()
        if self._max_grad_norm:
            self.gradient.mul_((self._max_grad_norm / (norm + 1e-6)).clamp(max=1))
        tensors: tuple[Any, Any, Any, Any, Any, Any] = (
            [self.flat],
            [self.gradient],
            self.moments[:1],
            self.moments[1:],
            [],
            [self.steps],
        )
        adam(*tensors, fused=self._fused, foreach=False, lr=self.lr * lr_scale, **ADAM)
        return norm

    def update_target(self) -> None:
        self.flat_target.lerp_(self.flat, self._tau)

    def load(self, weights: Weights) -> None:
        self.online.load_state_dict(weights)
        self.target.load_state_dict(weights)

    def state(self) -> State:
        optimiser = [*self.moments, self.steps]
        return {"live": self.online.state_dict(), "target": self.target.state_dict(), "optimiser": optimiser}

    def restore(self, state: dict[str, Any]) -> None:
        self.online.load_state_dict(state["live"])
        self.target.load_state_dict(state["target"])
        for tensor, saved in zip([*self.moments, self.steps], state["optimiser"], strict=True):
            tensor.copy_(saved)
