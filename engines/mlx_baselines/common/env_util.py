"""Creates monitored, vectorised environments."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium

from engines.mlx_baselines.common.monitor import Monitor
from engines.mlx_baselines.common.refusals import Invalid, absent
from engines.mlx_baselines.common.vec_env import (
    DummyVecEnv,
    VecCheckNan,
    VecEnv,
    VecEnvWrapper,
    VecMonitor,
    VecVideoRecorder,
)
from engines.mlx_baselines.common.vec_env.group import Env, is_wrapped, unwrap_wrapper

__all__ = ["is_wrapped", "make_vec_env", "unwrap_wrapper"]

__getattr__ = absent(
    __name__, make_atari_env="use make_vec_env with wrapper_class=gymnasium.wrappers.AtariPreprocessing"
)


def make_vec_env(
    env_id: str | Callable[..., Env],
    n_envs: int = 1,
    seed: int | None = None,
    start_index: int = 0,
    monitor_dir: str | Path | None = None,
    wrapper_class: Callable[..., Env] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    vec_env_cls: Callable[..., VecEnv] | None = None,
    vec_env_kwargs: dict[str, Any] | None = None,
    monitor_kwargs: dict[str, Any] | None = None,
    wrapper_kwargs: dict[str, Any] | None = None,
) -> VecEnv:
    """Monitored copies of an environment, given its id or a function that makes it."""

    def make(rank: int) -> Env:
        options = env_kwargs or {}
        env = _from_id(env_id, options) if isinstance(env_id, str) else env_id(**options)
        if seed is not None:
            env.action_space.seed(seed + rank)
        env = Monitor(
            env, None if monitor_dir is None else Path(monitor_dir, str(rank)), **monitor_kwargs or {}
        )
        return wrapper_class(env, **wrapper_kwargs or {}) if wrapper_class else env

    makers = [partial(make, start_index + index) for index in range(n_envs)]
    vec_env = (vec_env_cls or DummyVecEnv)(makers, **vec_env_kwargs or {})
    vec_env.seed(seed)
    return vec_env


def _from_id(env_id: str, options: dict[str, Any]) -> Env:
    env = gymnasium.make(env_id, **options)
    if "render_mode" in options or "rgb_array" not in env.metadata.get("render_modes", ()):
        return env
    env.close()
    return gymnasium.make(env_id, **options, render_mode="rgb_array")


def as_vec_env(env: str | Env | VecEnv, monitored: bool = True) -> VecEnv:
    if isinstance(env, VecEnv):
        return env
    if isinstance(env, str):
        env = _from_id(env, {})
    if not isinstance(env, gymnasium.Env):
        raise TypeError(
            f"the environment is a {type(env).__module__}.{type(env).__name__}; give an id, a gymnasium.Env, "
            "or a VecEnv from engines.mlx_baselines.common.vec_env"
        )
    single = Monitor(env) if monitored and not is_wrapped(env, Monitor) else env
    return DummyVecEnv([lambda: single])


def identify(env: VecEnv) -> tuple[str | None, dict[str, Any] | None]:
    """An environment's id, and the arguments that make it again from that. None if they alone would not."""
    try:
        spec = env.get_attr("spec", 0)[0]
        options = {**spec.kwargs, "max_episode_steps": spec.max_episode_steps or -1}
    except Exception:  # not every environment has an id, nor every VecEnv a way to ask
        return None, None
    options.pop("render_mode", None)
    while isinstance(env, (VecMonitor, VecCheckNan, VecVideoRecorder)):
        env = env.venv
    wrapped = isinstance(env, VecEnvWrapper) or any(
        each.name != "Monitor" for each in spec.additional_wrappers
    )
    return spec.id, None if wrapped or not _is_json(options) else options


def _is_json(value: Any) -> bool:
    """Whether a save would give it back as it is."""
    try:
        return bool(json.loads(json.dumps(value)) == value)
    except (TypeError, ValueError):
        return False


def rebuild(env_id: str | None, options: dict[str, Any] | None, n_envs: int) -> VecEnv:
    """The environment that `identify` described."""
    if env_id is None:
        raise Invalid("the model has no environment; pass one to load or set_env")
    if options is None:
        why = "its own may have had wrappers or arguments that were not saved"
    elif env_id not in gymnasium.registry:
        # Given "module:Name", Gymnasium would import whichever module a file names.
        why = "its id is not registered"
    else:
        return make_vec_env(env_id, n_envs, env_kwargs=options)
    raise Invalid(f"the model has no environment, and {why}; pass {env_id} to load or set_env")
