"""Plays a checkpoint and renders its scenes, as terminal lines or as a GIF."""

from __future__ import annotations

import asyncio
import itertools
import json
import os
from collections.abc import Generator, Iterable
from contextlib import AsyncExitStack
from functools import lru_cache
from pathlib import Path

from rich.segment import Segment
from rich.style import Style

from engines.util.files import atomic_write
from engines.util.scenes import Scene, fit, paint
from lab.analysis.evaluate import EvalTarget
from lab.errors import LabError

GIF_PIXELS, CAPTION_PIXELS = 480, 20
Pixel = tuple[int, ...]


def scenes(
    shown: EvalTarget, *, follow: bool, live: bool, episodes: int | None = None, seed: int | None = None
) -> Generator[Scene, None, None]:
    """`follow` loads each new checkpoint of the run; `live` plays in real time. Close it to stop."""
    module = shown.config.engine.watch_module
    if module is None:
        raise _no_picture(shown)
    folder = str(shown.run.dir / "checkpoints") if follow and shown.run else None
    job = shown.job("watch", seed, follow=folder, live=live, episodes=episodes)
    job.module, job.arguments["job_module"] = module, job.module
    # A plain pipe, unlike asyncio's buffered one, holds the job back while the viewer is slow.
    reader, writer = os.pipe()
    running = AsyncExitStack()
    with asyncio.Runner() as loop, os.fdopen(reader, "rb") as printed:
        try:
            with os.fdopen(writer, "wb") as output:
                started = loop.run(running.enter_async_context(job.running(output)))
            for line in printed:
                if line.startswith(b'{"view"') and line.endswith(b"\n"):
                    yield json.loads(line)
            loop.run(started.process.wait())
        finally:
            loop.run(running.aclose())
    if job.outcome("watching").get("no_picture"):
        raise _no_picture(shown, ", since it does not render rgb_array")


def _no_picture(shown: EvalTarget, cause: str = "") -> LabError:
    return LabError(f"there is no picture of {shown.config.nested['env_name']}{cause}; `lab eval` scores it")


def terminal_lines(scene: Scene, width: int, height: int) -> list[list[Segment]]:
    """Centred in `width` x `height` cells. A cell is two pixels: an upper half block and its background."""
    pixel_width, pixel_height = fit(scene, width, 2 * height)
    pixel_height += pixel_height % 2
    data = paint(scene, pixel_width, pixel_height).tobytes()
    pixels = list(zip(data[::3], data[1::3], data[2::3], strict=True))
    lines: list[list[Segment]] = [[] for _ in range((height - pixel_height // 2) // 2)]
    for start in range(0, len(pixels), 2 * pixel_width):
        cells = zip(
            pixels[start : start + pixel_width],
            pixels[start + pixel_width : start + 2 * pixel_width],
            strict=True,
        )
        runs = (Segment("\u2580" * len(list(same)), _cell(*pair)) for pair, same in itertools.groupby(cells))
        lines.append([Segment(" " * ((width - pixel_width) // 2), Style()), *runs])
    return lines


@lru_cache(maxsize=4096)
def _cell(upper: Pixel, lower: Pixel) -> Style:
    return Style(color=f"#{bytes(upper).hex()}", bgcolor=f"#{bytes(lower).hex()}")


def save_gif(shown: Iterable[Scene], path: Path) -> float:
    """Returns its length in seconds."""
    from PIL import Image, ImageDraw

    frames, seconds = [], []
    for scene in shown:
        width, height = fit(scene, GIF_PIXELS, GIF_PIXELS)
        frame = Image.new("RGB", (width, height + CAPTION_PIXELS))
        frame.paste(paint(scene, width, height))
        ImageDraw.Draw(frame).text((6, height + 3), scene["caption"], "white", font_size=12)
        frames.append(frame.quantize(64, Image.Quantize.FASTOCTREE))
        seconds.append(scene["seconds"])
    with atomic_write(path) as scratch:
        durations = [round(1000 * each) for each in seconds]
        frames[0].save(scratch, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return sum(seconds)
