"""A picture of one arena from above, with each drone's height beside it."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from engines.envs.drone.physics import CEILING, HALF_WIDTH, STEP_SECONDS
from engines.util.scenes import Scene

OUTSIDE, FLOOR, BOX = "#22364a", "#101a24", "#ffffff"
COLOURS = (("#4db8ff", "#1f4d6b"), ("#ff8a4d", "#6b3d24"), ("#6fdc8c", "#2a5c3a"), ("#e08cff", "#573a66"))
GAUGE_LEFT, GAUGE_RIGHT = HALF_WIDTH + 0.8, HALF_WIDTH + 4.8


def _rectangle(colour: str, left: float, bottom: float, right: float, top: float) -> list[Any]:
    return ["polygon", colour, 0, [[left, bottom], [right, bottom], [right, top], [left, top]]]


def arena_scene(arena: NDArray[Any], caption: str) -> Scene:
    edge = HALF_WIDTH
    view = [-edge - 0.4, -edge - 0.4, GAUGE_RIGHT + 0.4, edge + 0.4]
    ground = [
        _rectangle(OUTSIDE, *view),
        _rectangle(FLOOR, -edge, -edge, edge, edge),
        _rectangle(FLOOR, GAUGE_LEFT, -edge, GAUGE_RIGHT, edge),
    ]
    air, lane = [], (GAUGE_RIGHT - GAUGE_LEFT) / len(arena)
    for place, drone in enumerate(arena):
        bright, dim = COLOURS[place % len(COLOURS)]
        x, y, pad = drone["x"], drone["y"], [drone["pad_x"], drone["pad_y"]]
        box_x, box_y = (x, y) if drone["carrying"] else (drone["box_x"], drone["box_y"])
        arm, height = 0.45 + 0.05 * drone["z"], edge * (2 * drone["z"] / CEILING - 1)
        ground += [
            ["disc", dim, 0.9, [pad]],
            ["line", dim, 0.06, [[x, y], pad if drone["carrying"] else [box_x, box_y]]],
        ]
        air += [["disc", bright, 0.55 * arm, [[x + dx, y + dy]]] for dx in (-arm, arm) for dy in (-arm, arm)]
        air.append(_rectangle(BOX, box_x - 0.35, box_y - 0.35, box_x + 0.35, box_y + 0.35))
        air.append(
            _rectangle(bright, GAUGE_LEFT + place * lane, -edge, GAUGE_LEFT + (place + 0.9) * lane, height)
        )
    brights, dims = zip(*COLOURS[: len(arena)], strict=True)
    legend = [
        ["disc", brights, "drones"],
        ["polygon", [BOX], "boxes"],
        ["disc", dims, "their pads"],
        ["line", dims, "to its target"],
        ["polygon", brights, "heights"],
    ]
    shapes = ground + air
    return Scene(
        view=view, background=FLOOR, shapes=shapes, caption=caption, seconds=STEP_SECONDS, legend=legend
    )
