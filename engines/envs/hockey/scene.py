"""A picture of the rink."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.envs.hockey.rink import (
    GOAL_OUTLINES,
    HALF_WIDTH,
    PUCK_RADIUS,
    RACKET_OUTLINE,
    STEP_SECONDS,
    WALL_OUTLINES,
)
from engines.util.scenes import Scene

ICE, MARKINGS, WALL, PUCK = "#101a24", "#22364a", "#6b7c8f", "#ffffff"
RACKETS, GOALS = ("#4db8ff", "#ff8a4d"), ("#1f4d6b", "#6b3d24")
_RINK = [
    ["disc", MARKINGS, 1.0, [[0, 0]]],
    ["disc", ICE, 0.92, [[0, 0]]],
    ["line", MARKINGS, 0.08, [[0, -HALF_WIDTH], [0, HALF_WIDTH]]],
    *(["polygon", GOALS[side], 0, GOAL_OUTLINES[side].round(3).tolist()] for side in range(2)),
    *(["polygon", WALL, 0, outline.round(3).tolist()] for outline in WALL_OUTLINES),
]


def rink_scene(
    obs: NDArray[Any], caption: str = "", steps: int = 1, players: Sequence[str] = ("player", "opponent")
) -> Scene:
    """From one player's observation. That player is on the left, in blue."""
    shapes: list[list[Any]] = list(_RINK)
    for side, facing in enumerate((1, -1)):
        x, y, angle = obs[6 * side : 6 * side + 3].tolist()
        cos, sin = facing * math.cos(angle), facing * math.sin(angle)
        outline = np.array(RACKET_OUTLINE) @ [[cos, sin], [-sin, cos]] + (x, y)
        shapes.append(["polygon", RACKETS[side], 0, outline.round(3).tolist()])
    shapes.append(["disc", PUCK, PUCK_RADIUS, [obs[12:14].tolist()]])
    view = [-4.45, -3.56, 4.45, 3.56]
    legend = [["polygon", [colour], name] for colour, name in zip(RACKETS, players, strict=True)]
    legend.append(["disc", [PUCK], "puck"])
    seconds = steps * STEP_SECONDS
    return Scene(view=view, background=ICE, shapes=shapes, caption=caption, seconds=seconds, legend=legend)
