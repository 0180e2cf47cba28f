"""Resolves contacts by sequential impulses: first velocities, then what overlap is left."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from engines.common.compiling import kernel
from engines.envs.hockey.geometry import Contacts, rotated, set_angle, to_world
from engines.envs.hockey.rink import GROUND, PUCK, Record

SLOP = 0.005  # overlap that is left alone, so that resting bodies keep touching
MAX_CORRECTION = 0.2
RESTITUTION_THRESHOLD = 1.0
VELOCITY_ITERATIONS, SETTLED_SPEED = 180, 1e-4


@kernel
def _locate(first: Record, second: Record, contact: Record) -> tuple[float, float, float]:
    """The corner's place and its distance from the plane. Leaves the normal in `contact`."""
    contact.nx, contact.ny = rotated(first, contact.normal_x, contact.normal_y)
    plane_x, plane_y = to_world(first, contact.plane_x, contact.plane_y)
    x, y = to_world(second, contact.corner_x, contact.corner_y)
    return x, y, (x - plane_x) * contact.nx + (y - plane_y) * contact.ny


@kernel
def _set_arms(first: Record, second: Record, contact: Record, x: float, y: float) -> None:
    contact.first_x, contact.first_y = x - first.x, y - first.y
    contact.second_x, contact.second_y = x - second.x, y - second.y


@kernel
def _levers(contact: Record, dx: float, dy: float) -> tuple[float, float]:
    return contact.first_x * dy - contact.first_y * dx, contact.second_x * dy - contact.second_y * dx


@kernel
def _effective_mass(first: Record, second: Record, contact: Record, dx: float, dy: float) -> float:
    """The effective mass at the contact point along a direction."""
    first_lever, second_lever = _levers(contact, dx, dy)
    turning = first.inverse_inertia * first_lever**2 + second.inverse_inertia * second_lever**2
    return float(1 / (first.inverse_mass + second.inverse_mass + turning))


@kernel
def _relative_speed(first: Record, second: Record, contact: Record, dx: float, dy: float) -> float:
    first_lever, second_lever = _levers(contact, dx, dy)
    linear = (second.vx - first.vx) * dx + (second.vy - first.vy) * dy
    return float(linear + second.spin * second_lever - first.spin * first_lever)


@kernel
def _apply_impulse(first: Record, second: Record, contact: Record, dx: float, dy: float) -> None:
    first_lever, second_lever = _levers(contact, dx, dy)
    first.vx -= first.inverse_mass * dx
    first.vy -= first.inverse_mass * dy
    first.spin -= first.inverse_inertia * first_lever
    second.vx += second.inverse_mass * dx
    second.vy += second.inverse_mass * dy
    second.spin += second.inverse_inertia * second_lever


@kernel
def solve_velocities(bodies: NDArray[Any], contacts: Contacts, count: int) -> None:
    for index in range(count):
        contact = contacts[index]
        first, second = bodies[contact.first], bodies[contact.second]
        x, y, gap = _locate(first, second, contact)
        midway = (first.radius - gap - second.radius) / 2
        _set_arms(first, second, contact, x + midway * contact.nx, y + midway * contact.ny)
        contact.normal_mass = _effective_mass(first, second, contact, contact.nx, contact.ny)
        contact.tangent_mass = _effective_mass(first, second, contact, contact.ny, -contact.nx)
        approach = -_relative_speed(first, second, contact, contact.nx, contact.ny)
        contact.bounce_speed = contact.restitution * approach if approach > RESTITUTION_THRESHOLD else 0.0
        contact.normal_impulse = contact.tangent_impulse = 0.0
    for _ in range(VELOCITY_ITERATIONS):
        residual = 0.0
        for index in range(count):
            contact = contacts[index]
            first, second, nx, ny = bodies[contact.first], bodies[contact.second], contact.nx, contact.ny
            max_friction = contact.friction * contact.normal_impulse
            wanted = contact.tangent_impulse - contact.tangent_mass * _relative_speed(
                first, second, contact, ny, -nx
            )
            tangent_change = min(max(wanted, -max_friction), max_friction) - contact.tangent_impulse
            _apply_impulse(first, second, contact, tangent_change * ny, -tangent_change * nx)
            shortfall = contact.bounce_speed - _relative_speed(first, second, contact, nx, ny)
            normal_change = max(contact.normal_mass * shortfall, -contact.normal_impulse)
            _apply_impulse(first, second, contact, normal_change * nx, normal_change * ny)
            contact.tangent_impulse += tangent_change
            contact.normal_impulse += normal_change
            residual += abs(tangent_change) / contact.tangent_mass + abs(normal_change) / contact.normal_mass
        if residual < SETTLED_SPEED:
            return


@kernel
def _shift(bodies: NDArray[Any], index: int, dx: float, dy: float, moment: float) -> None:
    body = bodies[index]
    body.x += body.inverse_mass * dx
    body.y += body.inverse_mass * dy
    if index != PUCK and index != GROUND and abs(moment) > 1e-12:
        set_angle(body, body.angle + body.inverse_inertia * moment)


@kernel
def solve_positions(
    bodies: NDArray[Any], contacts: Contacts, count: int, stiffness: float, tolerance: float, iterations: int
) -> None:
    """Each pass takes away a share of every overlap, until none is deeper than the tolerance."""
    for _ in range(iterations):
        deepest = 0.0
        for index in range(count):
            contact = contacts[index]
            first, second = bodies[contact.first], bodies[contact.second]
            x, y, gap = _locate(first, second, contact)
            overlap = first.radius + second.radius - gap
            deepest = max(deepest, overlap)
            if overlap > SLOP:
                _set_arms(first, second, contact, x, y)
                mass = _effective_mass(first, second, contact, contact.nx, contact.ny)
                push = mass * min(stiffness * (overlap - SLOP), MAX_CORRECTION)
                dx, dy = push * contact.nx, push * contact.ny
                first_lever, second_lever = _levers(contact, dx, dy)
                _shift(bodies, contact.first, -dx, -dy, -first_lever)
                _shift(bodies, contact.second, dx, dy, second_lever)
        if deepest <= tolerance:
            return
