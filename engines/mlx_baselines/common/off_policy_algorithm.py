"""The off-policy loop: collect a few steps into the replay buffer, then train on samples from it."""

from __future__ import annotations

import copy
import warnings
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common import archive
from engines.mlx_baselines.common.arrays import Array
from engines.mlx_baselines.common.base_buffer import put
from engines.mlx_baselines.common.base_class import BaseAlgorithm, P
from engines.mlx_baselines.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from engines.mlx_baselines.common.hooks import BaseCallback, MaybeCallback
from engines.mlx_baselines.common.noise import ActionNoise, VectorizedActionNoise
from engines.mlx_baselines.common.refusals import unsupported
from engines.mlx_baselines.common.samples import Transitions
from engines.mlx_baselines.common.sb3_files import pickles
from engines.mlx_baselines.common.updates import Measures, means
from engines.mlx_baselines.common.vec_env import VecEnv
from engines.mlx_baselines.her import HerReplayBuffer


class OffPolicyAlgorithm(BaseAlgorithm[P]):
    episode = ("_last_obs", "_last_original_obs")

    buffer_size: int
    learning_starts: int
    batch_size: int
    tau: float
    train_freq: int | tuple[int, str]
    gradient_steps: int
    replay_buffer_class: type[ReplayBuffer] | None
    replay_buffer_kwargs: dict[str, Any] | None
    optimize_memory_usage: bool
    n_steps: int
    use_sde_at_warmup = False
    action_noise: ActionNoise | None = None

    def _build(self) -> None:
        self._rollout_length()
        self.replay_buffer = self._make_replay_buffer()

    def _make_replay_buffer(self) -> ReplayBuffer:
        plain = DictReplayBuffer if isinstance(self.observation_space, spaces.Dict) else ReplayBuffer
        kind = self.replay_buffer_class or (NStepReplayBuffer if self.n_steps > 1 else plain)
        if not issubclass(kind, ReplayBuffer):
            unsupported(f"replay_buffer_class {kind.__name__}", "subclass this package's ReplayBuffer")
        options: dict[str, Any] = {"optimize_memory_usage": True} if self.optimize_memory_usage else {}
        if issubclass(kind, HerReplayBuffer):
            options["env"] = self.env
        if issubclass(kind, NStepReplayBuffer):
            options |= {"gamma": self.gamma} | ({"n_steps": self.n_steps} if self.n_steps > 1 else {})
        elif self.n_steps > 1:
            warnings.warn(
                f"n_steps={self.n_steps} is ignored by {kind.__name__}; subclass NStepReplayBuffer",
                stacklevel=1,
            )
        options |= self.replay_buffer_kwargs or {}
        size = int(self.buffer_size)
        return kind(size, self.observation_space, self.action_space, n_envs=self.n_envs, **options)

    def _adopt(self, env: VecEnv) -> None:
        super()._adopt(env)
        if isinstance(buffer := getattr(self, "replay_buffer", None), HerReplayBuffer):
            buffer.set_env(env)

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
    def _learn_from(self, batch: Transitions, discounts: Array, gradient_step: int) -> Measures: ...

    def train(self, gradient_steps: int, batch_size: int | None = None) -> None:
        self._schedule_learning_rate()
        normaliser, updates = self.get_vec_normalize_env(), []
        for gradient_step in range(int(gradient_steps)):
            self._n_updates += 1
            batch = self.replay_buffer.sample(batch_size or self.batch_size, normaliser)
            discounts = getattr(batch, "discounts", None)  # a script's own buffer may give a plain tuple
            updates.append(
                self._learn_from(batch, self.gamma if discounts is None else discounts, gradient_step)
            )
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
        self.replay_buffer.end_episodes()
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
            if self.use_sde:
                self._renew_noise(num_collected_steps)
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
        if self.num_timesteps < self.learning_starts and not (self.use_sde and self.use_sde_at_warmup):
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
        obs = self._last_original_obs if normaliser else self._last_obs
        self.replay_buffer.add(obs, next_obs, actions, rewards, dones, infos)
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

    def load_replay_buffer(self, path: archive.File, truncate_last_traj: bool = True) -> None:
        """Fills the model's buffer. `truncate_last_traj` says that its episodes will not go on."""
        contents = pickles.read_replay(path) or archive.read(path, "ReplayBuffer", ".pkl")
        if self.replay_buffer is None:
            self.replay_buffer = self._make_replay_buffer()
        self.replay_buffer.refill(contents)
        if truncate_last_traj:
            self.replay_buffer.end_episodes()
