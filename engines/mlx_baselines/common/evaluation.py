"""Plays a policy for whole episodes."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from engines.mlx_baselines.common.env_util import as_vec_env
from engines.mlx_baselines.common.monitor import Monitor
from engines.mlx_baselines.common.vec_env import VecEnv, VecMonitor, unwrap_vec_wrapper
from engines.mlx_baselines.common.vec_env.group import Env


def evaluate_policy(
    model: Any,
    env: Env | VecEnv,
    n_eval_episodes: int = 10,
    deterministic: bool = True,
    render: bool = False,
    callback: Callable[[dict[str, Any], dict[str, Any]], object] | None = None,
    reward_threshold: float | None = None,
    return_episode_rewards: bool = False,
    warn: bool = True,
) -> tuple[Any, Any]:
    """The mean return and its standard deviation, or else each episode's return and length.

    Each environment plays a fixed share of the episodes, so that short ones are not favoured.
    """
    env = as_vec_env(env, monitored=False)
    monitored = unwrap_vec_wrapper(env, VecMonitor) is not None or env.env_is_wrapped(Monitor)[0]
    if warn and not monitored:
        warnings.warn(
            "the environment has no Monitor, so its wrappers may have changed the returns", stacklevel=2
        )
    episode_rewards, episode_lengths = [], []
    left = (n_eval_episodes + np.arange(env.num_envs)) // env.num_envs
    current_rewards, current_lengths = np.zeros(env.num_envs), np.zeros(env.num_envs, int)
    observations, states, dones = env.reset(), None, np.ones(env.num_envs, bool)
    while left.any():
        actions, states = model.predict(
            observations, state=states, episode_start=dones, deterministic=deterministic
        )
        new_observations, rewards, dones, infos = env.step(actions)
        current_rewards += rewards
        current_lengths += 1
        for i in np.flatnonzero(left):
            reward, done, info = rewards[i], dones[i], infos[i]
            if callback:
                callback(locals(), globals())
            # With a Monitor, only its episode info counts: a wrapper may set done on a lost life.
            episode = info.get("episode") if monitored else {"r": current_rewards[i], "l": current_lengths[i]}
            if done and episode:
                episode_rewards.append(float(episode["r"]))
                episode_lengths.append(int(episode["l"]))
                left[i] -= 1
        current_rewards[dones] = current_lengths[dones] = 0
        observations = new_observations
        if render:
            env.render()
    mean = np.mean(episode_rewards)
    if reward_threshold is not None and not mean > reward_threshold:
        raise AssertionError(f"the mean return {mean:.2f} is not above {reward_threshold:.2f}")
    return (episode_rewards, episode_lengths) if return_episode_rewards else (mean, np.std(episode_rewards))
