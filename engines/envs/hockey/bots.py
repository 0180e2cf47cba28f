"""The game's two scripted players."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.common.compiling import entry_kernel, kernel
from engines.envs.hockey.rules import ACTIONS, MAX_ANGLE, Floats
from engines.envs.randomness import Generator, generator_from, uniform

GAINS = {"weak": 0.5, "strong": 10.0}
HOME_X = -3.5


@kernel
def _pd_control(error: float, speed: float, gain: float, braking_seconds: float) -> float:
    braking = abs(error) < braking_seconds * abs(speed + 0.01)
    return min(max(gain * error - 0.5 * speed * braking, -1.0), 1.0)


@entry_kernel
def decide(obs: NDArray[Any], gain: float, phase: float, action: NDArray[Any]) -> None:
    x, y, puck_x, puck_y = float(obs[0]), float(obs[1]), float(obs[12]), float(obs[13])
    if obs[14] >= 0.5:
        target_x, target_y = HOME_X, 0.0
    elif x < puck_x and abs(y - puck_y) < 0.5:
        puck_distance = math.sqrt((x - puck_x) ** 2 + (y - puck_y) ** 2)
        target_x, target_y = puck_x + 0.2, puck_y + 0.1 * puck_distance * obs[15]
    else:
        target_x, target_y = HOME_X, puck_y
    action[0] = _pd_control(target_x - x, float(obs[3]), gain, 0.1)
    action[1] = _pd_control(target_y - y, float(obs[4]), gain / 5, 0.1)
    action[2] = _pd_control(MAX_ANGLE * math.sin(phase) - obs[2], float(obs[5]), gain / 2, 1.0)
    action[3] = len(obs) > 16 and 0 < obs[16] < 7


@entry_kernel
def _act_batch(
    observations: Floats,
    games: NDArray[np.int64],
    gain: float,
    phases: NDArray[np.float64],
    generator: Generator,
    actions: Floats,
) -> None:
    for row in range(len(games)):
        phases[games[row]] += uniform(generator, 0.0, 0.2)
        decide(observations[row], gain, phases[games[row]], actions[row])


class Bots:
    """One bot of a kind in each of `count` games."""

    def __init__(self, kind: str, count: int, seed: int | None) -> None:
        self._gain = GAINS[kind]
        self._phases = np.random.default_rng(seed).uniform(0, math.pi, count)
        self._generator = generator_from(seed)

    def act(self, observations: Floats, games: NDArray[np.int64], first: NDArray[np.bool_]) -> Floats:
        actions = np.empty((len(games), ACTIONS), np.float32)
        _act_batch(
            np.ascontiguousarray(observations), games, self._gain, self._phases, self._generator, actions
        )
        return actions
