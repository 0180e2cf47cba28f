"""The base of DummyVecEnv and SubprocVecEnv."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from numpy.typing import NDArray

from engines.mlx_baselines.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvIndices,
    VecEnvObs,
    VecEnvStepReturn,
    stack,
)

Env: TypeAlias = gymnasium.Env[Any, Any]


class EnvGroup(VecEnv):
    """Subclasses implement how a function is called on each environment."""

    def __init__(self, num_envs: int) -> None:
        if num_envs < 1:
            raise ValueError("there are no environments; give a function that makes each")
        self.num_envs = num_envs
        observation_space, action_space, self.render_mode, self.metadata = self._ask(0, _describe)[0]
        super().__init__(num_envs, observation_space, action_space)

    @abstractmethod
    def _send(self, function: Callable[..., Any], arguments: dict[int, tuple[Any, ...]]) -> None:
        """Has `function(env, *arguments[index])` called for each index."""

    @abstractmethod
    def _receive(self) -> list[Any]: ...

    def _ask(self, indices: VecEnvIndices, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        self._send(function, dict.fromkeys(self._get_indices(indices), arguments))
        return self._receive()

    def reset(self) -> VecEnvObs:
        self._send(_reset, dict(enumerate(zip(self._seeds, self._options, strict=True))))
        self._seeds, self._options = [None] * self.num_envs, [None] * self.num_envs
        observations, infos = zip(*self._receive(), strict=True)
        self.reset_infos = list(infos)
        return stack(observations, self.observation_space)

    def step_async(self, actions: NDArray[Any]) -> None:
        self._send(_step, {index: (actions[index],) for index in range(self.num_envs)})

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos, reset_infos = zip(*self._receive(), strict=True)
        for index, done in enumerate(dones):
            if done:
                self.reset_infos[index] = reset_infos[index]
        batch = stack(observations, self.observation_space)
        return batch, np.array(rewards, np.float32).reshape(-1), np.array(dones), list(infos)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._ask(indices, _get, attr_name)

    def has_attr(self, attr_name: str) -> bool:
        # The value stays where it is, since another process may not be able to send it.
        return all(self._ask(None, _has, attr_name))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._ask(indices, setattr, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        return self._ask(indices, _call, method_name, args, kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return self._ask(indices, is_wrapped, wrapper_class)


def unwrap_wrapper(env: Env, wrapper_class: type) -> Env | None:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, wrapper_class):
            return env
        env = env.env
    return None


def is_wrapped(env: Env, wrapper_class: type) -> bool:
    return unwrap_wrapper(env, wrapper_class) is not None


def _describe(env: Env) -> tuple[Any, ...]:
    if not isinstance(env, gymnasium.Env):
        raise TypeError(
            f"{type(env).__name__} is not a gymnasium.Env; subclass that, or convert it with shimmy"
        )
    return env.observation_space, env.action_space, env.render_mode, env.metadata


def _reset(env: Env, seed: int | None, options: dict[str, Any] | None) -> Any:
    return env.reset(seed=seed, options=options) if options else env.reset(seed=seed)


def _step(env: Env, action: Any) -> tuple[Any, ...]:
    observation, reward, terminated, truncated, info = env.step(action)
    info = {**info, "TimeLimit.truncated": bool(truncated and not terminated)}
    if not (terminated or truncated):
        return observation, reward, False, info, None
    # An environment may write every observation into the same array.
    info["terminal_observation"] = copy.deepcopy(observation)
    observation, reset_info = env.reset()
    return observation, reward, True, info, reset_info


def _get(env: Env, name: str) -> Any:
    return env.get_wrapper_attr(name)


def _has(env: Env, name: str) -> bool:
    return env.has_wrapper_attr(name)


def _call(env: Env, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return env.get_wrapper_attr(name)(*args, **kwargs)
