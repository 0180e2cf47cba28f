"""The interface of a vectorised environment, and of a wrapper around one."""

from __future__ import annotations

import importlib
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

if TYPE_CHECKING:
    from engines.mlx_baselines.common.preprocessing import Space

VecEnvIndices: TypeAlias = int | Iterable[int] | None
VecEnvObs: TypeAlias = Any
VecEnvStepReturn: TypeAlias = tuple[VecEnvObs, NDArray[Any], NDArray[Any], list[dict[str, Any]]]
W = TypeVar("W", bound="VecEnvWrapper")


class VecEnv(ABC):
    """Where an episode ends, `step` shows the next one's first observation.

    The last is then in the info as `terminal_observation`, beside `TimeLimit.truncated`.
    """

    render_mode: str | None = None

    def __init__(self, num_envs: int, observation_space: Space, action_space: Space) -> None:
        self.num_envs = num_envs
        self.observation_space, self.action_space = observation_space, action_space
        self.reset_infos: list[dict[str, Any]] = [{} for _ in range(num_envs)]
        self._seeds: list[int | None] = [None] * num_envs
        self._options: list[dict[str, Any] | None] = [None] * num_envs

    @abstractmethod
    def reset(self) -> VecEnvObs: ...

    @abstractmethod
    def step_async(self, actions: NDArray[Any]) -> None: ...

    @abstractmethod
    def step_wait(self) -> VecEnvStepReturn: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]: ...

    @abstractmethod
    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None: ...

    @abstractmethod
    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]: ...

    @abstractmethod
    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]: ...

    def step(self, actions: NDArray[Any]) -> VecEnvStepReturn:
        self.step_async(actions)
        return self.step_wait()

    def has_attr(self, attr_name: str) -> bool:
        try:
            self.get_attr(attr_name)
        except AttributeError:
            return False
        return True

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Takes effect at the next reset, with one more for each environment."""
        first = int(np.random.randint(2**31) if seed is None else seed)
        self._seeds = list(range(first, first + self.num_envs))
        return self._seeds

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        """Takes effect at the next reset."""
        self._options = list(options) if isinstance(options, list) else [options] * self.num_envs

    def get_images(self) -> Sequence[Any]:
        return self.env_method("render")

    def render(self, mode: str | None = None) -> NDArray[Any] | None:
        if self.render_mode is None:
            warnings.warn("the environment has no render_mode; pass one to gymnasium.make", stacklevel=2)
            return None
        if mode not in (None, self.render_mode) and (mode, self.render_mode) != ("human", "rgb_array"):
            warnings.warn(
                f"the render_mode is {self.render_mode}, not {mode}; pass that to gymnasium.make",
                stacklevel=2,
            )
            return None
        images = self.get_images()
        if self.render_mode != "rgb_array":
            return None
        if mode != "human":
            return tile_images(images)
        try:
            cv2 = importlib.import_module("cv2")
        except ImportError:
            raise ImportError(
                "showing rgb_array frames needs opencv-python; install it, or make the environment "
                "with render_mode='human'"
            ) from None
        cv2.imshow("environments", tile_images(images)[..., ::-1])
        cv2.waitKey(1)
        return None

    @property
    def unwrapped(self) -> VecEnv:
        return self.venv.unwrapped if isinstance(self, VecEnvWrapper) else self

    def _get_indices(self, indices: VecEnvIndices) -> Iterable[int]:
        if indices is None:
            return range(self.num_envs)
        return indices if isinstance(indices, Iterable) else [indices]


class VecEnvWrapper(VecEnv):
    """Subclasses write `reset` and `step_wait`. All else is the wrapped environment's."""

    def __init__(
        self, venv: VecEnv, observation_space: Space | None = None, action_space: Space | None = None
    ) -> None:
        if not hasattr(venv, "step_wait"):
            raise TypeError(
                f"{type(self).__name__} wraps a VecEnv; make one with make_vec_env or DummyVecEnv"
            )
        self.venv, self.num_envs, self.render_mode = venv, venv.num_envs, venv.render_mode
        self.observation_space = venv.observation_space if observation_space is None else observation_space
        self.action_space = venv.action_space if action_space is None else action_space

    def __getattr__(self, name: str) -> Any:
        if name == "venv" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.venv, name)

    def step_async(self, actions: NDArray[Any]) -> None:
        self.venv.step_async(actions)

    def close(self) -> None:
        self.venv.close()

    def get_images(self) -> Sequence[Any]:
        return self.venv.get_images()

    def render(self, mode: str | None = None) -> NDArray[Any] | None:
        return self.venv.render(mode)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        return self.venv.seed(seed)

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        self.venv.set_options(options)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self.venv.get_attr(attr_name, indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.venv.set_attr(attr_name, value, indices)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        return self.venv.env_method(method_name, *args, indices=indices, **kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return self.venv.env_is_wrapped(wrapper_class, indices)


def unwrap_vec_wrapper(env: VecEnv | None, vec_wrapper_class: type[W]) -> W | None:
    while isinstance(env, VecEnvWrapper):
        if isinstance(env, vec_wrapper_class):
            return env
        env = env.venv
    return None


def is_vecenv_wrapped(env: VecEnv, vec_wrapper_class: type[VecEnvWrapper]) -> bool:
    return unwrap_vec_wrapper(env, vec_wrapper_class) is not None


def stack(observations: Sequence[Any], space: Space) -> VecEnvObs:
    if isinstance(space, spaces.Dict):
        return {key: stack([each[key] for each in observations], part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(stack([each[index] for each in observations], part) for index, part in enumerate(space))
    return np.array(observations, space.dtype).reshape(len(observations), *space.shape or ())


def tile_images(images: Sequence[Any]) -> NDArray[Any]:
    rows = math.ceil(math.sqrt(len(images)))
    columns = math.ceil(len(images) / rows)
    padded = [*images, *[np.zeros_like(images[0])] * (rows * columns - len(images))]
    return np.vstack([np.hstack(padded[start : start + columns]) for start in range(0, len(padded), columns)])
