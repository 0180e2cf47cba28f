"""The value network's inputs. Checkpoints depend on every number here, so none may change.

A position is worth as much as its mirror image, and the opposite to the other player. So the network
sees only one of each four: the receiver's view, with the puck in the upper half. The receiver is the player
whom the puck is coming to. A held puck is shown as the shot that its holder could take now.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from engines.common.compiling import entry_kernel, kernel
from engines.common.interfaces import Floats
from engines.envs.hockey.rink import STEP_SECONDS
from engines.envs.hockey.rules import FAST_PUCK, HOLD_STEPS, SHOT_SPEED
from engines.hockey.features import (
    GOAL_MOUTH,
    PUCK_GOAL,
    PUCK_WALL,
    RACKET_BLOCK_RADIUS,
    WALL_FRICTION,
    WALL_RESTITUTION,
)

FEATURES = 48
FORESIGHT_SECONDS = 0.25
GOALKEEPER_X = -3.3
MAX_FLIGHT_STEPS = 60.0


class Body(NamedTuple):
    x: float
    y: float
    angle: float
    vx: float
    vy: float
    spin: float


@kernel
def frame(obs: Floats) -> tuple[float, float]:
    """1 if the observer is the receiver and else -1, and the factor of y in the network's view."""
    if obs[16] > 0 or obs[17] > 0:
        side, y = (-1.0, obs[1]) if obs[16] > 0 else (1.0, obs[7])
    else:
        side, y = 1.0 if obs[12] + FORESIGHT_SECONDS * obs[14] < 0 else -1.0, obs[13]
    return side, -1.0 if y < 0 else 1.0


@kernel
def _racket(obs: Floats, at: int, side: float, flip: float) -> Body:
    turn = side * flip
    return Body(
        side * obs[at],
        flip * obs[at + 1],
        turn * obs[at + 2],
        side * obs[at + 3],
        flip * obs[at + 4],
        turn * obs[at + 5],
    )


@kernel
def _squash(x: float) -> float:
    return x / (1 + abs(x))


@kernel
def _crossing(puck: Body, line: float) -> tuple[float, float, float]:
    """Where an incoming puck would cross a line of constant x, after how many steps, and its slope there."""
    speed = math.sqrt(puck.vx**2 + puck.vy**2)
    # A fast puck is braked to a cruising speed within three steps, and gains this much on one that cruises.
    lead = (max(speed - FAST_PUCK, 0.0) / 37) ** 2 * -puck.vx / speed
    pace = -puck.vx * STEP_SECONDS * min(1.0, (FAST_PUCK - 0.5) / speed)
    y, slope, ahead = puck.y, puck.vy / -puck.vx, max(puck.x - line, 0.0)
    steps = -min(lead, 0.6 * ahead) / pace
    for _ in range(3):
        if abs(y + slope * ahead) <= PUCK_WALL:
            return y + slope * ahead, min(steps + ahead / pace, MAX_FLIGHT_STEPS), slope
        wall, kept = math.copysign(PUCK_WALL, slope), max(1 - WALL_FRICTION * abs(slope), 2 / 3)
        part = min(max((wall - y) / slope, 0.0), ahead)
        steps, ahead, y = steps + part / pace, ahead - part, wall
        slope, pace = slope * -WALL_RESTITUTION / kept, pace * kept
    return y, MAX_FLIGHT_STEPS, slope


@kernel
def _describe_save(racket: Body, puck: Body, line: float, on_target: float, out: Floats) -> None:
    """Whether the racket can get in front of the puck before it crosses this line."""
    y, steps, slope = _crossing(puck, line)
    coasting = steps / (1 + steps / 14)
    miss = y - racket.y - racket.vy * STEP_SECONDS * coasting * 0.95
    reach = 0.021 * (steps + 1) * coasting
    beyond = _squash(3 * (abs(miss) - reach - RACKET_BLOCK_RADIUS))
    out[0], out[1], out[2] = _squash(y - racket.y) * 1.5, _squash(1.5 * miss) * 1.5, beyond
    out[3], out[4], out[5] = 8 / (4 + steps), on_target * (1 + beyond) * 1.5, _squash(slope) * 1.5


@kernel
def _describe_racket(racket: Body, puck: Body, home: float, out: Floats) -> None:
    out[0], out[1], out[2] = (racket.x - home) / 1.1, racket.y / 1.2, racket.angle / 0.55
    out[3], out[4], out[5] = racket.vx / 4.5, racket.vy / 4.5, racket.spin / 6
    dx, dy = puck.x - racket.x, puck.y - racket.y
    near = 1 / (1 + 1.5 * (dx**2 + dy**2))
    out[6], out[7], out[8] = 3 * dx * near, 3 * dy * near, 2 * near


@kernel
def describe_position(obs: Floats, side: float, flip: float, out: Floats) -> None:
    receiver = _racket(obs, 0 if side > 0 else 6, side, flip)
    sender = _racket(obs, 6 if side > 0 else 0, side, flip)
    timer = obs[17] if side > 0 else obs[16]
    if timer > 0:
        cos, sin = -math.cos(sender.angle), -math.sin(sender.angle)
        vx, vy = sender.vx + SHOT_SPEED * cos, sender.vy + SHOT_SPEED * sin
        puck = Body(sender.x, sender.y, 0.0, vx, vy, 0.0)
    else:
        puck = Body(side * obs[12], flip * obs[13], 0.0, side * obs[14], flip * obs[15], 0.0)
    _describe_racket(receiver, puck, -2.6, out)
    _describe_racket(sender, puck, 2.4, out[9:])
    out[18], out[19], out[20], out[21] = puck.x / 2.2, puck.y - 1, (puck.vx + 25) / 20, puck.vy / 18
    out[22], out[23] = _squash(puck.vx / 3) * 1.5 + 1, _squash(puck.vy / 3)
    out[24], out[25] = 1.0 if timer > 0 else -1.0, 2.5 * timer / HOLD_STEPS - 0.6
    out[26] = 4 / timer if timer > 0 else 0.0
    out[27], out[28] = _squash(2 * (puck.x - receiver.x)) - 0.6, _squash(2 * (puck.x + 3.5)) - 0.7
    for index in range(29, FEATURES):
        out[index] = 0.0
    if puck.vx < -0.5:
        landing, _, _ = _crossing(puck, -PUCK_GOAL)
        on_target = 0.5 + 0.5 * _squash(6 * (GOAL_MOUTH - abs(landing)))
        ahead, slope = puck.x + PUCK_GOAL, puck.vy / -puck.vx
        out[29], out[30], out[31] = landing / 1.5, 2 * on_target, _squash(2 * landing)
        # Where the shot would land if there were no side walls: now, and after two steps of turning.
        unfolded = puck.y + slope * ahead
        sweep = -2 * STEP_SECONDS * sender.spin * ahead * (1 + slope**2) if timer > 0 else 0.0
        out[32], out[33] = 4 * _squash(unfolded / 10), 4 * _squash((unfolded - sweep) / 10)
        out[34], out[35] = _squash(unfolded - sweep), _squash(abs(unfolded - sweep) - 2 * PUCK_WALL)
        _describe_save(receiver, puck, receiver.x + 0.3, on_target, out[36:])
        _describe_save(receiver, puck, GOALKEEPER_X, on_target, out[42:])


@entry_kernel
def describe(observations: Floats, features: Floats, sides: Floats) -> None:
    """`sides` gets the factor that turns the network's output into the observer's value."""
    for row in range(len(observations)):
        side, flip = frame(observations[row])
        describe_position(observations[row], side, flip, features[row])
        sides[row] = side
