"""The rules of play, for many games at once. Observations and actions are in each player's own frame."""

from __future__ import annotations

import math
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.common.compiling import entry_kernel, kernel
from engines.envs.hockey.geometry import Contacts, distance_to_point, set_angle
from engines.envs.hockey.physics import Bodies, find_contacts, move
from engines.envs.hockey.rink import (
    FIRST_GOAL,
    HALF_LENGTH,
    PUCK,
    PUCK_RADIUS,
    RACKET_CENTRE,
    RACKET_INERTIA,
    RACKET_MASS,
    SKIN,
    STEP_SECONDS,
    Record,
)
from engines.envs.randomness import Generator, uniform

Floats = NDArray[np.float32]
OBSERVATIONS, ACTIONS = 18, 4
GOAL_REWARD = 10.0
FORCE, TORQUE = 6000.0, 400.0
ACCELERATION = FORCE * STEP_SECONDS / RACKET_MASS  # in one step, at full force
DAMPING, SPIN_DAMPING = 5.0, 2.0  # of a racket within its limits
MAX_SPEED, MAX_ANGLE = 10.0, math.pi / 3
FAST_PUCK, SHOT_SPEED, HOLD_STEPS = 25.0, 60.0, 15
# The factors that reflect an observation and an action in the rink's long axis.
MIRRORED_OBSERVATION = np.array([*(1, -1, -1) * 4, 1, -1, 1, -1, 1, 1], np.float32)
MIRRORED_ACTION = np.array([1, -1, -1, 1], np.float32)
_SWAPPED = [*range(6, 12), *range(6), *range(12, 16), 17, 16]
_TURNED = np.array([*(-1, -1, 1) * 4, -1, -1, -1, -1, 1, 1], np.float32)


class Mode(Enum):
    NORMAL = 0
    TRAIN_SHOOTING = 1
    TRAIN_DEFENSE = 2


def time_limit(mode: Mode) -> int:
    """A game without a goal is drawn one step after this."""
    return 250 if mode is Mode.NORMAL else 80


GAME = np.dtype(
    [
        ("timers", np.float64, 2),
        ("launch", np.float64, 2),  # what the next step adds to the puck's velocity
        ("touching", np.int64),  # a bit for each racket on the puck
        ("time", np.int64),
        ("winner", np.int64),  # 1 for player one, -1 for player two
        ("over", np.bool_),
    ],
    align=True,
)


@kernel
def _origin(racket: Record) -> tuple[float, float]:
    return racket.x - RACKET_CENTRE * racket.cos, racket.y - RACKET_CENTRE * racket.sin


@kernel
def _clip_unit(value: float) -> float:
    return min(max(value, -1.0), 1.0)


@kernel
def _drive(racket: Record, ax: float, ay: float) -> tuple[float, float, float]:
    """The velocity that a racket's force would add, and its damping. Stops it at the edges of its half."""
    sign = racket.facing
    x, y = _origin(racket)
    x, y, vx, vy = sign * x, sign * y, sign * racket.vx, sign * racket.vy
    dx, dy, damping = ACCELERATION * _clip_unit(ax), ACCELERATION * _clip_unit(ay), 20.0
    if x > -0.5:
        dx = -(2 * max(vx, 0.0) + x * vx)
    elif vx**2 + vy**2 < MAX_SPEED**2:
        damping = DAMPING
    elif (vx + dx) ** 2 + (vy + dy) ** 2 >= vx**2 + vy**2:
        return 0.0, 0.0, damping
    if (x < -3.5 and dx < 0) or (x > 0 and dx > 0):
        dx = racket.vx = 0.0
    if abs(y) > 2.8 and y * dy > 0:
        dy = racket.vy = 0.0
    return sign * dx, sign * dy, damping


@kernel
def _apply_torque(racket: Record, command: float) -> None:
    torque, damping = TORQUE * _clip_unit(command), SPIN_DAMPING
    if abs(racket.angle) > MAX_ANGLE:
        outward = racket.spin if racket.angle * racket.spin > 0 else 0.0
        torque, damping = -290 * (racket.angle + outward), 10.0
    racket.spin = (racket.spin + STEP_SECONDS * torque / RACKET_INERTIA) * (1 - STEP_SECONDS * damping)


@kernel
def _accelerate(body: Record, dx: float, dy: float, damping: float) -> None:
    body.vx = (body.vx + dx) * (1 - STEP_SECONDS * damping)
    body.vy = (body.vy + dy) * (1 - STEP_SECONDS * damping)


@kernel
def _hold_puck(game: Record, side: int, racket: Record, puck: Record, shoot: float) -> None:
    puck.x, puck.y = _origin(racket)
    puck.vx, puck.vy = racket.vx, racket.vy
    game.timers[side] -= 1
    if game.timers[side] == 1 or shoot > 0.5:
        game.timers[side] = 0
        game.launch[0] += SHOT_SPEED * racket.cos
        game.launch[1] += SHOT_SPEED * racket.sin


