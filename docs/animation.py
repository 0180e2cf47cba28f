"""Records cockpit.gif, beside this file, from real runs in a new workspace. An argument is another path.

The cockpit runs in a pseudo-terminal, and each frame is drawn from the emulator's screen, in real time.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont
from pyte.screens import Char

from lab import load_runs

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from terminal import Terminal

COLUMNS, ROWS = 116, 34
FONT_SIZE, WIDTH, HEIGHT = 13.3, 8, 16
FRAME_SECONDS, LIMIT_SECONDS = 0.2, 300
FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
BRAILLE = 0x2800
# The column and row of each bit of a Braille character, which the monospaced font lacks.
DOTS = ((0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3))
ENTER, ESCAPE, CTRL_F, CTRL_S = "\r", "\x1b", "\x06", "\x13"
Screen = list[list[Char]]


class Recording:
    def __init__(self, terminal: Terminal) -> None:
        self.terminal = terminal
        self.screens: list[Screen] = []

    def until(self, done: Callable[[], object]) -> None:
        deadline = time.monotonic() + LIMIT_SECONDS
        while not done():
            if time.monotonic() > deadline:
                sys.exit(f"the cockpit got no further than this:\n{self.terminal.text}")
            frame_end = time.monotonic() + FRAME_SECONDS
            # Reading on until it falls silent keeps a half-drawn screen out of the frame.
            while (data := self.terminal.read(0.02)) or time.monotonic() < frame_end:
                self.terminal.stream.feed(data)
            cells = self.terminal.screen.buffer
            self.screens.append([[cells[y][x] for x in range(COLUMNS)] for y in range(ROWS)])

    def hold(self, seconds: float) -> None:
        frames = len(self.screens) + round(seconds / FRAME_SECONDS)
        self.until(lambda: len(self.screens) >= frames)

    def press(self, *keys: str, seconds: float = FRAME_SECONDS) -> None:
        for key in keys:
            self.terminal.send(key)
            self.hold(seconds)

    def until_finished(self, runs: int) -> None:
        self.until(lambda: len(load_runs("state = finished")) == runs)


def record() -> list[Screen]:
    """Trains the drones, tries a setting on a second run, and watches its policy."""
    command = [str(Path(sys.executable).with_name("lab")), "run", "drone_quick"]
    with Terminal(command, (COLUMNS, ROWS), COLORTERM="truecolor") as terminal:
        terminal.sees("q quit", "success_rate", timeout=LIMIT_SECONDS)
        recording = Recording(terminal)
        recording.until_finished(1)
        recording.hold(1.5)
        recording.press("e", seconds=1)
        recording.press(CTRL_F, "ent_coef", ENTER, *"0.08")
        recording.hold(1)
        recording.press(CTRL_S)
        recording.until_finished(2)
        recording.hold(2)
        recording.press("6")
        terminal.sees("delivered", timeout=LIMIT_SECONDS)
        recording.hold(8)
        terminal.send("q")
    return recording.screens


@cache
def font(bold: bool) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(FONTS / f"DejaVuSansMono{'-Bold' * bold}.ttf", FONT_SIZE)


@cache
def tile(cell: Char) -> Image.Image:
    ink, paper = (
        usual if colour == "default" else f"#{colour}"
        for colour, usual in ((cell.fg, "#e0e0e0"), (cell.bg, "#121212"))
    )
    ink, paper = (paper, ink) if cell.reverse else (ink, paper)
    image = Image.new("RGB", (WIDTH, HEIGHT), paper)
    draw, bits = ImageDraw.Draw(image), ord(cell.data[:1] or " ") - BRAILLE
    if 0 <= bits < 256:
        for x, y in (dot for place, dot in enumerate(DOTS) if bits >> place & 1):
            draw.rectangle((4 * x + 1, 4 * y + 1, 4 * x + 2, 4 * y + 2), ink)
    elif cell.data == "\u2580":
        draw.rectangle((0, 0, WIDTH, HEIGHT // 2 - 1), ink)
    else:
        draw.text((0, 0), cell.data, ink, font(cell.bold))
    return image


def picture(screen: Screen) -> Image.Image:
    image = Image.new("RGB", (COLUMNS * WIDTH, ROWS * HEIGHT))
    for y, row in enumerate(screen):
        for x, cell in enumerate(row):
            image.paste(tile(cell), (x * WIDTH, y * HEIGHT))
    return image


def save(screens: list[Screen], path: Path) -> None:
    """With one palette for all frames, each stores only what changed."""
    tiles = {cell: tile(cell) for screen in screens for row in screen for cell in row}
    palette = Image.new("RGB", (WIDTH * len(tiles), HEIGHT))
    for place, image in enumerate(tiles.values()):
        palette.paste(image, (place * WIDTH, 0))
    palette = palette.quantize(255, Image.Quantize.MAXCOVERAGE)
    first, *rest = (picture(screen).quantize(palette=palette, dither=Image.Dither.NONE) for screen in screens)
    first.save(path, save_all=True, append_images=rest, duration=round(1000 * FRAME_SECONDS), loop=0)


def main() -> None:
    path = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("cockpit.gif")
    with tempfile.TemporaryDirectory() as folder:
        # The cockpit then names the workspace ~/workspace, and compiled kernels are still found.
        os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
        os.environ.update(HOME=folder, LAB_WORKSPACE=str(Path(folder, "workspace")))
        save(record(), path)


if __name__ == "__main__":
    main()
