"""Builds the library's environments and models from a config."""

from __future__ import annotations

from typing import Any

import numpy as np

from engines import mlx_baselines
from engines.gym.copies import Copies
from engines.mlx_baselines.common import noise
from engines.mlx_baselines.common.schedules import Schedule, as_schedule
from engines.mlx_baselines.common.vec_env import VecEnv, VecNormalize
from engines.mlx_baselines.engine.vec_env import LabVecEnv

# In place of the library's epsilon and prior, which would swamp observations or rewards that are tiny.
NEGLIGIBLE = 1e-24
SCHEDULES = {"learning_rate": "lr_schedule", "clip_range": "clip_schedule", "ent_coef": "ent_schedule"}
NOISES = {"normal": noise.NormalActionNoise, "ornstein-uhlenbeck": noise.OrnsteinUhlenbeckActionNoise}


def algorithm(config: dict[str, Any]) -> Any:
    return getattr(mlx_baselines, config["algo"].upper())


def make_model(config: dict[str, Any], resumed: bool) -> Any:
    vec, train = config["vec"], dict(config["train"])
    copies = Copies(config, vec["num_envs"], train["seed"])
    env: VecEnv = LabVecEnv(copies, resumed)
    if vec["normalize_obs"] or vec["normalize_reward"]:
        env = _normalised(env, config)
    for name in ("total_timesteps", "threads", "hold_steps"):
        train.pop(name, None)
    # Each copy takes the next seed, so runs with neighbouring seeds would share episodes.
    train["seed"] = int(np.random.SeedSequence(train["seed"]).generate_state(1)[0] // 2)
    for name, shape in SCHEDULES.items():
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
    model = algorithm(config)(config["policy"]["name"], env, policy_kwargs=_policy_kwargs(config), **given)
    model.env_id = copies.env_id
    altered = config["env"] or config.get("wrappers") or vec["normalize_reward"]
    model._env_options = {} if config["env_name"] == copies.env_id and not altered else None
    return model


def _normalised(env: VecEnv, config: dict[str, Any]) -> VecNormalize:
    vec, gamma = config["vec"], config["train"]["gamma"]
    env = VecNormalize(
        env, True, vec["normalize_obs"], vec["normalize_reward"], gamma=gamma, epsilon=NEGLIGIBLE
    )
    parts = env.obs_rms.values() if isinstance(env.obs_rms, dict) else [env.obs_rms]
    for moments in filter(None, (*parts, env.ret_rms)):
        moments.count = NEGLIGIBLE
    return env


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
        "log_std_init": policy.get("log_std_init"),
    }
    return {name: value for name, value in chosen.items() if value is not None}
