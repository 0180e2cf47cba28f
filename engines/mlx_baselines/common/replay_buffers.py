"""The replay buffers. Scripts import these from `buffers`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from engines.mlx_baselines.common.arrays import Array
from engines.mlx_baselines.common.base_buffer import BaseBuffer, map_arrays, put
from engines.mlx_baselines.common.preprocessing import Space
from engines.mlx_baselines.common.refusals import Invalid, check_arguments, unsupported
from engines.mlx_baselines.common.samples import (
    DictReplayBufferSamples,
    ReplayBufferSamples,
    Transitions,
)

if TYPE_CHECKING:
    from engines.mlx_baselines.common.vec_env import VecNormalize


class ReplayBuffer(BaseBuffer):
    """The latest `buffer_size` transitions, as the environment gave them, before any normalisation."""

    STORES = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
    optimize_memory_usage = False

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
        if optimize_memory_usage and handle_timeout_termination:
            raise Invalid(
                "optimize_memory_usage loses an episode's last observation, which a timeout needs; "
                "pass replay_buffer_kwargs={'handle_timeout_termination': False} with it"
            )
        super().__init__(max(buffer_size // n_envs, 1), observation_space, action_space, device, n_envs)
        self.handle_timeout_termination = handle_timeout_termination
        self.optimize_memory_usage = optimize_memory_usage
        self.next_observations: Array = (
            None if optimize_memory_usage else self._observations(observation_space)
        )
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
        if self.optimize_memory_usage:
            put(self.observations, (step + 1) % self.buffer_size, next_obs)
        else:
            put(self.next_observations, step, next_obs)
        self.actions[step] = np.asarray(action).reshape(self.n_envs, -1)
        self.rewards[step], self.dones[step] = reward, done
        if self.handle_timeout_termination:
            self.timeouts[step] = [info.get("TimeLimit.truncated", False) for info in infos]
        self.pos = (step + 1) % self.buffer_size
        self.full = self.full or self.pos == 0

    def extend(self, *batches: Any) -> None:
        """`add`, for each step of its arguments."""
        for step in zip(*batches, strict=True):
            self.add(*step)

    def end_episodes(self) -> None:
        """Called when the next transitions will not follow on from the latest, as after a reset."""
        if self.optimize_memory_usage and self.size() and not self.dones[self.pos - 1].all():
            warnings.warn(
                "The last trajectory in the replay buffer will be truncated, since optimize_memory_usage "
                "keeps no next observation; pass reset_num_timesteps=False to go on with it",
                stacklevel=1,
            )
            self.dones[self.pos - 1] = 1

    def _time_out_latest(self) -> None:
        if self.size():
            under_way = self.dones[self.pos - 1] == 0
            self.dones[self.pos - 1, under_way] = self.timeouts[self.pos - 1, under_way] = 1

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Transitions:
        """Samples uniformly. A truncated transition is not `done`."""
        if not self.size():
            raise ValueError("the replay buffer is empty; add transitions before sampling")
        if self.optimize_memory_usage and self.full:
            # The oldest observation has made way for the newest next one.
            steps = (np.random.randint(1, self.buffer_size, int(batch_size)) + self.pos) % self.buffer_size
            return self._get_samples(steps, env)
        return self._get_samples(np.random.randint(0, self.size(), int(batch_size)), env)

    def _get_samples(self, batch_inds: Array, env: VecNormalize | None = None) -> Transitions:
        where = batch_inds, np.random.randint(0, self.n_envs, len(batch_inds))
        return self._normalised(self._transitions(where, where), env)

    def _transitions(self, first: tuple[Array, Array], last: tuple[Array, Array]) -> Transitions:
        """What was seen, done and earned at the `first` steps and environments, and where the `last` led."""
        obs = map_arrays(lambda part: part[first], self.observations)
        if self.optimize_memory_usage:
            after = (last[0] + 1) % self.buffer_size, last[1]
            next_obs = map_arrays(lambda part: part[after], self.observations)
        else:
            next_obs = map_arrays(lambda part: part[last], self.next_observations)
        dones = self.dones[last] * (1 - self.timeouts[last])
        kind = DictReplayBufferSamples if isinstance(obs, dict) else ReplayBufferSamples
        return kind(obs, self.actions[first], next_obs, dones[:, None], self.rewards[first][:, None])

    def _normalised(self, batch: Transitions, env: VecNormalize | None) -> Transitions:
        if env is None:
            return batch
        obs, next_obs = env.normalize_obs(batch.observations), env.normalize_obs(batch.next_observations)
        return type(batch)(obs, batch.actions, next_obs, batch.dones, env.normalize_reward(batch.rewards))

    def _age(self, steps: Array) -> Array:
        """How many steps were added after each of these."""
        return (self.pos - 1 - steps) % self.buffer_size

    def contents(self) -> dict[str, Any]:
        """The filled part of each store."""
        # Without next observations, the latest of them lies just past that part.
        sizes = dict.fromkeys(self.STORES, self.size()) | {
            "observations": self.size() + self.optimize_memory_usage
        }
        return {
            name: map_arrays(itemgetter(slice(size)), store)
            for name, size in sizes.items()
            if (store := getattr(self, name)) is not None
        } | {name: getattr(self, name) for name in ("pos", "observation_space", "action_space")}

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
        pos = contents["pos"]
        lean = "next_observations" not in contents
        if self.optimize_memory_usage and not lean:
            raise ValueError(
                "the replay buffer holds next observations; load it without optimize_memory_usage"
            )
        # A lean buffer that has wrapped around has lost its oldest observation.
        count = min(held - (lean and pos < held), self.buffer_size - self.optimize_memory_usage)
        latest = np.arange(pos - count, pos)
        for name in self.STORES:
            if name in contents:
                put(getattr(self, name), slice(count), map_arrays(itemgetter(latest), contents[name]))
        if lean:
            store, start = (
                (self.observations, 1) if self.optimize_memory_usage else (self.next_observations, 0)
            )
            following = map_arrays(itemgetter(latest + 1), contents["observations"])
            put(store, slice(start, start + count), following)
        self.pos, self.full = count % self.buffer_size, count == self.buffer_size


class DictReplayBuffer(ReplayBuffer):
    pass


class NStepReplayBuffer(ReplayBuffer):
    """Each sample spans `n_steps`, or fewer where its episode or the buffer's contents end."""

    def __init__(self, *arguments: Any, n_steps: int = 3, gamma: float = 0.99, **keywords: Any) -> None:
        check_arguments({"n_steps": n_steps, "gamma": gamma})
        super().__init__(*arguments, **keywords)
        if self.optimize_memory_usage:
            unsupported("optimize_memory_usage with n-step returns", "leave one of them out")
        self.n_steps, self.gamma = int(n_steps), gamma

    def end_episodes(self) -> None:
        self._time_out_latest()

    def _get_samples(self, batch_inds: Array, env: VecNormalize | None = None) -> Transitions:
        envs, ahead = np.random.randint(0, self.n_envs, len(batch_inds)), np.arange(self.n_steps)
        window = (batch_inds[:, None] + ahead) % self.buffer_size, envs[:, None]
        stops = (self.dones[window] + self.timeouts[window] > 0) | (self._age(window[0]) == 0)
        stops[:, -1] = True
        reach = stops.argmax(axis=1)
        rewards = self.rewards[window] if env is None else env.normalize_reward(self.rewards[window])
        returns = np.where(ahead <= reach[:, None], rewards * self.gamma**ahead, 0).sum(axis=1)
        batch = self._transitions((batch_inds, envs), ((batch_inds + reach) % self.buffer_size, envs))
        return self._normalised(batch, env)._replace(
            rewards=returns[:, None].astype(np.float32),
            discounts=(self.gamma ** (reach[:, None] + 1)).astype(np.float32),
        )
