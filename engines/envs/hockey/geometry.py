"""Distances between the rink's shapes, and the points at which they touch."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.common.compiling import kernel
from engines.envs.hockey.rink import CORNER_COUNTS, CORNERS, NORMALS, PUCK_SHAPE, Record

Contacts = NDArray[Any]
MAX_CONTACTS = 16
# A corner of body `second` against a plane of body `first`, each given in its own body's frame.
_GEOMETRY_FIELDS = "normal_x normal_y plane_x plane_y corner_x corner_y friction restitution"
_SOLVER_FIELDS = (
    "nx ny first_x first_y second_x second_y normal_mass tangent_mass "
    "bounce_speed normal_impulse tangent_impulse"
)
CONTACT = np.dtype(
    [
        ("first", np.int64),
        ("second", np.int64),
        *((name, float) for name in f"{_GEOMETRY_FIELDS} {_SOLVER_FIELDS}".split()),
    ]
)
# Of two faces that separate about as well, the first shape's is used, so that the choice does not flicker.
FACE_PREFERENCE = 0.0005


@kernel
def set_angle(body: Record, angle: float) -> None:
    body.angle = angle
    body.cos, body.sin = body.facing * math.cos(angle), body.facing * math.sin(angle)


@kernel
def rotated(body: Record, x: float, y: float) -> tuple[float, float]:
    return body.cos * x - body.sin * y, body.sin * x + body.cos * y


@kernel
def to_world(body: Record, x: float, y: float) -> tuple[float, float]:
    x, y = rotated(body, x, y)
    return body.x + x, body.y + y


@kernel
def to_local(body: Record, x: float, y: float) -> tuple[float, float]:
    x, y = x - body.x, y - body.y
    return body.cos * x + body.sin * y, body.cos * y - body.sin * x


@kernel
def extent(body: Record, shape: int, nx: float, ny: float) -> float:
    """How far a shape reaches in a direction."""
    local_x, local_y = body.cos * nx + body.sin * ny, body.cos * ny - body.sin * nx
    furthest = -math.inf
    for corner in range(CORNER_COUNTS[shape]):
        furthest = max(furthest, local_x * CORNERS[shape, corner, 0] + local_y * CORNERS[shape, corner, 1])
    return float(furthest + nx * body.x + ny * body.y)


@kernel
def distance_to_point(shape: int, x: float, y: float) -> tuple[float, float, float]:
    """From a polygon to a point in its frame, negative inside, and the direction away from the polygon."""
    face, gap = 0, -math.inf
    for edge in range(CORNER_COUNTS[shape]):
        along_x, along_y = x - CORNERS[shape, edge, 0], y - CORNERS[shape, edge, 1]
        outside = NORMALS[shape, edge, 0] * along_x + NORMALS[shape, edge, 1] * along_y
        if outside > gap:
            face, gap = edge, outside
    nx, ny = NORMALS[shape, face, 0], NORMALS[shape, face, 1]
    if gap > 0:
        for end in range(2):
            along_x, along_y = x - CORNERS[shape, face + end, 0], y - CORNERS[shape, face + end, 1]
            if (nx * along_y - ny * along_x) * (2 * end - 1) > 0:
                gap = math.sqrt(along_x**2 + along_y**2)
                return gap, along_x / gap, along_y / gap
    return gap, nx, ny


@kernel
def _max_separation(body: Record, shape: int, other: Record, other_shape: int) -> tuple[float, int]:
    """The separating-axis test: the largest separation from another polygon, and the face that gives it."""
    face, gap = 0, -math.inf
    for edge in range(CORNER_COUNTS[shape]):
        nx, ny = rotated(body, NORMALS[shape, edge, 0], NORMALS[shape, edge, 1])
        x, y = to_world(body, CORNERS[shape, edge, 0], CORNERS[shape, edge, 1])
        outside = -extent(other, other_shape, -nx, -ny) - nx * x - ny * y
        if outside > gap:
            face, gap = edge, outside
    return gap, face


@kernel
def distance(ground: Record, solid: int, body: Record) -> tuple[float, float, float]:
    """From a wall or goal to a body, without skin or radius, and the direction towards the body."""
    if body.shape == PUCK_SHAPE:
        return distance_to_point(solid, body.x, body.y)
    gap, face = _max_separation(ground, solid, body, body.shape)
    own_gap, own_face = _max_separation(body, body.shape, ground, solid)
    if own_gap <= gap:
        return gap, NORMALS[solid, face, 0], NORMALS[solid, face, 1]
    nx, ny = rotated(body, NORMALS[body.shape, own_face, 0], NORMALS[body.shape, own_face, 1])
    return own_gap, -nx, -ny


@kernel
def collide_puck(bodies: NDArray[Any], first: int, shape: int, second: int, contact: Record) -> bool:
    """Whether a polygon touches the puck. If so, `contact` says where."""
    body, puck = bodies[first], bodies[second]
    x, y = to_local(body, puck.x, puck.y)
    gap, nx, ny = distance_to_point(shape, x, y)
    contact.first, contact.second = first, second
    contact.normal_x, contact.normal_y = nx, ny
    contact.plane_x, contact.plane_y = x - gap * nx, y - gap * ny
    contact.corner_x = contact.corner_y = 0.0
    return bool(gap <= body.radius + puck.radius)


@kernel
def collide_racket(
    bodies: NDArray[Any], first: int, shape: int, second: int, contacts: Contacts, count: int
) -> int:
    """Adds the two points or fewer at which a polygon touches a racket, and returns the new count."""
    other_shape, margin = bodies[second].shape, bodies[first].radius + bodies[second].radius
    gap, face = _max_separation(bodies[first], shape, bodies[second], other_shape)
    if gap > margin:
        return count
    other_gap, other_face = _max_separation(bodies[second], other_shape, bodies[first], shape)
    if other_gap > margin:
        return count
    if other_gap > gap + FACE_PREFERENCE:
        first, second, shape, other_shape, face = second, first, other_shape, shape, other_face
    body, other = bodies[first], bodies[second]
    nx, ny = rotated(body, NORMALS[shape, face, 0], NORMALS[shape, face, 1])
    edge, opposition = 0, math.inf
    for candidate in range(CORNER_COUNTS[other_shape]):
        x, y = rotated(other, NORMALS[other_shape, candidate, 0], NORMALS[other_shape, candidate, 1])
        if nx * x + ny * y < opposition:
            edge, opposition = candidate, nx * x + ny * y

    # The other's most opposed edge, cut down to the part that lies over the face.
    start_x, start_y = to_world(body, CORNERS[shape, face, 0], CORNERS[shape, face, 1])
    end_x, end_y = to_world(body, CORNERS[shape, face + 1, 0], CORNERS[shape, face + 1, 1])
    from_x, from_y = to_world(other, CORNERS[other_shape, edge, 0], CORNERS[other_shape, edge, 1])
    to_x, to_y = to_world(other, CORNERS[other_shape, edge + 1, 0], CORNERS[other_shape, edge + 1, 1])
    low, high = nx * start_y - ny * start_x - margin, nx * end_y - ny * end_x + margin
    along_from, along_to = nx * from_y - ny * from_x, nx * to_y - ny * to_x
    if max(along_from, along_to) < low or min(along_from, along_to) > high:
        return count
    for along in (along_from, along_to):
        share = (min(max(along, low), high) - along_from) / (along_to - along_from)
        x, y = from_x + share * (to_x - from_x), from_y + share * (to_y - from_y)
        if nx * (x - start_x) + ny * (y - start_y) <= margin and count < MAX_CONTACTS - 1:
            contact = contacts[count]
            contact.first, contact.second = first, second
            contact.normal_x, contact.normal_y = NORMALS[shape, face, 0], NORMALS[shape, face, 1]
            contact.plane_x, contact.plane_y = CORNERS[shape, face, 0], CORNERS[shape, face, 1]
            contact.corner_x, contact.corner_y = to_local(other, x, y)
            count += 1
    return count
