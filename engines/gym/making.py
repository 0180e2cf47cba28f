"""Makes the environment that a config describes, inside its wrappers."""

from __future__ import annotations

import ast
import difflib
import importlib
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium

from engines.common.factories import user_factory
from engines.common.interfaces import Config
from engines.gym.constants import env_arguments
from engines.runtime import JobError

Env = gymnasium.Env[Any, Any]


def find_factory(config: Config) -> Callable[..., Any]:
    name = config["env_name"]
    if name.startswith("lab/"):
        importlib.import_module("engines.envs.hockey")
    module, _, attribute = name.rpartition(":")
    try:
        factory = user_factory(name, config.get("module_folder"))
    except AttributeError as error:
        if error.name != attribute:
            raise
        close = difflib.get_close_matches(attribute, dir(error.obj), 1)
        remedy = f"did you mean {close[0]}?" if close else "name a class or function of it"
        raise JobError(f"{module} defines no {attribute}; {remedy}") from None
    # Gymnasium imports the module of `module:ID` itself, but not a file.
    return factory or partial(gymnasium.make, attribute if module.endswith(".py") else name)


def make_env(config: Config, render: bool = False) -> Env:
    factory, arguments = find_factory(config), env_arguments(config)
    env: Env = factory(**arguments)
    if render and "rgb_array" in env.metadata.get("render_modes", ()) and env.render_mode != "rgb_array":
        if accepts(factory, "render_mode"):
            env = factory(**arguments | {"render_mode": "rgb_array"})
        else:
            env.unwrapped.render_mode = "rgb_array"
    for wrapper in config.get("wrappers", ()):
        env = _wrap(env, wrapper, config.get("module_folder"))
    if hasattr(env, "single_observation_space"):
        raise JobError(
            f"it makes a {type(env).__name__}, which is many environments; make one, and the lab copies it. "
            "A factory that returns a PufferEnv must take `buf` and pass it on"
        )
    if not all(
        isinstance(getattr(env, name, None), gymnasium.Space)
        for name in ("observation_space", "action_space")
    ):
        raise JobError(
            f"it makes a {type(env).__name__}, which has no Gymnasium observation_space and action_space; "
            "subclass gymnasium.Env, or convert it with shimmy"
        )
    return env


def accepts(factory: Callable[..., Any], name: str) -> bool:
    parameters = inspect.signature(factory).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _wrap(env: Any, written: str, folder: str | None) -> Any:
    """`written` is `module:Name` or `module.Name`, perhaps with literal arguments in brackets."""
    name, bracket, rest = written.partition("(")
    name = name.strip()
    try:
        call: Any = ast.parse(f"wrapper({rest if bracket else ')'}", mode="eval").body
        positional = [ast.literal_eval(argument) for argument in call.args]
        named = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        wrapper = user_factory(name if ":" in name else ":".join(name.rsplit(".", 1)), folder)
        if wrapper is None:
            raise ValueError("it names no module")
        return wrapper(env, *positional, **named)
    except (AttributeError, ImportError, SyntaxError, TypeError, ValueError) as error:
        raise JobError(
            f"the wrapper {written} fails: {error}; write it as module:Name, or as "
            "gymnasium.wrappers:TimeLimit(max_episode_steps=200)"
        ) from None
