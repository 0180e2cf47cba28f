"""Experience, in NumPy arrays indexed by step and then environment. Observations may be dictionaries."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common.arrays import Array
from engines.mlx_baselines.common.preprocessing import Space, get_action_dim
from engines.mlx_baselines.common.refusals import check_arguments

if TYPE_CHECKING:
    from engines.mlx_baselines.common.vec_env import VecNormalize


class RolloutBufferSamples(NamedTuple):
    observations: Array
    actions: Array
    old_values: Array
    old_log_prob: Array
    advantages: Array
    returns: Array


class ReplayBufferSamples(NamedTuple):
    observations: Array
    actions: Array
    next_observations: Array
    dones: Array
    rewards: Array


def _map_arrays(function: Callable[[Array], Array], store: Array) -> Array:
    return (
        {key: function(part) for key, part in store.items()} if isinstance(store, dict) else function(store)
    )


def put(store: Array, where: int | slice, value: Array) -> None:
    if isinstance(store, dict):
        for key, part in store.items():
            part[where] = value[key]
    else:
        store[where] = value


class BaseBuffer:
    def __init__(
        self,
        buffer_size: int,
        observation_space: Space,
        action_space: Space,
        device: Any = "auto",
        n_envs: int = 1,
    ) -> None:
        self.buffer_size, self.n_envs = int(buffer_size), n_envs
        self.observation_space, self.action_space = observation_space, action_space
        self.device = device
        self.action_dim = get_action_dim(action_space)
        self.pos, self.full = 0, False
        self.observations = self._observations(observation_space)
        self.actions = self._zeros(self.action_dim)
        self.rewards = self._zeros()

    def _zeros(self, *shape: int, dtype: Any = np.float32) -> Array:
        return np.zeros((self.buffer_size, self.n_envs, *shape), dtype)

    def _observations(self, space: Space) -> Array:
        if isinstance(space, spaces.Dict):
            return {key: self._observations(part) for key, part in space.items()}
        return self._zeros(*space.shape or (), dtype=space.dtype)

    def size(self) -> int:
        return self.buffer_size if self.full else self.pos

    def reset(self) -> None:
        self.pos, self.full = 0, False


class RolloutBuffer(BaseBuffer):
    def __init__(
        self,
        buffer_size: int,
        observation_space: Space,
        action_space: Space,
        device: Any = "auto",
        gae_lambda: float = 1,
        gamma: float = 0.99,
        n_envs: int = 1,
    ) -> None:
        super().__init__(buffer_size, observation_space, action_space, device, n_envs)
        self.gae_lambda, self.gamma = gae_lambda, gamma
        self.episode_starts, self.values, self.log_probs = self._zeros(), self._zeros(), self._zeros()
        self.advantages, self.returns = self._zeros(), self._zeros()

    def add(
        self, obs: Array, action: Array, reward: Array, episode_start: Array, value: Array, log_prob: Array
    ) -> None:
        step = self.pos
        put(self.observations, step, obs)
        self.actions[step] = action.reshape(self.n_envs, -1)
        self.rewards[step], self.episode_starts[step] = reward, episode_start
        self.values[step], self.log_probs[step] = value.reshape(-1), log_prob
        self.pos += 1
        self.full = self.pos == self.buffer_size

    def compute_returns_and_advantage(self, last_values: Array, dones: Array) -> None:
        """Generalised advantage estimation (Schulman et al., 2015)."""
        discounts = self.gamma * (1 - np.concatenate([self.episode_starts[1:], dones[None]]))
        next_values = np.concatenate([self.values[1:], np.asarray(last_values).reshape(1, -1)])
        deltas, decay = self.rewards + discounts * next_values - self.values, discounts * self.gae_lambda
        advantage = 0.0
        for step in reversed(range(self.buffer_size)):
            self.advantages[step] = advantage = deltas[step] + decay[step] * advantage
        self.returns = self.advantages + self.values

    def get(self, batch_size: int | None = None) -> Iterator[RolloutBufferSamples]:
        """The whole rollout once, in shuffled batches."""
        if not self.full:
            raise ValueError(f"the rollout has {self.pos} of its {self.buffer_size} steps; fill it first")
        order = np.random.permutation(self.buffer_size * self.n_envs)
        size = int(batch_size or len(order))
        for start in range(0, len(order), size):
            yield self._get_samples(order[start : start + size])

    def _get_samples(self, batch_inds: Array) -> RolloutBufferSamples:
        envs, steps = np.divmod(batch_inds, self.buffer_size)
        stores = self.observations, self.actions, self.values, self.log_probs, self.advantages, self.returns
        return RolloutBufferSamples(*(_map_arrays(lambda part: part[steps, envs], store) for store in stores))


class ReplayBuffer(BaseBuffer):
    """The latest `buffer_size` transitions, as the environment gave them, before any normalisation."""

    STORES = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")

    def __init__(
        self,
        buffer_size: int,
        observation_space: Space,
        action_space: Space,
        device: Any = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
    ) -> None:
        check_arguments({"optimize_memory_usage": optimize_memory_usage})
        super().__init__(max(buffer_size // n_envs, 1), observation_space, action_space, device, n_envs)
        self.handle_timeout_termination = handle_timeout_termination
        self.next_observations = self._observations(observation_space)
        self.dones, self.timeouts = self._zeros(), self._zeros()

    def add(
        self,
        obs: Array,
        next_obs: Array,
        action: Array,
        reward: Array,
        done: Array,
        infos: Sequence[dict[str, Any]],
    ) -> None:
        step = self.pos
        put(self.observations, step, obs)
        put(self.next_observations, step, next_obs)
        self.actions[step] = np.asarray(action).reshape(self.n_envs, -1)
        self.rewards[step], self.dones[step] = reward, done
        if self.handle_timeout_termination:
            self.timeouts[step] = [info.get("TimeLimit.truncated", False) for info in infos]
        self.pos = (step + 1) % self.buffer_size
        self.full = self.full or self.pos == 0

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> ReplayBufferSamples:
        """Samples uniformly. A truncated transition is not `done`."""
        if not self.size():
            raise ValueError("the replay buffer is empty; add transitions before sampling")
        return self._get_samples(np.random.randint(0, self.size(), int(batch_size)), env)

    def _get_samples(self, batch_inds: Array, env: VecNormalize | None = None) -> ReplayBufferSamples:
        where = batch_inds, np.random.randint(0, self.n_envs, len(batch_inds))
        obs, next_obs = (
            _map_arrays(lambda part: part[where], s) for s in (self.observations, self.next_observations)
        )
        rewards, dones = self.rewards[where], self.dones[where] * (1 - self.timeouts[where])
        if env is not None:
            obs, next_obs, rewards = (
                env.normalize_obs(obs),
                env.normalize_obs(next_obs),
                env.normalize_reward(rewards),
            )
        return ReplayBufferSamples(obs, self.actions[where], next_obs, dones[:, None], rewards[:, None])

    def contents(self) -> dict[str, Any]:
        """The filled part of each store."""
        stores = {
            name: _map_arrays(lambda part: part[: self.size()], getattr(self, name)) for name in self.STORES
        }
        return stores | {name: getattr(self, name) for name in ("pos", "observation_space", "action_space")}

    def refill(self, contents: dict[str, Any]) -> None:
        """Loads another buffer's contents, keeping the newest transitions if they do not all fit."""
        for name in ("observation_space", "action_space"):
            if contents[name] != getattr(self, name):
                raise ValueError(f"the replay buffer is for the {name} {contents[name]}; name another")
        held, n_envs = contents["rewards"].shape
        if n_envs != self.n_envs:
            raise ValueError(
                f"the replay buffer came from {n_envs} environments, not {self.n_envs}; use as many"
            )
        count = min(held, self.buffer_size)
        latest = np.arange(contents["pos"] - count, contents["pos"])
        for name in self.STORES:
            put(getattr(self, name), slice(count), _map_arrays(lambda part: part[latest], contents[name]))
        self.pos, self.full = count % self.buffer_size, count == self.buffer_size


DictRolloutBuffer, DictReplayBuffer = RolloutBuffer, ReplayBuffer
