"""Hindsight experience replay (Andrychowicz et al., 2017)."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common.arrays import Array
from engines.mlx_baselines.common.buffers import DictReplayBuffer
from engines.mlx_baselines.common.preprocessing import Space
from engines.mlx_baselines.common.refusals import Invalid, unsupported
from engines.mlx_baselines.common.samples import Transitions
from engines.mlx_baselines.common.vec_env import VecEnv, VecNormalize
from engines.mlx_baselines.her.goal_selection_strategy import GoalSelectionStrategy

GOALS = ("achieved_goal", "desired_goal")


class HerReplayBuffer(DictReplayBuffer):
    """Gives `n_sampled_goal` samples a goal that their episode reached, for each one that keeps its own.

    The environment's `compute_reward(achieved_goal, desired_goal, infos)` rewards those, a batch at a time.
    """

    def __init__(
        self,
        buffer_size: int,
        observation_space: Space,
        action_space: Space,
        env: VecEnv | None = None,
        device: Any = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        n_sampled_goal: int = 4,
        goal_selection_strategy: GoalSelectionStrategy | str = "future",
        copy_info_dict: bool = False,
    ) -> None:
        if not (isinstance(observation_space, spaces.Dict) and {*GOALS} <= {*observation_space}):
            raise Invalid(f"the observations are {observation_space}; give a Dict with {' and '.join(GOALS)}")
        if optimize_memory_usage:
            unsupported("optimize_memory_usage with HER", "leave it out")
        name = str(getattr(goal_selection_strategy, "name", goal_selection_strategy))
        if name.upper() not in GoalSelectionStrategy.__members__:
            raise Invalid(f"goal_selection_strategy is {name!r}; use future, final or episode")
        super().__init__(
            buffer_size, observation_space, action_space, device, n_envs, False, handle_timeout_termination
        )
        self.env, self.goal_selection_strategy = env, GoalSelectionStrategy[name.upper()]
        self.n_sampled_goal, self.her_ratio = n_sampled_goal, n_sampled_goal / (n_sampled_goal + 1)
        self.infos = np.full(self.rewards.shape, {}) if copy_info_dict else None
        # The steps of each transition's episode that came before it, and that remain, counting itself.
        # None remain until the episode has ended.
        self._before, self._remaining = self._zeros(dtype=np.int32), self._zeros(dtype=np.int32)
        self._lengths = np.zeros(n_envs, int)

    def set_env(self, env: VecEnv) -> None:
        self.env = env

    def reset(self) -> None:
        super().reset()
        self._remaining[:] = self._lengths[:] = 0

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
        super().add(obs, next_obs, action, reward, done, infos)
        if self.infos is not None:
            self.infos[step] = infos
        self._remaining[step] = 0
        self._lengths += 1
        self._close_episodes(step)

    def _close_episodes(self, step: int) -> None:
        for index in np.flatnonzero(self.dones[step] * self._lengths):
            back = np.arange(min(self._lengths[index], self.buffer_size))
            self._before[step - back, index], self._remaining[step - back, index] = back[::-1], back + 1
            self._lengths[index] = 0

    def end_episodes(self) -> None:
        self._time_out_latest()
        self._close_episodes((self.pos - 1) % self.buffer_size)

    truncate_last_trajectory = end_episodes

    def refill(self, contents: dict[str, Any]) -> None:
        if self.infos is not None:
            unsupported("loading a replay buffer with copy_info_dict", "infos are not saved, so start empty")
        self.reset()
        super().refill(contents)
        for step in range(self.size()):
            self._lengths += 1
            self._close_episodes(step)

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> Transitions:
        if self.env is None:
            raise Invalid("HER needs the environment for its rewards; pass one to load or set_env")
        steps, envs = where = self._of_ended_episodes(int(batch_size))
        batch, count = self._transitions(where, where), int(self.her_ratio * batch_size)
        if count:
            steps, envs = steps[:count], envs[:count]
            goals = self.next_observations["achieved_goal"][self._goal_steps(steps, envs), envs]
            batch.observations["desired_goal"][:count] = batch.next_observations["desired_goal"][:count] = (
                goals
            )
            infos: Any = [{} for _ in steps] if self.infos is None else copy.deepcopy(self.infos[steps, envs])
            reached = batch.next_observations["achieved_goal"][:count]
            (rewards,) = self.env.env_method("compute_reward", reached, goals, infos, indices=[0])
            batch.rewards[:count, 0] = np.reshape(rewards, count)
        return self._normalised(batch, env)

    def _of_ended_episodes(self, count: int) -> tuple[Array, Array]:
        remaining = self._remaining[: self.size()].ravel()
        chosen = np.random.randint(0, len(remaining), count) if len(remaining) else None
        # Listing the usable transitions takes long in a large buffer, where a draw seldom misses.
        if chosen is None or not remaining[chosen].all():
            if not remaining.any():
                raise RuntimeError(
                    "no episode has ended yet; raise learning_starts above an episode's length"
                )
            chosen = np.random.choice(np.flatnonzero(remaining), count)
        return np.divmod(chosen, self.n_envs)

    def _goal_steps(self, steps: Array, envs: Array) -> Array:
        remaining = self._remaining[steps, envs]
        match self.goal_selection_strategy:
            case GoalSelectionStrategy.FINAL:
                earliest = remaining - 1
            case GoalSelectionStrategy.FUTURE:
                earliest = 0
            case GoalSelectionStrategy.EPISODE:
                # The oldest episode's start may have been overwritten.
                earliest = -np.minimum(self._before[steps, envs], self.size() - 1 - self._age(steps))
        return (steps + np.random.randint(earliest, remaining)) % self.buffer_size
