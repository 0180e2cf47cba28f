"""Builds environments from a config: built-in ones, Gymnasium ids, user factories, and PufferLib's."""

from __future__ import annotations

import importlib
import inspect
import multiprocessing
import os
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from engines.common.factories import gymnasium_factory, user_factory
from engines.puffer import compat
from engines.puffer.constants import backend_for, envs_per_batch, is_foreign
from engines.puffer.envs import native_env
from engines.runtime import JobError, seed_everything

if TYPE_CHECKING:
    from engines.puffer.envs.base import Evaluator


def find_factory(env_name: str) -> tuple[Callable[..., Any], bool]:
    """What makes the environment, and whether it makes a native PufferEnv or a Gymnasium one."""
    compat.load()
    if native := native_env(env_name):
        return native, True
    if is_foreign(env_name):
        package = compat.default_arguments(env_name)["package"]
        module = "pufferlib.ocean" if package == "ocean" else f"pufferlib.environments.{package}"
        return importlib.import_module(module).env_creator(env_name), True
    if factory := user_factory(env_name):
        return factory, "buf" in inspect.signature(factory).parameters
    return gymnasium_factory(env_name), False


def custom_evaluator(env_name: str) -> Evaluator | None:
    """A native environment's own evaluator, if it replaces the engine's evaluation loop."""
    compat.load()
    native = native_env(env_name)
    return native.evaluator if native else None


def make_env(
    env_name: str, options: dict[str, Any], stream: int = 0, buf: Any = None, seed: int | None = 0
) -> Any:
    """One environment, as PufferLib's vectoriser calls for it. `options` is the config's `env` table."""
    factory, native = find_factory(env_name)
    options = {name: value for name, value in options.items() if value is not None}
    if native:
        accepted = inspect.signature(factory).parameters
        extras = {name: value for name, value in (("seed", seed), ("stream", stream)) if name in accepted}
        return factory(**{**extras, **options}, buf=buf)
    from engines.puffer.envs.gymnasium import GymnasiumBatch

    num_envs, reward_scale = options.pop("num_envs", 1), options.pop("reward_scale", 1.0)
    return GymnasiumBatch(partial(_gymnasium_env, factory, options), num_envs, reward_scale, buf, stream)


def _gymnasium_env(factory: Callable[..., Any], options: dict[str, Any]) -> Any:
    env = factory(**options)
    if hasattr(env, "num_agents") and hasattr(env, "single_observation_space"):
        raise JobError("a factory that returns a PufferEnv must take `buf` and pass it on to it")
    return env


def make_vecenv(config: dict[str, Any]) -> Any:
    compat.load()
    vec, count = config["vec"], config["vec"]["num_envs"]
    return importlib.import_module("pufferlib.vector").make(
        [partial(_make_copy, config, stream) for stream in range(count)],
        env_args=[[]] * count,
        env_kwargs=[{}] * count,
        backend=backend_for(vec["backend"], vec["num_workers"]),
        num_envs=count,
        num_workers=vec["num_workers"],
        batch_size=envs_per_batch(vec["batch_size"], vec["backend"], count, vec["num_workers"]),
        overwork=vec["overwork"],
    )


def _make_copy(config: dict[str, Any], stream: int, **given: Any) -> Any:
    if multiprocessing.parent_process() is not None:
        _exit_with_parent()
        seed_everything(int(np.random.SeedSequence([config["train"]["seed"], stream]).generate_state(1)[0]))
    return make_env(config["env_name"], config["env"], stream, **given)


@cache
def _exit_with_parent() -> None:
    """PufferLib's workers poll for ever once their trainer is gone."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
