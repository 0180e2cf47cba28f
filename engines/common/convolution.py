"""Convolutions for images of any size and layout, which come as flat bytes."""

from __future__ import annotations

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from engines.common.interfaces import Image

# Each layer halves the image, until no side is longer than this.
MAX_FINAL_SIDE = 6
FIRST_CHANNELS, MAX_CHANNELS = 16, 32


def _feature_maps(image: Image) -> list[tuple[int, int, int]]:
    """Channels, height and width: of the image, and after each layer."""
    maps = [(image.planes * image.colours, image.height, image.width)]
    while max(maps[-1][1:]) > MAX_FINAL_SIDE:
        _, height, width = maps[-1]
        maps.append((MAX_CHANNELS if maps[1:] else FIRST_CHANNELS, (height + 1) // 2, (width + 1) // 2))
    return maps


class ImageEncoder(nn.Module):
    """From flat pixels within 0 to 1, to `size` features. The layout is saved with the weights."""

    def __init__(self, image: Image) -> None:
        super().__init__()
        self.image, maps = image, _feature_maps(image)
        self.register_buffer("layout", torch.tensor(image))
        self.layers = nn.Sequential()
        for before, after in pairwise(maps):
            convolution = nn.Conv2d(before[0], after[0], 3, stride=2, padding=1)
            nn.init.orthogonal_(convolution.weight, math.sqrt(2))
            nn.init.zeros_(convolution.bias)  # type: ignore[arg-type]
            self.layers.extend([convolution, nn.ReLU()])
        self.size = math.prod(maps[-1])

    def forward(self, pixels: Tensor) -> Tensor:
        images = pixels.reshape(-1, *self.image).permute(0, 1, 4, 2, 3).flatten(1, 2)
        return self.layers(images).reshape(*pixels.shape[:-1], self.size)  # type: ignore[no-any-return]


class ImageDecoder(nn.Module):
    """The encoder's mirror: from `size` features to flat pixels."""

    def __init__(self, image: Image) -> None:
        super().__init__()
        maps = _feature_maps(image)[::-1]
        self.image, self.smallest, self.size = image, maps[0], math.prod(maps[0])
        self.layers = nn.Sequential()
        for before, after in pairwise(maps):
            even = (1 - after[1] % 2, 1 - after[2] % 2)
            self.layers.extend([nn.SiLU(), nn.ConvTranspose2d(before[0], after[0], 3, 2, 1, even)])

    def forward(self, features: Tensor) -> Tensor:
        planes, height, width, colours = self.image
        images: Tensor = self.layers(features.reshape(-1, *self.smallest))
        images = images.reshape(-1, planes, colours, height, width).permute(0, 1, 3, 4, 2)
        return images.reshape(*features.shape[:-1], -1).float()


def saved_image(weights: dict[str, Tensor]) -> Image | None:
    """The layout of the images that these weights convolve, if they do."""
    layout = next((value for name, value in weights.items() if name.endswith(".layout")), None)
    return None if layout is None else Image(*layout.tolist())
