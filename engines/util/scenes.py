"""Pictures of a policy at play. A job describes them as plain shapes, and whoever shows them paints them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from PIL.Image import Image

SUPERSAMPLING = 3


class Scene(TypedDict):
    view: list[float]
    """Left, bottom, right and top."""
    background: str
    shapes: list[list[Any]]
    """`[kind, colour, size, points]`: a filled "polygon", a "line" that wide, or a "disc" of that radius."""
    caption: str
    seconds: float
    """How long it is shown."""


def fit(scene: Scene, width: int, height: int) -> tuple[int, int]:
    """The largest size of the scene's own shape within these bounds."""
    left, bottom, right, top = scene["view"]
    scale = min(width / (right - left), height / (top - bottom))
    return max(1, round(scale * (right - left))), max(1, round(scale * (top - bottom)))


def paint(scene: Scene, width: int, height: int) -> Image:
    from PIL import Image, ImageDraw

    left, bottom, right, top = scene["view"]
    image = Image.new("RGB", (width * SUPERSAMPLING, height * SUPERSAMPLING), scene["background"])
    across, down = image.width / (right - left), image.height / (top - bottom)
    pen = ImageDraw.Draw(image)
    for kind, colour, size, points in scene["shapes"]:
        pixels = [((x - left) * across, (top - y) * down) for x, y in points]
        if kind == "polygon":
            pen.polygon(pixels, colour)
        elif kind == "line":
            pen.line(pixels, colour, max(2, round(size * across)))
        else:
            pen.circle(pixels[0], max(size * across, 2), colour)
    return image.reduce(SUPERSAMPLING)
