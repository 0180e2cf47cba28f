"""Pictures of a policy at play. A job describes them as plain shapes, and whoever shows them paints them."""

from __future__ import annotations

import base64
import io
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from PIL.Image import Image

SUPERSAMPLING = 3
MAX_PICTURE_SIDE = 480


class _Optional(TypedDict, total=False):
    legend: list[list[Any]]
    """`[kind, colours, label]`: what the shapes of that kind and those colours are."""


class Scene(_Optional):
    view: list[float]
    """Left, bottom, right and top."""
    background: str
    shapes: list[list[Any]]
    """`[kind, colour, size, points]`: a filled "polygon", a "line" that wide, or a "disc" of that radius.

    A "picture" fills the view, and has a PNG in base64 for its colour.
    """
    caption: str
    seconds: float
    """How long it is shown."""


def picture_scene(frame: Any, caption: str, seconds: float) -> Scene:
    """`frame` is an array of pixels, as Gymnasium renders it."""
    from PIL import Image

    image, png = Image.fromarray(frame.astype("uint8")).convert("RGB"), io.BytesIO()
    image.thumbnail((MAX_PICTURE_SIDE, MAX_PICTURE_SIDE))
    image.save(png, "PNG", compress_level=1)
    shapes = [["picture", base64.b64encode(png.getvalue()).decode(), 0, []]]
    return {
        "view": [0, 0, *image.size],
        "background": "black",
        "shapes": shapes,
        "caption": caption,
        "seconds": seconds,
    }


def fit(scene: Scene, width: int, height: int) -> tuple[int, int]:
    """The largest size of the scene's own shape within these bounds."""
    left, bottom, right, top = scene["view"]
    scale = min(width / (right - left), height / (top - bottom))
    return max(1, round(scale * (right - left))), max(1, round(scale * (top - bottom)))


def paint(scene: Scene, width: int, height: int) -> Image:
    from PIL import Image, ImageDraw

    if scene["shapes"] and scene["shapes"][0][0] == "picture":
        picture = Image.open(io.BytesIO(base64.b64decode(scene["shapes"][0][1])))
        return picture.resize((width, height), Image.Resampling.BOX)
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
