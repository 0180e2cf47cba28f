"""A model's deterministic policy rebuilt in PyTorch, since MLX cannot write ONNX."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from engines.gym.actions import Actions
from engines.gym.graph import decoded, flattened
from engines.gym.observations import leaves
from engines.mlx_baselines.common import layers
from engines.mlx_baselines.common.preprocessing import is_image_space, is_image_space_channels_first

if TYPE_CHECKING:
    from engines.mlx_baselines.engine.agent import MlxAgent


class ModelGraph(nn.Module):
    def __init__(self, agent: MlxAgent) -> None:
        super().__init__()
        policy, space, normaliser = agent.model.policy, agent.observation_space, agent.model.normaliser
        extractor, head = _acting_parts(policy)
        keys: list[Any] = list(space) if isinstance(space, spaces.Dict) else [None]
        self.parts = nn.ModuleList(
            _Features(part, extractor if key is None else extractor.extractors[key], normaliser, key)
            for key, part in zip(keys, leaves(space), strict=True)
        )
        self.head = nn.Sequential(*map(_in_torch, head))
        if (limit := getattr(policy.get("actor"), "clip_mean", 0)) > 0:
            self.head.append(nn.Hardtanh(-limit, limit))
        self.actions = Actions(agent.action_space, scaled=policy.squash_output)

    def forward(self, observation: Sequence[Tensor], state: Tensor) -> tuple[Tensor, Tensor]:
        features = [part(tensor) for part, tensor in zip(self.parts, observation, strict=True)]
        outputs, space = self.head(torch.cat(features, 1)), self.actions.space
        if isinstance(space, spaces.Box):
            flat = outputs.tanh() if self.actions.scaled else outputs
        elif isinstance(space, spaces.MultiBinary):
            flat = (outputs > 0).long()
        else:
            counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
            flat = torch.stack([logits.argmax(1) for logits in outputs.split(counts, 1)], 1)
        return decoded(self.actions, flat), state


def _acting_parts(policy: Any) -> tuple[Any, list[Any]]:
    """The features extractor, and the layers after it."""
    if "q_net" in policy:
        return policy.q_net.features_extractor, policy.q_net.q_net.layers
    if "actor" not in policy:
        return policy.features_extractor, [*policy.mlp_extractor.policy_net.layers, policy.action_net]
    actor = policy.actor
    hidden = actor.latent_pi.layers if "latent_pi" in actor else []
    return actor.features_extractor, [*hidden, *actor.mu.get("layers", [actor.mu])]


class _Features(nn.Module):
    """One part of the observation: normalised, and through its extractor."""

    def __init__(self, space: Any, extractor: Any, normaliser: Any, key: str | None) -> None:
        super().__init__()
        self.space, self.normaliser = space, normaliser
        self.moments = normaliser and (normaliser.obs_rms if key is None else normaliser.obs_rms.get(key))
        self.cnn = None
        if isinstance(extractor, layers.NatureCNN):
            convolutions, linear = (
                map(_in_torch, extractor.cnn.layers),
                map(_in_torch, extractor.linear.layers),
            )
            self.cnn = nn.Sequential(*convolutions, nn.Flatten(), *linear)

    def forward(self, observation: Tensor) -> Tensor:
        if self.cnn:
            images = (
                observation if is_image_space_channels_first(self.space) else observation.permute(0, 3, 1, 2)
            )
            return self.cnn(images.float() / 255)  # type: ignore[no-any-return]
        flat = flattened(self.space, observation)
        if not self.moments:
            return flat / 255 if is_image_space(self.space) else flat
        mean, std = _tensor(self.moments.mean), _tensor(np.sqrt(self.moments.var + self.normaliser.epsilon))
        return ((flat - mean.flatten()) / std.flatten()).clamp(
            -self.normaliser.clip_obs, self.normaliser.clip_obs
        )


def _in_torch(layer: Any) -> nn.Module:
    kind = type(layer).__name__
    if "weight" not in layer:
        return getattr(nn, kind)()  # type: ignore[no-any-return]
    weight = _tensor(layer.weight)
    twin: nn.Module
    if kind == "Conv2d":
        weight = weight.permute(0, 3, 1, 2).contiguous()
        twin = nn.Conv2d(weight.shape[1], len(weight), weight.shape[2], layer.stride)
    else:
        twin = nn.Linear(weight.shape[1], len(weight))
    twin.load_state_dict({"weight": weight, "bias": _tensor(layer.bias)})
    return twin


def _tensor(array: Any) -> Tensor:
    return torch.from_numpy(np.array(array, np.float32))
