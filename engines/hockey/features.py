"""Observation scaling and derived features. Checkpoints depend on every number here, so none may change."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from engines.common.compiling import entry_kernel, kernel
from engines.envs.hockey.rules import ACTIONS, SHOT_SPEED, Floats

_RACKET_SCALES = (2.5, 1.5, 0.7, 5.0, 5.0, 8.0)
SCALES = np.array([*_RACKET_SCALES, *_RACKET_SCALES, 2.5, 1.5, 15.0, 10.0, 10.0, 10.0], np.float32)
NUM_DERIVED = 16
PUCK_WALL, PUCK_GOAL, GOAL_MOUTH = 3.11, 3.86, 1.05  # as far as the puck's centre gets
WALL_RESTITUTION = 0.95
WALL_FRICTION = 0.195  # tangential speed lost per unit of normal speed
RACKET_BLOCK_RADIUS = 0.62


@kernel
def _crossing_y(x: float, y: float, vx: float, vy: float, line: float) -> float:
    """Where a puck would cross a line of constant x, after its bounces off the side walls."""
    ahead, slope = abs(line - x), vy / abs(vx)
    for _ in range(3):
        wall = math.copysign(PUCK_WALL, slope)
        if slope == 0 or abs(y + slope * ahead) <= PUCK_WALL:
            return y + slope * ahead
        ahead, y = ahead - max((wall - y) / slope, 0.0), wall
        slope *= -WALL_RESTITUTION / max(1 - WALL_FRICTION * abs(slope), 2 / 3)
    return 0.0


@kernel
def _aim(obs: Floats, slope: float) -> float:
    """Which way to turn for a shot of this slope, allowing for the racket's own drift and spin."""
    return math.tanh(4 * (math.atan(slope) - obs[4] / SHOT_SPEED - obs[2] - 0.04 * obs[5]))


@kernel
def _shot_crossing_y(obs: Floats, at: int, sign: float, line: float) -> float:
    """Where a shot taken now by the racket at `obs[at]` would cross a line of constant x."""
    vx = max(SHOT_SPEED * math.cos(obs[at + 2]) + sign * obs[at + 3], 5.0)
    vy = sign * SHOT_SPEED * math.sin(obs[at + 2]) + obs[at + 4]
    return _crossing_y(float(obs[at]), float(obs[at + 1]), sign * vx, vy, float(line))


@entry_kernel
def _derive(observations: Floats, derived: Floats) -> None:
    for game in range(len(observations)):
        obs, out = observations[game], derived[game]
        x, y, puck_x, puck_y = float(obs[0]), float(obs[1]), float(obs[12]), float(obs[13])
        puck_vx, puck_vy = float(obs[14]), float(obs[15])
        out[0], out[1] = (puck_x - x) / 2.5, (puck_y - y) / 1.5
        out[2], out[3] = math.tanh(puck_x - x), math.tanh(2 * (puck_y - y))

        landing = _shot_crossing_y(obs, 0, 1.0, PUCK_GOAL)
        clearance = _shot_crossing_y(obs, 0, 1.0, obs[6]) - obs[7]
        out[4], out[5] = landing / 1.5, math.tanh(3 * (GOAL_MOUTH - abs(landing)))
        margin = min(GOAL_MOUTH - abs(landing), abs(clearance) - RACKET_BLOCK_RADIUS)
        out[6], out[7] = math.tanh(clearance), 1 + math.tanh(5 * margin + 0.3)

        out[8] = out[9] = out[10] = 0.0
        if obs[17] > 0:
            out[8], out[9] = (
                (_shot_crossing_y(obs, 6, -1.0, x) - y) / 1.5,
                _shot_crossing_y(obs, 6, -1.0, -PUCK_GOAL) / 1.5,
            )
        elif puck_vx < -0.5 and obs[16] == 0:
            out[8] = (_crossing_y(puck_x, puck_y, puck_vx, puck_vy, min(x + 0.3, puck_x)) - y) / 1.5
            out[9] = _crossing_y(puck_x, puck_y, puck_vx, puck_vy, -PUCK_GOAL) / 1.5
            out[10] = 1 / (1 + 4 * max(puck_x - x, 0.0) / -puck_vx)
        out[11], out[12], out[13] = obs[16] > 0, obs[17] > 0, math.tanh(puck_vx / 2)

        # How far to turn to aim at the corner that is left open, directly and off the nearer wall.
        corner, ahead = -0.88 * math.tanh(10 * (obs[7] - 0.1 * y)), max(PUCK_GOAL - x, 1.0)
        back = PUCK_WALL - 0.6
        banked = (PUCK_WALL - abs(y) + back / WALL_RESTITUTION) / (
            ahead + back * WALL_FRICTION / WALL_RESTITUTION
        )
        out[14], out[15] = _aim(obs, (corner - y) / ahead), _aim(obs, math.copysign(banked, y))


class Inputs:
    """Turns raw observations into a network's inputs, as a config's `env` table says."""

    def __init__(self, env: dict[str, Any]) -> None:
        self.observed, self.action_size = (18, ACTIONS) if env["keep_mode"] else (16, ACTIONS - 1)
        self.size = self.observed + (NUM_DERIVED if env["derived_inputs"] else 0)

    def __call__(self, observations: Floats) -> Floats:
        scaled = observations[:, : self.observed] / SCALES[: self.observed]
        if self.size == self.observed:
            return scaled
        derived = np.empty((len(observations), NUM_DERIVED), np.float32)
        _derive(np.ascontiguousarray(observations), derived)
        return np.concatenate([scaled, derived], axis=1)
