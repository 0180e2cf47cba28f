"""The on-policy loop: gather a rollout, learn from it, and throw it away."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common.backend import mx
from engines.mlx_baselines.common.base_class import BaseAlgorithm
from engines.mlx_baselines.common.buffers import DictRolloutBuffer, RolloutBuffer
from engines.mlx_baselines.common.hooks import BaseCallback, MaybeCallback
from engines.mlx_baselines.common.layers import FlattenExtractor
from engines.mlx_baselines.common.policies import (
    ActorCriticCnnPolicy,
    ActorCriticPolicy,
    MultiInputActorCriticPolicy,
)
from engines.mlx_baselines.common.preprocessing import SIMPLE_SPACES, as_batch
from engines.mlx_baselines.common.schedules import Scheduled, as_schedule
from engines.mlx_baselines.common.utils import explained_variance
from engines.mlx_baselines.common.vec_env import VecEnv

POLICIES = {
    "MlpPolicy": ActorCriticPolicy,
    "CnnPolicy": ActorCriticCnnPolicy,
    "MultiInputPolicy": MultiInputActorCriticPolicy,
}


class OnPolicyAlgorithm(BaseAlgorithm[ActorCriticPolicy]):
    policy_aliases = POLICIES
    action_spaces = SIMPLE_SPACES
    episode = ("_last_obs", "_last_episode_starts")

    n_steps: int
    gae_lambda: float
    ent_coef: Scheduled
    vf_coef: float
    max_grad_norm: float
    rollout_buffer_class: type[RolloutBuffer] | None
    rollout_buffer_kwargs: dict[str, Any] | None

    def _build(self) -> None:
        if isinstance(self.ent_coef, str):
            self.ent_coef = as_schedule(self.ent_coef)
        default = DictRolloutBuffer if isinstance(self.observation_space, spaces.Dict) else RolloutBuffer
        self.rollout_buffer = (self.rollout_buffer_class or default)(
            self.n_steps,
            self.observation_space,
            self.action_space,
            gae_lambda=self.gae_lambda,
            gamma=self.gamma,
            n_envs=self.n_envs,
            **self.rollout_buffer_kwargs or {},
        )

    def _parts(self) -> dict[str, Any]:
        return {"policy": self.policy, "policy.optimizer": self.policy.optimizer}

    @abstractmethod
    def train(self) -> None:
        """Learns from the rollout buffer."""

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Trains for whole rollouts until `total_timesteps` more steps are taken. It logs by the rollout."""
        learning = self._learning(total_timesteps, callback, tb_log_name, reset_num_timesteps, progress_bar)
        with learning as (env, callback):
            total_timesteps, iteration = self._total_timesteps, 0
            callback.on_training_start(locals(), globals())
            while self.num_timesteps < self._total_timesteps:
                if not self.collect_rollouts(
                    env, callback, self.rollout_buffer, self.rollout_buffer.buffer_size
                ):
                    break
                iteration += 1
                self._note_progress()
                if log_interval and iteration % log_interval == 0:
                    self.logger.record("time/iterations", iteration, exclude="tensorboard")
                    self.dump_logs()
                self.train()
        return self

    def _reset(self, env: VecEnv) -> None:
        super()._reset(env)
        self._last_episode_starts = np.ones(env.num_envs, bool)

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        """Whether the buffer was filled. Callbacks see the local variables, so their names are public."""
        rollout_buffer.reset()
        use_sde = self.use_sde
        callback.on_rollout_start()
        # For a small network, one batched value pass over the rollout is far cheaper than one per step.
        at_once = (
            type(rollout_buffer) is RolloutBuffer and self.policy.features_extractor_class is FlattenExtractor
        )
        values = log_probs = np.zeros(env.num_envs, np.float32)
        for n_steps in range(n_rollout_steps):
            if use_sde:
                self._renew_noise(n_steps)
            obs_tensor = self._last_obs
            if at_once and not callback._reads_locals:
                actions = self.policy.choose(obs_tensor, deterministic=False)
            else:
                actions, values, log_probs = self.policy(obs_tensor)
            clipped_actions = self.policy.for_environment(actions)
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            self.num_timesteps += env.num_envs
            callback.update_locals(locals())
            going_on = callback.on_step()
            episode_starts = self._last_episode_starts
            self._last_obs, self._last_episode_starts = new_obs, dones
            if not going_on:
                return False
            self._note_episodes(infos, dones)
            rollout_buffer.add(
                obs_tensor, actions, self._bootstrapped(rewards, infos), episode_starts, values, log_probs
            )
        values = (
            self._predict_rollout_values(rollout_buffer)
            if at_once
            else self.policy.predict_values(self._last_obs)
        )
        rollout_buffer.compute_returns_and_advantage(values, self._last_episode_starts)
        callback.update_locals(locals())
        callback.on_rollout_end()
        return True

    def _predict_rollout_values(self, buffer: RolloutBuffer) -> Any:
        """Fills in the rollout's values and log-probabilities, and returns the last observations' values."""
        observations = np.concatenate([*buffer.observations, self._last_obs])
        actions = np.concatenate([*buffer.actions, buffer.actions[-1]])
        distribution, values = self.policy.heads(observations)
        values = values.reshape(-1, buffer.n_envs)
        buffer.values[:] = values[:-1]
        buffer.log_probs[:] = distribution.log_prob(actions).reshape(values.shape)[:-1]
        return values[-1]

    def _bootstrapped(self, rewards: Any, infos: list[dict[str, Any]]) -> Any:
        """Adds the discounted value of the terminal observation to the rewards of truncated episodes."""
        for index, info in enumerate(infos):
            if info.get("TimeLimit.truncated") and "terminal_observation" in info:
                last, _ = as_batch(info["terminal_observation"], self.observation_space)
                rewards = rewards.copy()
                rewards[index] += self.gamma * self.policy.predict_values(last).item()
        return rewards

    def _weights(self) -> dict[str, float]:
        ent_coef = as_schedule(self.ent_coef)(self._current_progress_remaining)
        if callable(self.ent_coef):
            self.logger.record("train/ent_coef", ent_coef)
        return {"ent_coef": ent_coef, "vf_coef": self.vf_coef, "max_grad_norm": self.max_grad_norm}

    def _record_rollout(self, measures: dict[str, float]) -> None:
        buffer = self.rollout_buffer
        measures["explained_variance"] = explained_variance(buffer.values, buffer.returns)
        if "log_std" in self.policy:
            measures["std"] = float(np.exp(np.asarray(self.policy.log_std)).mean())
        self._record(measures)


def entropy_loss_of(entropy: mx.array | None, log_prob: mx.array) -> mx.array:
    """Where the entropy has no closed form, the actions that were taken estimate it."""
    return log_prob.mean() if entropy is None else -entropy.mean()


def standardised(advantages: mx.array) -> mx.array:
    if advantages.size == 1:
        return advantages
    return (advantages - advantages.mean()) / (advantages.std(ddof=1) + 1e-8)
