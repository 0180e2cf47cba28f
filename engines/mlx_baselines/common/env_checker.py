"""Checks that an environment follows the Gymnasium API, and warns of what would hinder learning."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterator
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils.passive_env_checker import env_render_passive_checker

from engines.mlx_baselines.common.layers import MIN_SIDE
from engines.mlx_baselines.common.preprocessing import SIMPLE_SPACES, Space, is_image_space
from engines.mlx_baselines.common.refusals import Invalid
from engines.mlx_baselines.common.vec_env.group import Env

STEPS = 10
INDICES_SHOWN = 20


def check_env(env: Env, warn: bool = True, skip_render_check: bool = True) -> None:
    """Plays a few random steps. Raises AssertionError at the first thing that is wrong."""
    if not isinstance(env, gymnasium.Env):
        raise Invalid(
            f"{type(env).__name__} is not a gymnasium.Env; subclass that, or convert it with shimmy"
        )
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), spaces.Space):
            raise Invalid(f"the environment has no {name}; set it to one of gymnasium.spaces")
    if not any(
        p.name == "seed" or p.kind is p.VAR_KEYWORD for p in inspect.signature(env.reset).parameters.values()
    ):
        raise TypeError("reset takes no seed; define it as reset(self, *, seed=None, options=None)")
    if warn:
        for doubt in (*_observation_doubts(env.observation_space), *_action_doubts(env.action_space)):
            warnings.warn(doubt, stacklevel=2)
    if isinstance(env.action_space, spaces.Box) and not env.action_space.is_bounded():
        raise Invalid(f"the actions {env.action_space} have no bounds; give the space finite ones")
    _check_reset(env, seed=0)
    for _ in range(STEPS):
        if _check_step(env, warn):
            _check_reset(env)
    if not skip_render_check:
        env_render_passive_checker(env)


def _observation_doubts(space: Space, name: str = "the observation") -> Iterator[str]:
    if isinstance(space, spaces.Dict):
        for key, part in space.items():
            if isinstance(part, spaces.Dict):
                yield f"Nested observation spaces are not supported; move the parts of {key} up a level"
            yield from _observation_doubts(part, f"{name}'s {key}")
    elif not isinstance(space, SIMPLE_SPACES):
        yield f"{name} is a {type(space).__name__}, which is not supported; use a Box, or a Dict of them"
        for part in getattr(space, "spaces", ()):
            yield from _observation_doubts(part, f"a part of {name}")
    elif isinstance(space, spaces.Box):
        yield from _box_doubts(space, name)
    else:
        yield from _portability_doubts(space, name)


def _box_doubts(space: spaces.Box, name: str) -> Iterator[str]:
    if len(space.shape) == 3:
        if not is_image_space(space):
            yield (
                f"{name} has an image's shape but is not uint8 from 0 to 255, so it will not be scaled; "
                "make it so, or pass normalize_images=False in policy_kwargs for a CNN"
            )
        if sorted(space.shape)[1] < MIN_SIDE:
            yield f"{name} is too small an image for the default CNN; resize it to {MIN_SIDE} or more a side"
    elif len(space.shape) != 1:
        yield f"{name} has shape {space.shape}, neither a vector nor an image; policies will flatten it"


def _portability_doubts(space: Space, name: str) -> Iterator[str]:
    if np.any(getattr(space, "start", 0)):
        yield f"{name} has a non-zero start, which Stable-Baselines3 cannot take; number its choices from 0"
    if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim > 1:
        yield f"{name} is a multi-dimensional MultiDiscrete, which Stable-Baselines3 cannot take; flatten it"


def _action_doubts(space: Space) -> Iterator[str]:
    if not isinstance(space, SIMPLE_SPACES):
        yield f"the action is a {type(space).__name__}, which is not supported; flatten it in a wrapper"
    elif np.any(getattr(space, "start", 0)):
        yield "the action has a non-zero start, which is not supported; number its choices from 0"
    elif not isinstance(space, spaces.Box):
        yield from _portability_doubts(space, "the action")
    else:
        if np.any(space.low != -1) or np.any(space.high != 1):
            yield "policies explore best in a symmetric and normalized Box, -1 to 1; use RescaleAction"
        if space.dtype != np.float32:
            yield f"the actions have dtype {space.dtype}, and policies compute in float32; use that"


def _check_reset(env: Env, **arguments: Any) -> None:
    observation, info = _returned(env.reset(**arguments), "reset", "observation", "info")
    _check_observation(observation, env.observation_space, "reset")
    _check_type(info, dict, "the info from reset", "a dictionary")


def _check_step(env: Env, warn: bool) -> bool:
    """Whether the episode ended."""
    names = "observation", "reward", "terminated", "truncated", "info"
    observation, reward, terminated, truncated, info = _returned(
        env.step(env.action_space.sample()), "step", *names
    )
    _check_observation(observation, env.observation_space, "step")
    _check_type(reward, Real, "the reward", "a float")
    _check_type(terminated, (bool, np.bool_), "terminated", "a bool")
    _check_type(truncated, (bool, np.bool_), "truncated", "a bool")
    _check_type(info, dict, "the info from step", "a dictionary")
    if warn and not np.isfinite(reward):
        warnings.warn(f"the reward is {reward}, which would ruin the weights; keep it finite", stacklevel=3)
    if isinstance(observation, dict) and hasattr(env.unwrapped, "compute_reward"):
        _check_goals(env.unwrapped, observation, info)
    return bool(terminated or truncated)


def _check_goals(env: Any, observation: dict[str, Any], info: dict[str, Any]) -> None:
    if not {"achieved_goal", "desired_goal"} <= set(observation):
        return
    goals = (np.array([observation[key]] * 2) for key in ("achieved_goal", "desired_goal"))
    if (shape := np.shape(env.compute_reward(*goals, np.array([info] * 2)))) != (2,):
        raise Invalid(
            f"compute_reward gave shape {shape} for two goals; HER needs a reward for each of a batch"
        )


def _returned(result: Any, method: str, *names: str) -> tuple[Any, ...]:
    if not isinstance(result, tuple) or len(result) != len(names):
        got = f"{len(result)} values" if isinstance(result, tuple) else f"one {type(result).__name__}"
        raise Invalid(f"{method} returned {got}; return the tuple ({', '.join(names)})")
    return result


def _check_type(value: Any, kinds: Any, name: str, wanted: str) -> None:
    if not isinstance(value, kinds):
        raise Invalid(f"{name} is a {type(value).__name__}; return {wanted}")


def _check_observation(observation: Any, space: Space, method: str) -> None:
    name = f"the observation from {method}"
    if isinstance(space, spaces.Dict):
        _check_type(observation, dict, name, "a dictionary")
        if set(observation) != set(space):
            raise Invalid(
                f"{name} has the keys {list(observation)}; return those of its space, {list(space)}"
            )
        for key, part in space.items():
            try:
                _check_observation(observation[key], part, method)
            except Invalid as error:
                raise Invalid(f"Error while checking key={key}: {error}") from None
        return
    if isinstance(space, (spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)):
        _check_type(observation, np.ndarray, name, "a NumPy array")
        if misfit := _misfit(observation, space):
            raise Invalid(f"{name} does not fit its space; change one of them. {misfit}")
    if observation not in space:
        raise Invalid(f"{name} is {observation!r}, which is not in {space}; change one of them")


def _misfit(array: Any, space: Space) -> str:
    if array.shape != space.shape:
        return f"Expected: {space.shape}, actual shape: {array.shape}"
    if not isinstance(space, spaces.Box):
        return ""
    if not np.can_cast(array.dtype, space.dtype):
        return f"Expected: {space.dtype}, actual dtype: {array.dtype}"
    outside = np.argwhere(~((space.low <= array) & (array <= space.high)))
    lines = [
        f"Expected: {space.low[at]} <= obs[{','.join(map(str, at))}] <= {space.high[at]}, "
        f"actual value: {array[at]}"
        for at in map(tuple, outside[:INDICES_SHOWN])
    ]
    return "\n".join([f"{len(outside)} invalid indices:", *lines]) if lines else ""
