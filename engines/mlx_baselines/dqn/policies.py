"""The Q-network and its target network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from engines.mlx_baselines.common import layers
from engines.mlx_baselines.common.arrays import Array
from engines.mlx_baselines.common.backend import nn
from engines.mlx_baselines.common.policies import BasePolicy, Network, with_target
from engines.mlx_baselines.common.preprocessing import Space
from engines.mlx_baselines.common.schedules import Schedule


class QNetwork(Network):
    def __init__(self, policy: BasePolicy, hidden: Sequence[int], activation: type[nn.Module]) -> None:
        super().__init__(policy)
        inputs, choices = self.features_extractor.features_dim, int(policy.action_space.n)
        self.q_net = layers.Mlp(inputs, hidden, activation, choices)

    def __call__(self, observations: Array) -> Array:
        return self["q_net"](self.extract_features(observations))


class DQNPolicy(BasePolicy):
    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        lr_schedule: Schedule,
        net_arch: Sequence[int] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        **shared: Any,
    ) -> None:
        super().__init__(observation_space, action_space, lr_schedule, **shared)
        if net_arch is None:
            net_arch = [] if self.features_extractor_class is layers.NatureCNN else [64, 64]
        (hidden,) = self._hidden_layers(net_arch, "qf")
        self.q_net, self.q_net_target = with_target(lambda: QNetwork(self, hidden, activation_fn))
        self.optimizer = self.make_optimizer(self.q_net)

    def choose(self, observations: Array, deterministic: bool) -> Array:
        return self["q_net"](observations).argmax(axis=1)


class CnnPolicy(DQNPolicy):
    default_extractor = layers.NatureCNN


class MultiInputPolicy(DQNPolicy):
    default_extractor = layers.CombinedExtractor


MlpPolicy = DQNPolicy
