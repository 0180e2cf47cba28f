"""Moves one game's bodies through a step, in the order that the official game's Box2D does."""

from __future__ import annotations

import math
from typing import Any

from numpy.typing import NDArray

from engines.common.compiling import kernel, non_literal
from engines.envs.hockey.geometry import (
    MAX_CONTACTS,
    Contacts,
    collide_puck,
    collide_racket,
    distance,
    extent,
    set_angle,
)
from engines.envs.hockey.rink import (
    BOUNDS,
    FIRST_GOAL,
    GROUND,
    HALF_LENGTH,
    HALF_WIDTH,
    PUCK,
    RACKET_SHAPE,
    SKIN,
    STEP_SECONDS,
    Record,
)
from engines.envs.hockey.solver import SLOP, solve_positions, solve_velocities

Bodies = NDArray[Any]
FRICTION_ROOTS = (1.0, 1.0, math.sqrt(0.1), math.sqrt(0.1))  # by body; a pair's is their product
PUCK_RESTITUTION = 0.95
MAX_TRANSLATION, MAX_ROTATION = 2.0, math.pi / 2
MAX_IMPACTS, IMPACT_TOLERANCE = 9, SLOP / 4
REST_SPEED, REST_SPIN, REST_SECONDS = 0.01, math.radians(2), 0.5


@kernel
def _solids_in_reach(body: Record, index: int) -> int:
    """A bit for each wall or goal that the body may have met since its start. Goals let the puck through."""
    left, right = min(body.x, body.start_x) - body.reach, max(body.x, body.start_x) + body.reach
    low, high = min(body.y, body.start_y) - body.reach, max(body.y, body.start_y) + body.reach
    near = 0
    if max(-left, right) > HALF_LENGTH or max(-low, high) > HALF_WIDTH:
        for solid in range(FIRST_GOAL if index == PUCK else RACKET_SHAPE):
            beside = right < BOUNDS[solid, 0] or left > BOUNDS[solid, 2]
            if not (beside or high < BOUNDS[solid, 1] or low > BOUNDS[solid, 3]):
                near |= 1 << solid
    return near


@kernel
def _collide(bodies: Bodies, first: int, shape: int, second: int, contacts: Contacts, count: int) -> int:
    if second != PUCK:
        added = collide_racket(bodies, first, shape, second, contacts, count)
    else:
        added = min(count + collide_puck(bodies, first, shape, second, contacts[count]), MAX_CONTACTS - 1)
    for index in range(count, added):
        contacts[index].friction = FRICTION_ROOTS[first] * FRICTION_ROOTS[second]
        contacts[index].restitution = PUCK_RESTITUTION if second == PUCK else 0.0
    return added


@kernel
def _collide_solids(bodies: Bodies, index: int, contacts: Contacts, count: int) -> int:
    body = bodies[index]
    body.start_x, body.start_y, body.start_angle = body.x, body.y, body.angle
    near = _solids_in_reach(body, index)
    if near:
        for solid in range(RACKET_SHAPE):
            if near >> solid & 1:
                count = _collide(bodies, non_literal(GROUND), solid, index, contacts, count)
    return count


@kernel
def find_contacts(bodies: Bodies, contacts: Contacts) -> tuple[int, int]:
    """How many contacts there are, and a bit for each racket that touches the puck."""
    count = touching = non_literal(0)
    for second in range(PUCK + 1):
        count = _collide_solids(bodies, second, contacts, count)
        for first in range(second):
            one, other = bodies[first], bodies[second]
            if (one.x - other.x) ** 2 + (one.y - other.y) ** 2 < (one.reach + other.reach) ** 2:
                before, count = count, _collide(bodies, first, one.shape, second, contacts, count)
                touching |= (second == PUCK and count > before) << first
    return count, touching


