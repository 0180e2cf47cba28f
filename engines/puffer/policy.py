"""The policy network, how it is loaded, and how the trainer runs it."""

from __future__ import annotations

import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn
from torch.distributions import Normal

from engines.checkpoints import CheckpointError
from engines.common.convolution import ImageEncoder
from engines.common.interfaces import Image, Weights
from engines.common.torch_setup import read_tensors
from engines.gym.normaliser import network_weights
from engines.puffer import compat
from engines.puffer.constants import is_foreign


class MlpPolicy(nn.Module):
    """A tanh trunk with action and value heads, for every environment that brings no policy of its own.

    An `image` passes through convolutions first.
    """

    def __init__(
        self,
        env: Any,
        hidden_size: int,
        num_layers: int,
        initial_std: float,
        shared: bool = True,
        image: Image | None = None,
    ) -> None:
        super().__init__()
        actions = env.single_action_space
        self.choices = [int(count) for count in getattr(actions, "nvec", [])]
        self.is_continuous = not self.choices and not hasattr(actions, "n")
        outputs = actions.shape[0] if self.is_continuous else sum(self.choices) or int(actions.n)
        self.encoder = ImageEncoder(image) if image else None
        inputs = self.encoder.size if self.encoder else math.prod(env.single_observation_space.shape)
        self.trunk = _trunk(inputs, hidden_size, num_layers)
        self.value_trunk = None if shared else _trunk(inputs, hidden_size, num_layers)
        self.actor = _linear(hidden_size, outputs, 0.01)
        self.critic = _linear(hidden_size, 1, 0.1)
        if self.is_continuous:
            self.log_std = nn.Parameter(torch.full((1, outputs), math.log(initial_std)))

    def features(self, observations: torch.Tensor) -> torch.Tensor:
        inputs = observations.flatten(1).float()
        return self.encoder(inputs / 255) if self.encoder else inputs

    def forward(self, observations: torch.Tensor, state: Any = None) -> tuple[Any, torch.Tensor]:
        features = self.features(observations)
        hidden = self.trunk(features)
        logits = self.actor(hidden)
        if self.is_continuous:
            logits = Normal(logits, self.log_std.exp(), validate_args=False)
        elif self.choices:
            logits = logits.split(self.choices, dim=1)
        return logits, self.critic(self.value_trunk(features) if self.value_trunk else hidden)

    forward_eval = forward


def _trunk(inputs: int, width: int, layers: int) -> nn.Sequential:
    sizes = [inputs] + [width] * (layers - 1)
    return nn.Sequential(*(part for size in sizes for part in (_linear(size, width, 1.0), nn.Tanh())))


def _linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


class MeanActions:
    """A continuous policy that acts deterministically, with its mean action."""

    def __init__(self, network: Any, device: str = "cpu") -> None:
        self._network, self._device = network, device

    @torch.no_grad()
    def act(self, inputs: NDArray[Any], games: NDArray[Any], first: NDArray[Any]) -> NDArray[Any]:
        actions: Normal = self._network(torch.from_numpy(inputs).to(self._device))[0]
        return actions.loc.clamp(-1, 1).cpu().numpy()


def make_policy(config: dict[str, Any], env: Any, device: str, image: Image | None = None) -> Any:
    if not is_foreign(config["env_name"]):
        return MlpPolicy(env, **config["policy"], image=image).to(device)
    arguments = compat.default_arguments(config["env_name"])
    arguments["train"]["device"] = device
    for table in ("policy", "rnn"):
        arguments[table] = {**arguments.get(table, {}), **config[table]}
    return compat.trainer_module().load_policy(arguments, SimpleNamespace(driver_env=env))


def is_perceptron(policy: Any) -> bool:
    return isinstance(policy, MlpPolicy) and policy.encoder is None


def is_recurrent(config: dict[str, Any]) -> bool:
    return is_foreign(config["env_name"]) and compat.default_arguments(config["env_name"])["train"]["use_rnn"]


def read_weights(path: Path) -> Weights:
    saved = read_tensors(path)
    if not isinstance(saved, dict) or not all(isinstance(value, torch.Tensor) for value in saved.values()):
        raise CheckpointError(f"{path} is not a policy's state dict; name the policy file")
    return saved


def load_weights(policy: nn.Module, saved: Weights, path: object) -> None:
    weights = {name.replace("module.", ""): value for name, value in network_weights(saved).items()}
    found = {name: tuple(value.shape) for name, value in weights.items()}
    needed = {name: tuple(value.shape) for name, value in policy.state_dict().items()}
    for name in sorted({*found, *needed}):
        if found.get(name) != needed.get(name):
            raise CheckpointError(
                f"{path} does not fit this policy: {name} is {found.get(name, 'absent')} there and "
                f"{needed.get(name, 'absent')} here; use the environment and [policy] it was trained with"
            )
    policy.load_state_dict(weights)


class Accelerated(nn.Module):
    """Runs a policy compiled, or in bfloat16, the same way on every PufferLib and device.

    The libraries differ here: one ignores `precision` off CUDA, one crashes, one drops `compile_fullgraph`.
    """

    def __init__(self, policy: Any, train: dict[str, Any], device: str) -> None:
        super().__init__()
        self.policy = policy
        self._train_forward = policy.forward
        if train["compile"]:
            options = {"mode": train["compile_mode"], "fullgraph": train["compile_fullgraph"]}
            self._train_forward = torch.compile(policy.forward, **options)
        self._autocast = torch.autocast(device, torch.bfloat16, enabled=train["precision"] == "bfloat16")

    def forward(self, observations: torch.Tensor, state: dict[str, Any]) -> Any:
        with self._autocast:
            return _in_float32(self._train_forward(observations, state))

    def forward_eval(self, observations: torch.Tensor, state: dict[str, Any]) -> Any:
        with self._autocast:
            return _in_float32(self.policy.forward_eval(observations, state))


def _in_float32(output: Any) -> Any:
    if isinstance(output, Normal):
        return Normal(output.loc.float(), output.scale.float(), validate_args=False)
    if isinstance(output, (tuple, list)):
        return tuple(_in_float32(part) for part in output)
    return output.float()
