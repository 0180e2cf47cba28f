"""The batches that buffers give."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

from engines.mlx_baselines.common.arrays import Array


class RolloutBufferSamples(NamedTuple):
    observations: Array
    actions: Array
    old_values: Array
    old_log_prob: Array
    advantages: Array
    returns: Array


class _Transitions(NamedTuple):
    observations: Array
    actions: Array
    next_observations: Array
    dones: Array
    rewards: Array


class Transitions(_Transitions):
    """`discounts`, if set, takes the place of gamma. It is not a sixth item, since scripts unpack five."""

    discounts: Array

    def __new__(
        cls,
        observations: Array,
        actions: Array,
        next_observations: Array,
        dones: Array,
        rewards: Array,
        discounts: Array = None,
    ) -> Self:
        batch = tuple.__new__(cls, (observations, actions, next_observations, dones, rewards))
        batch.discounts = discounts
        return batch

    def _replace(self, **changes: Any) -> Self:
        return type(self)(**{**self._asdict(), "discounts": self.discounts, **changes})


class ReplayBufferSamples(Transitions):
    pass


class DictReplayBufferSamples(Transitions):
    pass


DictRolloutBufferSamples = RolloutBufferSamples
