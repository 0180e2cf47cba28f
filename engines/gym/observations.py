"""Between the observations of any Gymnasium space and a network's flat inputs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from engines.common.interfaces import Image
from engines.runtime import JobError

MIN_IMAGE_SIDE = 12


def image_in(space: spaces.Space[Any]) -> Image | None:
    """The layout of a Box of bytes that is grey, channels first, channels last, or a stack of frames."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or not 2 <= len(space.shape) <= 4:
        return None
    if space.high.max() != 255:  # a board of symbols, which is better normalised
        return None
    shape = space.shape
    if len(shape) == 2:
        shape = (1, *shape, 1)
    elif len(shape) == 3:
        shape = (1, *shape) if shape[2] < shape[0] else (*shape, 1)
    elif shape[1] < shape[3]:
        shape = (shape[0] * shape[1], *shape[2:], 1)
    image = Image(*map(int, shape))
    return image if min(image.height, image.width) >= MIN_IMAGE_SIDE else None


def leaves(space: spaces.Space[Any]) -> Iterator[spaces.Space[Any]]:
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from leaves(part)
    else:
        yield space


def _has_fixed_size(space: spaces.Space[Any]) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # a space of the environment's own making
        return False


class Observations:
    """Images stay bytes. All else becomes float32, with choices as one-hot vectors."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        if odd := [type(part).__name__ for part in leaves(space) if not _has_fixed_size(part)]:
            raise JobError(
                f"its observations hold a {odd[0]}, which has no fixed size; add to `wrappers` an "
                "ObservationWrapper that drops or pads it"
            )
        self.space, self.size, self.image = space, int(spaces.flatdim(space)), image_in(space)
        self.dtype = np.uint8 if self.image else np.float32

    def encode(self, observations: Sequence[Any]) -> NDArray[Any]:
        if not isinstance(self.space, spaces.Box):
            observations = [spaces.flatten(self.space, observation) for observation in observations]
        flat = np.array(observations, self.dtype).reshape(len(observations), -1)
        if flat.shape[1] != self.size:
            raise JobError(
                f"an observation has {flat.shape[1]} values, and observation_space ({self.space}) says "
                f"{self.size}; make them agree"
            )
        return flat

    def encode_tensors(self, parts: Sequence[Any]) -> Any:
        """`encode`, for a tensor of each of the space's `leaves`."""
        import torch

        from engines.gym.graph import flattened

        return torch.cat([flattened(*pair) for pair in zip(leaves(self.space), parts, strict=True)], 1)
