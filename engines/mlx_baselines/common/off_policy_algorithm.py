"""The off-policy loop: collect a few steps into the replay buffer, then train on samples from it."""

from __future__ import annotations

import copy
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common import archive
from engines.mlx_baselines.common.arrays import Array
from engines.mlx_baselines.common.base_class import BaseAlgorithm, P
from engines.mlx_baselines.common.buffers import ReplayBuffer, ReplayBufferSamples, put
from engines.mlx_baselines.common.hooks import BaseCallback, MaybeCallback
from engines.mlx_baselines.common.noise import ActionNoise, VectorizedActionNoise
from engines.mlx_baselines.common.refusals import unsupported
from engines.mlx_baselines.common.updates import Measures, means
from engines.mlx_baselines.common.vec_env import VecEnv


class OffPolicyAlgorithm(BaseAlgorithm[P]):
    buffer_size: int
    learning_starts: int
    batch_size: int
    tau: float
    train_freq: int | tuple[int, str]
    gradient_steps: int
    replay_buffer_class: type[ReplayBuffer] | None
    replay_buffer_kwargs: dict[str, Any] | None
    n_steps: int
    action_noise: ActionNoise | None = None

    def _build(self) -> None:
        if self.n_steps != 1:
            unsupported(f"n_steps={self.n_steps} for {type(self).__name__}", "leave it out")
        self._rollout_length()
        kind = self.replay_buffer_class or ReplayBuffer
        if not issubclass(kind, ReplayBuffer):
            unsupported(f"replay_buffer_class {kind.__name__}", "subclass this package's ReplayBuffer")
        self.replay_buffer = kind(
            int(self.buffer_size),
            self.observation_space,
            self.action_space,
            n_envs=self.n_envs,
            **self.replay_buffer_kwargs or {},
        )

    def _rollout_length(self) -> tuple[int, str]:
        count, unit = (
            self.train_freq if isinstance(self.train_freq, (tuple, list)) else (self.train_freq, "step")
        )
        if not isinstance(count, (int, np.integer)) or count < 1 or unit not in ("step", "episode"):
            raise ValueError(f"train_freq is {self.train_freq!r}; use a count from 1, or (count, 'episode')")
        if unit == "episode" and self.n_envs > 1:
            raise ValueError(f"train_freq counts episodes, which needs one environment, not {self.n_envs}")
        return count, unit

    @abstractmethod
    def _learn_from(self, batch: ReplayBufferSamples, gradient_step: int) -> Measures: ...

    def train(self, gradient_steps: int, batch_size: int | None = None) -> None:
        self._schedule_learning_rate()
        normaliser, updates = self.get_vec_normalize_env(), []
        for gradient_step in range(int(gradient_steps)):
            self._n_updates += 1
            batch = self.replay_buffer.sample(batch_size or self.batch_size, normaliser)
            updates.append(self._learn_from(batch, gradient_step))
        self._record(means(updates))

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 4,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Trains until `total_timesteps` more steps are taken. It logs by the episode."""
        learning = self._learning(total_timesteps, callback, tb_log_name, reset_num_timesteps, progress_bar)
        with learning as (env, callback):
            total_timesteps = self._total_timesteps
            if (
                self.action_noise
                and env.num_envs > 1
                and not isinstance(self.action_noise, VectorizedActionNoise)
            ):
                self.action_noise = VectorizedActionNoise(self.action_noise, env.num_envs)
            callback.on_training_start(locals(), globals())
            while (before := self.num_timesteps) < self._total_timesteps:
                if not self.collect_rollouts(env, callback, self.replay_buffer, log_interval):
                    break
                gradient_steps = (
                    self.gradient_steps if self.gradient_steps >= 0 else self.num_timesteps - before
                )
                if gradient_steps and self.num_timesteps > self.learning_starts:
                    self.train(gradient_steps, self.batch_size)
        return self

    def _reset(self, env: VecEnv) -> None:
        super()._reset(env)
        normaliser = self.get_vec_normalize_env()
        self._last_original_obs = normaliser.get_original_obs() if normaliser else self._last_obs
        if self.action_noise:
            self.action_noise.reset()

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        replay_buffer: ReplayBuffer,
        log_interval: int | None = None,
    ) -> bool:
        """Whether to go on. Callbacks see the local variables, so their names are public."""
        (length, unit), num_collected_steps, num_collected_episodes = self._rollout_length(), 0, 0
        callback.on_rollout_start()
        while (num_collected_steps if unit == "step" else num_collected_episodes) < length:
            actions, buffer_actions = self._sample_action()
            new_obs, rewards, dones, infos = env.step(actions)
            self.num_timesteps += env.num_envs
            num_collected_steps += 1
            callback.update_locals(locals())
            going_on = callback.on_step()
            self._note_episodes(infos, dones)
            self._store_transition(buffer_actions, new_obs, rewards, dones, infos)
            self._note_progress()
            self._on_step()
            for index in np.flatnonzero(dones):
                num_collected_episodes += 1
                self._end_episode(int(index), log_interval)
            if not going_on:
                return False
        callback.on_rollout_end()
        return True

    def _on_step(self) -> None:
        """Called after each environment step, e.g. to update DQN's target network."""

    def _sample_action(self) -> tuple[Array, Array]:
        """Actions for the environment, and the same for the buffer, where bounds are -1 and 1."""
        if self.num_timesteps < self.learning_starts:
            actions = np.array([self.action_space.sample() for _ in range(self.n_envs)])
        else:
            actions, _ = self.predict(self._last_obs)
        if not isinstance(self.action_space, spaces.Box):
            return actions, actions
        scaled = self.policy.scale_action(actions)
        if self.action_noise:
            scaled = (scaled + self.action_noise()).clip(-1, 1)
        return self.policy.unscale_action(scaled), scaled

    def _store_transition(
        self, actions: Array, new_obs: Array, rewards: Array, dones: Array, infos: list[dict[str, Any]]
    ) -> None:
        normaliser, original = self.get_vec_normalize_env(), new_obs
        if normaliser:
            original, rewards = normaliser.get_original_obs(), normaliser.get_original_reward()
        next_obs = copy.deepcopy(original) if dones.any() else original
        for index, info in enumerate(infos):
            if dones[index] and (last := info.get("terminal_observation")) is not None:
                put(next_obs, index, normaliser.unnormalize_obs(last) if normaliser else last)
        self.replay_buffer.add(self._last_original_obs, next_obs, actions, rewards, dones, infos)
        self._last_obs, self._last_original_obs = new_obs, original

    def _end_episode(self, index: int, log_interval: int | None) -> None:
        self._episode_num += 1
        if isinstance(self.action_noise, VectorizedActionNoise):
            self.action_noise.reset([index])
        elif self.action_noise:
            self.action_noise.reset()
        if log_interval and self._episode_num % log_interval == 0:
            self.dump_logs()

    def dump_logs(self) -> None:
        self.logger.record("time/episodes", self._episode_num, exclude="tensorboard")
        super().dump_logs()

    def save_replay_buffer(self, path: archive.File) -> None:
        """The default suffix is Stable-Baselines3's, though the file holds no pickle."""
        archive.write(path, "ReplayBuffer", self.replay_buffer.contents(), ".pkl")

    def load_replay_buffer(self, path: archive.File) -> None:
        self.replay_buffer.refill(archive.read(path, "ReplayBuffer", ".pkl"))
