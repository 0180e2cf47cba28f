"""What networks need to know about spaces, and how observations become their input."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common.arrays import Array, library_of
from engines.mlx_baselines.common.refusals import Invalid, Unsupported, unsupported

Space: TypeAlias = spaces.Space[Any]
SIMPLE_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def check_for_nested_spaces(obs_space: Space) -> None:
    containers = spaces.Dict, spaces.Tuple
    if isinstance(obs_space, containers):
        parts = obs_space.values() if isinstance(obs_space, spaces.Dict) else obs_space
        if any(isinstance(part, containers) for part in parts):
            raise Unsupported(
                f"Nested observation spaces are not supported; flatten the parts of {obs_space}"
            )


def check_observation_space(space: Space) -> None:
    for part in space.values() if isinstance(space, spaces.Dict) else [space]:
        if not isinstance(part, SIMPLE_SPACES):
            unsupported(f"observation space {space}", "wrap the environment in FlattenObservation")


def check_action_space(space: Space, kinds: tuple[type, ...], algorithm: str) -> None:
    if not isinstance(space, kinds):
        names = " or ".join(kind.__name__ for kind in kinds)
        raise Invalid(f"{algorithm} needs {names} actions, not {space}; choose another algorithm")
    if isinstance(space, spaces.Box) and not space.is_bounded():
        raise Invalid(f"the actions {space} have no bounds; give the space finite ones")
    if np.any(getattr(space, "start", 0)):
        unsupported(f"action space {space}", "number its choices from 0 with an ActionWrapper")


def is_image_space(
    observation_space: Space, check_channels: bool = False, normalized_image: bool = False
) -> bool:
    space = observation_space
    if not isinstance(space, spaces.Box) or len(space.shape) != 3:
        return False
    if check_channels and min(space.shape[0], space.shape[2]) not in (1, 3, 4):
        return False
    return normalized_image or bool(
        space.dtype == np.uint8 and space.low.max() == 0 and space.high.min() == 255
    )


def is_image_space_channels_first(observation_space: Space) -> bool:
    return int(np.argmin(observation_space.shape or ())) == 0


def get_obs_shape(observation_space: Space) -> Any:
    """A shape, or a dictionary of them. A Discrete counts as one number."""
    check_observation_space(observation_space)
    if isinstance(observation_space, spaces.Dict):
        return {key: get_obs_shape(part) for key, part in observation_space.items()}
    return (1,) if isinstance(observation_space, spaces.Discrete) else observation_space.shape


def get_flattened_obs_dim(observation_space: Space) -> int:
    return int(spaces.flatdim(observation_space))


def get_action_dim(action_space: Space) -> int:
    return math.prod(action_space.shape or ())


def one_hot(indices: Array, count: int) -> Array:
    xp = library_of(indices)
    return (indices.reshape(-1, 1) == xp.arange(count)).astype(xp.float32)


def preprocess_obs(obs: Array, observation_space: Space, normalize_images: bool = True) -> Array:
    """A batch as floats: choices one-hot, and images from 0 to 1."""
    space = observation_space
    if isinstance(space, spaces.Dict):
        return {key: preprocess_obs(obs[key], part, normalize_images) for key, part in space.items()}
    xp = library_of(obs)
    if isinstance(space, spaces.Discrete):
        return one_hot(obs - int(space.start), int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        columns = obs.reshape(obs.shape[0], -1)
        choices = enumerate(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist(), strict=True))
        return xp.concatenate(
            [one_hot(columns[:, i] - start, count) for i, (start, count) in choices], axis=1
        )
    floats = obs.astype(xp.float32)
    return floats / 255 if normalize_images and is_image_space(space) else floats


def maybe_transpose(observation: Array, observation_space: Space) -> Array:
    """Moves an image's channels from last to first, if only that makes it fit."""
    shape, wanted = observation.shape[-3:], observation_space.shape
    if shape != wanted and (*shape[2:], *shape[:2]) == wanted and is_image_space(observation_space):
        return np.moveaxis(observation, -1, -3)
    return observation


def as_batch(observation: Any, space: Space) -> tuple[Array, bool]:
    """One observation or several as a batch, and whether the input was already batched."""
    if isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict):
        raise ValueError(
            "this is the pair that a Gymnasium reset returns: the script is mixing Gym API and VecEnv API; "
            "write `obs, info = env.reset()`"
        )
    if isinstance(space, spaces.Dict):
        if not isinstance(observation, dict) or set(observation) != set(space):
            raise ValueError(f"the observation does not fit; give a dictionary of {', '.join(space)}")
        parts = {key: as_batch(observation[key], part) for key, part in space.items()}
        return {key: batch for key, (batch, _) in parts.items()}, any(
            batched for _, batched in parts.values()
        )
    array = np.asarray(observation)
    if array.shape == space.shape:
        return array[None], False
    if array.shape[1:] == space.shape:
        return array, True
    if (transposed := maybe_transpose(array, space)) is not array:
        return as_batch(transposed, space)
    raise ValueError(f"the observation has shape {array.shape}; give {space.shape}, or a batch of that shape")
