"""Builds the library's environments and models from a config."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from engines import mlx_baselines
from engines.common.factories import gymnasium_factory
from engines.mlx_baselines.common import noise
from engines.mlx_baselines.common.env_util import make_vec_env
from engines.mlx_baselines.common.schedules import Schedule, as_schedule
from engines.mlx_baselines.common.vec_env import VecEnv, VecNormalize

NOISES = {"normal": noise.NormalActionNoise, "ornstein-uhlenbeck": noise.OrnsteinUhlenbeckActionNoise}


def algorithm(config: dict[str, Any]) -> Any:
    return getattr(mlx_baselines, config["algo"].upper())


def make_env(config: dict[str, Any], num_envs: int) -> VecEnv:
    return make_vec_env(partial(gymnasium_factory(config["env_name"]), **config["env"]), num_envs, seed=0)


def make_model(config: dict[str, Any]) -> Any:
    vec, train = config["vec"], dict(config["train"])
    env = make_env(config, vec["num_envs"])
    if vec["normalize_obs"] or vec["normalize_reward"]:
        env = VecNormalize(
            env, norm_obs=vec["normalize_obs"], norm_reward=vec["normalize_reward"], gamma=train["gamma"]
        )
    del train["total_timesteps"], train["threads"]
    # Each copy takes the next seed, so runs with neighbouring seeds would share episodes.
    train["seed"] = int(np.random.SeedSequence(train["seed"]).generate_state(1)[0] // 2)
    for name, shape in (("learning_rate", "lr_schedule"), ("clip_range", "clip_schedule")):
        if shape in train:
            train[name] = _scaled(train[name], train.pop(shape))
    if "noise_type" in train:
        kind, std, zeros = (
            NOISES[train.pop("noise_type")],
            train.pop("noise_std"),
            np.zeros(env.action_space.shape or ()),
        )
        train["action_noise"] = kind(zeros, zeros + std) if std else None
    if train.pop("learn_ent_coef", False):
        train["ent_coef"] = f"auto_{train['ent_coef']}"
    given = {name: value for name, value in train.items() if value is not None}
    return algorithm(config)(config["policy"]["name"], env, policy_kwargs=_policy_kwargs(config), **given)


def _scaled(value: float, shape: str) -> float | Schedule:
    factor = as_schedule(shape)
    return value if shape == "constant" else lambda progress_remaining: value * factor(progress_remaining)


def _policy_kwargs(config: dict[str, Any]) -> dict[str, Any]:
    policy = config["policy"]
    # A2C gives rms_prop_eps only to the RMSprop that it chooses itself.
    builtin_rmsprop = config["algo"] == "a2c" and policy["optimizer"] == "rmsprop"
    chosen = {
        "net_arch": policy["hidden_size"] and [policy["hidden_size"]] * policy["num_layers"],
        "activation_fn": policy["activation"],
        "optimizer_class": None if builtin_rmsprop else policy["optimizer"],
    }
    return {name: value for name, value in chosen.items() if value}
