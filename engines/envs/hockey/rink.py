"""The rink and its bodies. The origin is the centre spot, and player one defends -x."""

from __future__ import annotations

from typing import Any

import numpy as np

Record = Any  # one element of a structured array; Numba reads its fields as attributes

STEP_SECONDS = 0.02
HALF_WIDTH, HALF_LENGTH = 10 / 3, 47 / 12  # to the inner faces of the walls
GOAL_LINE, GOAL_HALF_WIDTH = 49 / 12, 1.25
SKIN = 0.01  # around every polygon
PUCK_RADIUS, PUCK_MASS, PUCK_INERTIA = 13 / 60, 1.032362, 0.0242318
RACKET_MASS, RACKET_INERTIA = 58.0, 3.709495
RACKET_CENTRE = -0.122375  # of mass, along the racket's own x axis

# Corners run anticlockwise.
RACKET_OUTLINE = ((0.1, -0.4), (0.1, 0.4), (-0.2, 0.4), (-0.36, 0.2), (-0.42, 0), (-0.36, -0.2), (-0.2, -0.4))
_SIDE_WALL = ((-25 / 6, HALF_WIDTH), (25 / 6, HALF_WIDTH), (25 / 6, 11 / 3), (-25 / 6, 11 / 3))
_END_WALL = ((HALF_LENGTH, 41 / 30), (4.25, GOAL_HALF_WIDTH), (4.25, 43 / 12), (HALF_LENGTH, 43 / 12))
_GOAL = ((GOAL_LINE, -1.25), (53 / 12, -1.25), (53 / 12, 1.25), (GOAL_LINE, 1.25))
_UPPER, _LOWER = np.array(_END_WALL), np.array(_END_WALL)[::-1] * (1, -1)
WALL_OUTLINES = (np.array(_SIDE_WALL), -np.array(_SIDE_WALL), _UPPER, -_UPPER, _LOWER, -_LOWER)
GOAL_OUTLINES = (-np.array(_GOAL), np.array(_GOAL))

# Shapes, by index: the walls, each side's goal, the racket about its centre of mass, and the puck as a point.
FIRST_GOAL, RACKET_SHAPE, PUCK_SHAPE = 6, 8, 9
_OUTLINES = (*WALL_OUTLINES, *GOAL_OUTLINES, np.array(RACKET_OUTLINE) - (RACKET_CENTRE, 0), np.zeros((1, 2)))
CORNER_COUNTS = np.array([len(outline) for outline in _OUTLINES])
CORNERS = np.array([np.resize(outline, (8, 2)) for outline in _OUTLINES])  # the first follows the last
_EDGES = np.diff(CORNERS[:PUCK_SHAPE], axis=1)
NORMALS = np.ascontiguousarray(_EDGES[..., ::-1] * (1, -1) / np.linalg.norm(_EDGES, axis=2, keepdims=True))
BOUNDS = np.concatenate([CORNERS.min(1), CORNERS.max(1)], axis=1)

# Bodies, by index: the two rackets, the puck, and everything that stands still.
PUCK, GROUND = 2, 3
_STATE_FIELDS = "x y angle cos sin vx vy spin start_x start_y start_angle rest_seconds"
_CONSTANT_FIELDS = "facing inverse_mass inverse_inertia radius reach"
BODY = np.dtype(
    [*((name, np.float64) for name in f"{_STATE_FIELDS} {_CONSTANT_FIELDS}".split()), ("shape", np.int64)]
)


def bodies_at_rest() -> Any:
    """`facing` turns the second racket round, so that each player's angle is in its own frame."""
    bodies = np.zeros(4, BODY)
    bodies["facing"] = bodies["cos"] = 1, -1, 1, 1
    bodies["inverse_mass"] = 1 / RACKET_MASS, 1 / RACKET_MASS, 1 / PUCK_MASS, 0
    bodies["inverse_inertia"] = 1 / RACKET_INERTIA, 1 / RACKET_INERTIA, 1 / PUCK_INERTIA, 0
    bodies["radius"] = SKIN, SKIN, PUCK_RADIUS, SKIN
    bodies["shape"] = RACKET_SHAPE, RACKET_SHAPE, PUCK_SHAPE, 0
    bodies["reach"] = np.linalg.norm(CORNERS[bodies["shape"]], axis=2).max(1) + bodies["radius"] + SKIN
    return bodies
