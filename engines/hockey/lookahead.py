"""Plays the move whose worst case is best, by trying pairs of moves in the simulator."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engines.common.compiling import entry_kernel, kernel, non_literal
from engines.common.interfaces import Flags, Floats, Indices
from engines.envs.hockey import rules
from engines.envs.hockey.games import FastGames
from engines.envs.hockey.geometry import Contacts
from engines.envs.hockey.physics import Bodies
from engines.envs.hockey.rink import STEP_SECONDS
from engines.envs.hockey.rules import ACCELERATION, ACTIONS, DAMPING, MAX_SPEED, OBSERVATIONS, Mode

Judge = Callable[[Floats], Floats]
"""What raw observations are worth to their observer. Only the order of the values counts."""

_SHOOT = (0, 0, 0, 1)
MOVES = np.array([*((*move, 0) for move in itertools.product((0, -1, 1), repeat=3)), _SHOOT], np.float32)
GOAL = 1e6
COASTING = 1 - DAMPING * STEP_SECONDS
TOP_SPEED = MAX_SPEED - 0.02


@kernel
def limit_speed(obs: Floats, action: Floats) -> None:
    """Eases an action that would take the racket past its top speed, where the game brakes it hard."""
    vx, vy = COASTING * (obs[3] + ACCELERATION * action[0]), COASTING * (obs[4] + ACCELERATION * action[1])
    speed = math.sqrt(vx**2 + vy**2)
    if speed > TOP_SPEED:
        excess = (1 - TOP_SPEED / speed) / (COASTING * ACCELERATION)
        action[0] = min(max(action[0] - excess * vx, -1.0), 1.0)
        action[1] = min(max(action[1] - excess * vy, -1.0), 1.0)


@entry_kernel
def _limit_speeds(observations: Floats, actions: Floats) -> None:
    for row in range(len(actions)):
        limit_speed(observations[row], actions[row])


@kernel
def copy_game(
    games: Any, bodies: Bodies, source: int, copies: Any, copied_bodies: Bodies, target: int
) -> None:
    copies[target] = games[source]
    for body in range(bodies.shape[1]):
        copied_bodies[target, body] = bodies[source, body]


@entry_kernel
def _play_out(
    starts: tuple[NDArray[Any], Bodies, Floats],
    trial: tuple[NDArray[Any], Bodies, Floats, Floats, Contacts],
    pairs: Indices,
    steps: int,
    keep_mode: bool,
    reached: Floats,
    goals: Floats,
) -> None:
    """Each of `pairs` is a start, a move and a reply. A goal counts for less the later it comes."""
    games, bodies, observations, actions, contacts = trial
    for row in range(len(pairs)):
        start = pairs[row, 0]
        copy_game(starts[0], starts[1], start, games, bodies, non_literal(0))
        goals[row] = 0.0
        for step in range(steps):
            for side in range(2):
                for part in range(ACTIONS):
                    actions[0, side, part] = MOVES[pairs[row, 1 + side], part]
                limit_speed(observations[0, side] if step else starts[2][start, side], actions[0, side])
            rules.step(games, bodies, actions, keep_mode, steps, contacts, observations)
            if games[0].winner:
                goals[row] = games[0].winner * GOAL / (1 + step)
                break
        for part in range(OBSERVATIONS):
            reached[row, part] = observations[0, 0, part]


class Lookahead:
    """A policy. Each pair of moves is held for `steps`, and the position that it leads to is judged."""

    def __init__(self, judge: Judge, steps: int, keep_mode: bool) -> None:
        self._judge, self._steps, self._keep_mode = judge, steps, keep_mode
        self._starts, trial = (FastGames(1, Mode.NORMAL, keep_mode, 0) for _ in range(2))
        actions = np.zeros((1, 2, ACTIONS), np.float32)
        self._trial = trial.state, trial.bodies, trial.observations, actions, trial.contacts

    def act(self, observations: Floats, games: Indices, first: Flags) -> Floats:
        self.start_from(observations)
        actions = MOVES[maximin(self.values, len(observations), len(MOVES))]
        _limit_speeds(np.ascontiguousarray(observations), actions)
        return actions

    def start_from(self, observations: Floats) -> None:
        """An observation lacks the puck's spin, taken as none, and its contacts, read off the timers."""
        if len(observations) > len(self._starts.state):
            self._starts = FastGames(len(observations), Mode.NORMAL, self._keep_mode, 0)
        starts, count = self._starts, len(observations)
        rules.set_state(starts.state[:count], starts.bodies, observations.astype(float), starts.observations)
        starts.state["touching"][:count] = (observations[:, 16:] > 0) @ (1, 2)

    def values(self, starts: Indices, moves: Indices, replies: Indices) -> Floats:
        """For indices that broadcast together."""
        pairs = np.stack(np.broadcast_arrays(starts, moves, replies), -1)
        rows, origin = pairs.reshape(-1, 3), self._starts
        reached, goals = np.empty((len(rows), OBSERVATIONS), np.float32), np.empty(len(rows), np.float32)
        arrays = origin.state, origin.bodies, origin.observations
        _play_out(arrays, self._trial, rows, self._steps, self._keep_mode, reached, goals)
        return np.where(goals != 0, goals, self._judge(reached)).reshape(pairs.shape[:-1])


def maximin(values: Callable[[Indices, Indices, Indices], Floats], count: int, choices: int) -> Indices:
    """For each of `count` tables of moves by replies, a move whose lowest value is highest.

    A reply that is best against one move mostly is against all. So a few rows and columns settle it: each
    column caps every move's worst case, and the search ends when the move with the highest cap attains it.
    """
    every, live = np.arange(choices), np.arange(count)
    caps, settled = np.full((count, choices), np.inf, np.float32), np.zeros((count, choices), bool)
    replies = np.zeros(count, np.int64)
    while len(live):
        caps[live] = np.minimum(caps[live], values(live[:, None], every, replies[live, None]))
        if not len(live := live[~settled[live, caps[live].argmax(1)]]):
            break
        moves = caps[live].argmax(1)
        rows = values(live[:, None], moves[:, None], every)
        replies[live], caps[live, moves], settled[live, moves] = rows.argmin(1), rows.min(1), True
        live = live[~settled[live, caps[live].argmax(1)]]
    return np.asarray(caps.argmax(1))