@kernel
def _advance(body: Record, index: int, seconds: float) -> None:
    move, rotation = seconds**2 * (body.vx**2 + body.vy**2), seconds * abs(body.spin)
    if move > MAX_TRANSLATION**2:
        body.vx *= MAX_TRANSLATION / math.sqrt(move)
        body.vy *= MAX_TRANSLATION / math.sqrt(move)
    if rotation > MAX_ROTATION:
        body.spin *= MAX_ROTATION / rotation
    body.x += seconds * body.vx
    body.y += seconds * body.vy
    if index != PUCK:
        set_angle(body, body.angle + seconds * body.spin)


@kernel
def _rewind(body: Record, x: float, y: float, angle: float, fraction: float) -> None:
    """Puts the body a fraction of the way from its start to (x, y, angle)."""
    body.x, body.y = (
        body.start_x + fraction * (x - body.start_x),
        body.start_y + fraction * (y - body.start_y),
    )
    if angle != body.start_angle:
        set_angle(body, body.start_angle + fraction * (angle - body.start_angle))


@kernel
def _time_of_impact(ground: Record, solid: int, body: Record) -> float:
    """The time of impact with a solid, as a fraction of the body's move; 1 if there is none."""
    x, y, angle, cos, sin = body.x, body.y, body.angle, body.cos, body.sin
    target, fraction = max(SLOP, body.radius + SKIN - 3 * SLOP), 0.0
    for _ in range(20):
        _rewind(body, x, y, angle, fraction)
        gap, nx, ny = distance(ground, solid, body)
        body.x, body.y, body.angle, body.cos, body.sin = x, y, angle, cos, sin
        if gap < target + IMPACT_TOLERANCE:
            return fraction if gap > 0 or fraction > 0 else 1.0
        last_gap = -extent(body, body.shape, -nx, -ny) - extent(ground, solid, nx, ny)
        if last_gap > target - IMPACT_TOLERANCE:
            break
        fraction += (1 - fraction) * (gap - target) / (gap - last_gap)
    return 1.0


@kernel
def _bounce_off_solids(bodies: Bodies, index: int, contacts: Contacts) -> None:
    """Continuous collision: rewinds a body to its first impact, resolves it, and simulates the rest."""
    body, seconds = bodies[index], STEP_SECONDS
    for _ in range(MAX_IMPACTS):
        fraction = 1.0
        near = _solids_in_reach(body, index)
        if near:
            for solid in range(RACKET_SHAPE):
                if near >> solid & 1:
                    fraction = min(fraction, _time_of_impact(bodies[GROUND], solid, body))
        if fraction == 1.0:
            return
        _rewind(body, body.x, body.y, body.angle, fraction)
        count = _collide_solids(bodies, index, contacts, non_literal(0))
        solve_positions(bodies, contacts, count, 0.75, 1.5 * SLOP, non_literal(20))
        body.start_x, body.start_y, body.start_angle = body.x, body.y, body.angle
        solve_velocities(bodies, contacts, count)
        seconds *= 1 - fraction
        _advance(body, index, seconds)


@kernel
def _come_to_rest(body: Record) -> None:
    moving = body.vx**2 + body.vy**2 > REST_SPEED**2 or abs(body.spin) > REST_SPIN
    body.rest_seconds = 0.0 if moving else body.rest_seconds + STEP_SECONDS
    if body.rest_seconds >= REST_SECONDS:
        body.vx = body.vy = body.spin = body.rest_seconds = 0.0


@kernel
def move(bodies: Bodies, contacts: Contacts, count: int) -> None:
    """The rest of a step, once contacts are found and forces applied."""
    if count:
        solve_velocities(bodies, contacts, count)
    for index in range(PUCK + 1):
        _advance(bodies[index], index, STEP_SECONDS)
    if count:
        solve_positions(bodies, contacts, count, 0.2, 3 * SLOP, non_literal(60))
    for index in range(PUCK + 1):
        _come_to_rest(bodies[index])
        _bounce_off_solids(bodies, index, contacts)
