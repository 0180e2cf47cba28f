"""Hockey's observations and actions, for a policy that leaves the lab."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor

from engines.checkpoints import Checkpoint
from engines.common.interfaces import Config, Floats
from engines.envs.hockey.rules import OBSERVATIONS, SHOT_SPEED
from engines.gym.actions import Actions
from engines.gym.observations import Observations
from engines.hockey.features import (
    GOAL_MOUTH,
    PUCK_GOAL,
    PUCK_WALL,
    RACKET_BLOCK_RADIUS,
    SCALES,
    WALL_FRICTION,
    WALL_RESTITUTION,
    Inputs,
)
from engines.hockey.players import load_player
from engines.runtime import JobError


def hockey_codecs(env: dict[str, Any]) -> tuple[Observations, Actions]:
    inputs = Inputs(env)
    return HockeyObservations(inputs), Actions(Box(-1, 1, (inputs.action_size,), np.float32))


class LookaheadAgent:
    state_size = 0

    def __init__(self, checkpoint: Checkpoint, config: Config) -> None:
        keep_mode = config["env"]["keep_mode"]
        observations, actions = hockey_codecs({"keep_mode": keep_mode, "derived_inputs": False})
        self.observation_space, self.action_space = observations.space, actions.space
        self._policy = load_player(str(checkpoint.path), action_repeat=1).make_policy(1, 0, keep_mode)

    def decide(
        self, observations: Sequence[Any], state: Floats, deterministic: bool
    ) -> tuple[Floats, Floats]:
        count, given = len(observations), np.array(observations, np.float32)
        padded = np.pad(given, ((0, 0), (0, OBSERVATIONS - given.shape[1])))
        actions = self._policy.act(padded, np.arange(count), np.zeros(count, bool))
        return actions[:, : self.action_space.shape[0]], state

    def graph(self) -> NoReturn:
        raise JobError(
            "this player looks ahead through the simulator, which ONNX cannot hold; use lab.load_policy"
        )


class HockeyObservations(Observations):
    def __init__(self, inputs: Inputs) -> None:
        super().__init__(Box(-np.inf, np.inf, (inputs.observed,), np.float32))
        self._inputs, self.size = inputs, inputs.size

    def encode(self, observations: Sequence[Any]) -> Floats:
        return self._inputs(np.array(observations, np.float32))

    def encode_tensors(self, parts: Sequence[Tensor]) -> Tensor:
        (observations,) = parts
        scaled = observations / torch.from_numpy(SCALES[: self._inputs.observed])
        return (
            scaled if self.size == self._inputs.observed else torch.cat([scaled, _derived(observations)], 1)
        )


def _derived(observations: Tensor) -> Tensor:
    """The features of `features._derive`, without its branches. A test holds the two to the same numbers."""
    obs = observations.unbind(1)
    x, y, puck_x, puck_y, puck_vx, puck_vy = obs[0], obs[1], obs[12], obs[13], obs[14], obs[15]
    landing, clearance = _shot_crossing_y(obs, 0, 1, PUCK_GOAL), _shot_crossing_y(obs, 0, 1, obs[6]) - obs[7]
    margin = torch.minimum(GOAL_MOUTH - landing.abs(), clearance.abs() - RACKET_BLOCK_RADIUS)

    held = obs[17] > 0
    incoming = ~held & (puck_vx < -0.5) & (obs[16] == 0)
    puck = puck_x, puck_y, puck_vx.clamp(max=-0.5), puck_vy

    def threat(from_shot: Tensor, from_puck: Tensor) -> Tensor:
        return torch.where(held, from_shot, from_puck * incoming) / 1.5

    corner, ahead = -0.88 * torch.tanh(10 * (obs[7] - 0.1 * y)), (PUCK_GOAL - x).clamp(min=1)
    back = PUCK_WALL - 0.6
    banked = (PUCK_WALL - y.abs() + back / WALL_RESTITUTION) / (
        ahead + back * WALL_FRICTION / WALL_RESTITUTION
    )
    features = [
        (puck_x - x) / 2.5,
        (puck_y - y) / 1.5,
        torch.tanh(puck_x - x),
        torch.tanh(2 * (puck_y - y)),
        landing / 1.5,
        torch.tanh(3 * (GOAL_MOUTH - landing.abs())),
        torch.tanh(clearance),
        1 + torch.tanh(5 * margin + 0.3),
        threat(_shot_crossing_y(obs, 6, -1, x) - y, _crossing_y(*puck, torch.minimum(x + 0.3, puck_x)) - y),
        threat(_shot_crossing_y(obs, 6, -1, -PUCK_GOAL), _crossing_y(*puck, -PUCK_GOAL)),
        incoming / (1 + 4 * (puck_x - x).clamp(min=0) / -puck[2]),
        (obs[16] > 0).float(),
        held.float(),
        torch.tanh(puck_vx / 2),
        _aim(obs, (corner - y) / ahead),
        _aim(obs, _with_sign_of(y, banked.abs())),
    ]
    return torch.stack(features, 1)


def _crossing_y(x: Tensor, y: Tensor, vx: Tensor, vy: Tensor, line: Tensor | float) -> Tensor:
    ahead, slope = (line - x).abs(), vy / vx.abs()
    crossing, found = torch.zeros_like(y), torch.zeros_like(y, dtype=torch.bool)
    for _ in range(3):
        direct, wall = y + slope * ahead, _with_sign_of(slope, torch.full_like(y, PUCK_WALL))
        arrives = (slope == 0) | (direct.abs() <= PUCK_WALL)
        crossing, found = torch.where(arrives & ~found, direct, crossing), found | arrives
        ahead, y = ahead - ((wall - y) / slope).clamp(min=0), wall
        slope = slope * -WALL_RESTITUTION / (1 - WALL_FRICTION * slope.abs()).clamp(min=2 / 3)
    return crossing


def _shot_crossing_y(obs: Sequence[Tensor], at: int, sign: int, line: Tensor | float) -> Tensor:
    vx = (SHOT_SPEED * obs[at + 2].cos() + sign * obs[at + 3]).clamp(min=5)
    return _crossing_y(
        obs[at], obs[at + 1], sign * vx, sign * SHOT_SPEED * obs[at + 2].sin() + obs[at + 4], line
    )


def _aim(obs: Sequence[Tensor], slope: Tensor) -> Tensor:
    return torch.tanh(4 * (slope.atan() - obs[4] / SHOT_SPEED - obs[2] - 0.04 * obs[5]))


def _with_sign_of(source: Tensor, size: Tensor) -> Tensor:
    """Player two sees a mirrored y of -0.0 at the start, whose sign only a division shows."""
    return torch.where(source.reciprocal() < 0, -size, size)
