"""Builds environments from a config: built-in ones, Gymnasium ids, user factories, and PufferLib's."""

from __future__ import annotations

import importlib
import inspect
import multiprocessing
import os
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from engines.checkpoints import Checkpoint
from engines.common.factories import user_factory
from engines.puffer import compat
from engines.puffer.constants import backend_for, envs_per_batch, is_foreign
from engines.puffer.envs import native_env
from engines.runtime import seed_everything


def native_factory(config: dict[str, Any]) -> Callable[..., Any] | None:
    """What makes the environment, if it is a PufferEnv rather than a Gymnasium one."""
    compat.make_importable()
    env_name = config["env_name"]
    if native := native_env(env_name):
        return native
    if is_foreign(env_name):
        package = compat.default_arguments(env_name)["package"]
        module = "pufferlib.ocean" if package == "ocean" else f"pufferlib.environments.{package}"
        return importlib.import_module(module).env_creator(env_name)  # type: ignore[no-any-return]
    factory = user_factory(env_name, config.get("module_folder"))
    return factory if factory and "buf" in inspect.signature(factory).parameters else None


def make_native(
    config: dict[str, Any], options: dict[str, Any], stream: int = 0, buf: Any = None, seed: int | None = 0
) -> Any:
    """One PufferEnv, as PufferLib's vectoriser calls for it. `options` is the config's `env` table."""
    factory: Any = native_factory(config)
    options = {name: value for name, value in options.items() if value is not None}
    accepted = inspect.signature(factory).parameters
    extras = {name: value for name, value in (("seed", seed), ("stream", stream)) if name in accepted}
    return factory(**{**extras, **options}, buf=buf)


def make_vecenv(config: dict[str, Any], resumed: Checkpoint | None = None) -> Any:
    if not native_factory(config):
        from engines.puffer.envs.gymnasium import GymnasiumEnvs

        return GymnasiumEnvs(config, resumed)
    vec, count = config["vec"], config["vec"]["num_envs"]
    vecenv = importlib.import_module("pufferlib.vector").make(
        [partial(_make_copy, config, stream) for stream in range(count)],
        env_args=[[]] * count,
        env_kwargs=[{}] * count,
        backend=backend_for(vec["backend"], vec["num_workers"]),
        num_envs=count,
        num_workers=vec["num_workers"],
        batch_size=envs_per_batch(vec["batch_size"], vec["backend"], count, vec["num_workers"]),
        overwork=vec["overwork"],
    )
    vecenv._avg_infos = lambda: None  # the Serial backend averages each step's logs, and drops the result
    return vecenv


def _make_copy(config: dict[str, Any], stream: int, **given: Any) -> Any:
    if multiprocessing.parent_process() is not None:
        _exit_with_parent()
        seed_everything(int(np.random.SeedSequence([config["train"]["seed"], stream]).generate_state(1)[0]))
    return make_native(config, config["env"], stream, **given)


@cache
def _exit_with_parent() -> None:
    """PufferLib's workers poll for ever once their trainer is gone."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