@kernel
def _step(game: Record, bodies: Bodies, actions: Floats, keep_mode: bool, contacts: Contacts) -> None:
    puck = bodies[PUCK]
    drives = _drive(bodies[0], actions[0, 0], actions[0, 1]), _drive(bodies[1], actions[1, 0], actions[1, 1])
    puck_damping = 10.0 if puck.vx**2 + puck.vy**2 > FAST_PUCK**2 else 0.05
    for side in range(2):
        if keep_mode and game.timers[side] > 1:
            _hold_puck(game, side, bodies[side], puck, actions[side, 3])

    count, touching = find_contacts(bodies, contacts)
    for side in range(2):
        racket, new_contact = bodies[side], (touching & ~game.touching) >> side & 1
        if keep_mode and new_contact and game.timers[side] == 0 and racket.facing * puck.vx < 0.1:
            game.timers[side] = HOLD_STEPS
        near_goal = -racket.facing * puck.x > HALF_LENGTH - PUCK_RADIUS
        if near_goal and distance_to_point(FIRST_GOAL + side, puck.x, puck.y)[0] < PUCK_RADIUS + SKIN:
            game.winner = 2 * side - 1
        _accelerate(racket, *drives[side])
        _apply_torque(racket, actions[side, 2])
    game.touching = touching
    _accelerate(puck, game.launch[0], game.launch[1], puck_damping)
    game.launch[0] = game.launch[1] = 0.0
    move(bodies, contacts, count)


@kernel
def _observe(game: Record, bodies: Bodies, obs: Floats) -> None:
    puck = bodies[PUCK]
    for side in range(2):
        sign = bodies[side].facing
        for player in range(2):
            racket, at = bodies[side ^ player], 6 * player
            x, y = _origin(racket)
            obs[side, at], obs[side, at + 1], obs[side, at + 2] = sign * x, sign * y, racket.angle
            obs[side, at + 3], obs[side, at + 4] = sign * racket.vx, sign * racket.vy
            obs[side, at + 5], obs[side, 16 + player] = racket.spin, game.timers[side ^ player]
        obs[side, 12], obs[side, 13] = sign * puck.x, sign * puck.y
        obs[side, 14], obs[side, 15] = sign * puck.vx, sign * puck.vy


@entry_kernel
def step(
    games: NDArray[Any],
    bodies: Bodies,
    actions: Floats,
    keep_mode: bool,
    limit: int,
    contacts: Contacts,
    observations: Floats,
) -> None:
    """Advances every game that is not over."""
    for index in range(len(games)):
        game = games[index]
        if not game.over:
            _step(game, bodies[index], actions[index], keep_mode, contacts)
            game.time += 1
            game.over = game.winner != 0 or game.time > limit
            _observe(game, bodies[index], observations[index])


@kernel
def _place(body: Record, x: float, y: float, angle: float, vx: float, vy: float, spin: float) -> None:
    set_angle(body, angle)
    offset = RACKET_CENTRE if body.radius == SKIN else 0.0
    body.x, body.y = x + offset * body.cos, y + offset * body.sin
    body.vx, body.vy, body.spin, body.rest_seconds = vx, vy, spin, 0.0


@kernel
def place(game: Record, bodies: Bodies, state: NDArray[Any], observations: Floats) -> None:
    """Takes player one's observation as the state. The puck's spin, the time and contacts stay."""
    for side in range(2):
        own = state[6 * side :]
        _place(bodies[side], own[0], own[1], own[2], own[3], own[4], own[5])
        game.timers[side] = state[16 + side]
    _place(bodies[PUCK], state[12], state[13], 0.0, state[14], state[15], bodies[PUCK].spin)
    _observe(game, bodies, observations)


@entry_kernel
def set_state(games: NDArray[Any], bodies: Bodies, states: NDArray[np.float64], observations: Floats) -> None:
    for index in range(len(games)):
        place(games[index], bodies[index], states[index], observations[index])


@entry_kernel
def reset(
    games: NDArray[Any],
    bodies: Bodies,
    which: NDArray[np.int64],
    servers: NDArray[np.int64],
    mode: int,
    generator: Generator,
    observations: Floats,
) -> None:
    for row in range(len(which)):
        index = which[row]
        game = games[index]
        game.timers[0] = game.timers[1] = game.launch[0] = game.launch[1] = 0.0
        game.touching = game.time = game.winner = 0
        game.over = False
        opponent_x, opponent_y = 3.0, 0.0
        if mode != Mode.NORMAL.value:
            opponent_x, opponent_y = uniform(generator, -1 / 3, 14 / 3), uniform(generator, -2.0, 2.0)
        if mode == Mode.TRAIN_DEFENSE.value:
            x, y = uniform(generator, 0.0, 10 / 3), uniform(generator, -3.2, 3.2)
            heading = math.atan2(uniform(generator, -0.75, 0.75) - y, -5 - x)
            game.launch[0], game.launch[1] = SHOT_SPEED * math.cos(heading), SHOT_SPEED * math.sin(heading)
        else:
            half = 1 if mode == Mode.NORMAL.value and servers[row] == 1 else -1
            x, y = half * uniform(generator, 1.0, 2.0), uniform(generator, -1.0, 1.0)
        _place(bodies[index, 0], -3.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        _place(bodies[index, 1], opponent_x, opponent_y, 0.0, 0.0, 0.0, 0.0)
        _place(bodies[index, PUCK], x, y, 0.0, 0.0, 0.0, 0.0)
        _observe(game, bodies[index], observations[index])


def other_view(observations: Floats) -> Floats:
    """What the other player observes."""
    return np.asarray(observations[..., _SWAPPED] * _TURNED)


def closeness(observations: NDArray[Any], limit: int) -> NDArray[Any]:
    """The official penalty for distance from the puck while it is in one's own half and not leaving."""
    puck_distance = np.hypot(
        observations[..., 12] - observations[..., 0], observations[..., 13] - observations[..., 1]
    )
    return np.where(
        (observations[..., 12] < 0) & (observations[..., 14] <= 0), -14.4 / limit * puck_distance, 0.0
    )
