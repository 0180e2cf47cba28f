"""Plays a checkpoint and renders its scenes, as terminal lines or as a GIF."""

from __future__ import annotations

import asyncio
import itertools
import json
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style

from engines.util.files import atomic_write
from engines.util.scenes import Scene, fit, paint
from lab import formatting
from lab.analysis.evaluate import EvalTarget
from lab.errors import LabError

GIF_PIXELS, CAPTION_PIXELS = 480, 20
SPEEDS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
# Scenes that come faster than this are passed over. A GIF with shorter frames is played slowly.
FRAME_SECONDS, GIF_FRAME_SECONDS = 0.03, 0.02
POLL_SECONDS = 0.1
GLYPHS = {"disc": "\u25cf", "polygon": "\u25a0", "line": "\u2501"}
Pixel = tuple[int, ...]


def scenes(
    shown: EvalTarget, *, follow: bool, live: bool, episodes: int | None = None, seed: int | None = None
) -> Generator[Scene, None, None]:
    """`follow` loads each new checkpoint; without `live`, long episodes are cut. Close it to stop."""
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


@dataclass
class Pace:
    """Hands on scenes in real time, or a multiple of it. Another thread may change it meanwhile."""

    speed: float = 1.0
    paused: bool = False
    stopped: bool = False
    clock: Callable[[], float] = time.monotonic
    sleep: Callable[[float], object] = time.sleep

    def play(self, shown: Iterable[Scene]) -> Iterator[Scene]:
        """It reads no scene early, so a pause holds the job back. Time that was lost is never made up."""
        due, drawn = self.clock(), -FRAME_SECONDS
        for scene in shown:
            seconds, now = scene["seconds"] / self.speed, self.clock()
            if self.paused or max(seconds, now - drawn) >= FRAME_SECONDS:
                drawn = now
                yield scene
            due = max(due, now - FRAME_SECONDS) + seconds
            while not self.stopped and ((left := due - self.clock()) > 0 or self.paused):
                self.sleep(POLL_SECONDS if self.paused else min(left, POLL_SECONDS))
            if self.stopped:
                return


def terminal_lines(scene: Scene, width: int, height: int) -> list[list[Segment]]:
    """The picture above its legend, centred in `width` x `height` cells."""
    legend = _legend_lines(scene, width)[: height // 3]
    lines = [*_picture_lines(scene, width, height - len(legend)), *legend]
    return [[] for _ in range((height - len(lines)) // 2)] + lines


def _legend_lines(scene: Scene, width: int) -> list[list[Segment]]:
    """Each sample is on the scene's own background, so that it shows on a light terminal too."""
    from PIL.ImageColor import getrgb

    lines: list[list[Segment]] = []
    for kind, colours, label in scene.get("legend", ()):
        glyph, behind = GLYPHS.get(kind, GLYPHS["disc"]), getrgb(scene["background"])[:3]
        edge = Segment(" ", _cell(behind, behind))
        entry = [edge, *(Segment(glyph, _cell(getrgb(colour)[:3], behind)) for colour in colours), edge]
        text = f" {formatting.one_line(label)} "
        entry.append(Segment(set_cell_size(text, min(cell_len(text), max(0, width - len(entry)))), Style()))
        if lines and Segment.get_line_length(lines[-1] + entry) < width:
            lines[-1] += [Segment(" ", Style()), *entry]
        else:
            lines.append(entry)
    return [[Segment(" " * ((width - Segment.get_line_length(line)) // 2), Style()), *line] for line in lines]


def _picture_lines(scene: Scene, width: int, height: int) -> list[list[Segment]]:
    """A cell is two pixels: an upper half block and its background."""
    pixel_width, pixel_height = fit(scene, width, 2 * height)
    pixel_height += pixel_height % 2
    data = paint(scene, pixel_width, pixel_height).tobytes()
    pixels = list(zip(data[::3], data[1::3], data[2::3], strict=True))
    lines = []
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


def save_gif(shown: Iterable[Scene], path: Path, speed: float = 1.0) -> float:
    """Returns its length in seconds."""
    from PIL import Image, ImageDraw

    frames: list[Image.Image] = []
    seconds: list[float] = []
    for scene in shown:
        if seconds and seconds[-1] < GIF_FRAME_SECONDS:
            seconds[-1] += scene["seconds"] / speed
            continue
        width, height = fit(scene, GIF_PIXELS, GIF_PIXELS)
        legend = scene.get("legend", [])
        frame = Image.new("RGB", (width, height + CAPTION_PIXELS * (1 + bool(legend))))
        frame.paste(paint(scene, width, height))
        pen, x, y = ImageDraw.Draw(frame), 6.0, height + CAPTION_PIXELS + 3
        pen.text((x, height + 3), scene["caption"], "white", font_size=12)
        for kind, colours, label in legend:
            for colour in colours:
                inset = 3 * (kind == "line")
                (pen.ellipse if kind == "disc" else pen.rectangle)(
                    (x, y + 4 + inset, x + 7, y + 11 - inset), colour
                )
                x += 9
            pen.text((x + 2, y), label, "white", font_size=12)
            x += pen.textlength(label, font_size=12) + 12
        frames.append(frame.quantize(64, Image.Quantize.FASTOCTREE))
        seconds.append(scene["seconds"] / speed)
    with atomic_write(path) as scratch:
        # A GIF counts in hundredths, and rounding each frame alone would change its speed.
        ends = [round(100 * end) for end in itertools.accumulate(seconds, initial=0.0)]
        durations = [10 * (end - start) for start, end in itertools.pairwise(ends)]
        frames[0].save(scratch, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return sum(seconds)
