"""Games in which the value network plays both sides, and the returns that it learns from.

Trying every pair of moves would cost a hundred passes through the network for each step. An action
changes little in one step, so here each player follows the value's gradient, which costs two.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engines.common.compiling import entry_kernel, kernel
from engines.common.interfaces import Config, Floats, Indices
from engines.common.perceptron import Perceptron, backward, forward
from engines.envs.hockey import rules
from engines.envs.hockey.games import FastGames
from engines.envs.hockey.geometry import Contacts
from engines.envs.hockey.physics import Bodies
from engines.envs.hockey.rink import RACKET_INERTIA, STEP_SECONDS
from engines.envs.hockey.rules import ACTIONS, HOLD_STEPS, OBSERVATIONS, TORQUE, Mode
from engines.envs.randomness import Generator, uniform
from engines.hockey.lookahead import ACCELERATION, COASTING, copy_game, limit_speed
from engines.minimax.features import FEATURES, describe_position, frame
from engines.minimax.network import ROWS, ValueNetwork

# The speed that a full action adds in a step, along x, along y and in turning.
IMPULSES = (ACCELERATION * COASTING, ACCELERATION * COASTING, 0.96 * TORQUE * STEP_SECONDS / RACKET_INERTIA)
NUDGE = 0.1  # of a full action, to take a slope over
NO_GRADIENT = np.zeros(0, np.float32)
NO_LIMIT = 1 << 30


class Rules(NamedTuple):
    gamma: float
    td_lambda: float
    min_temperature: float
    max_temperature: float
    noise_decay: float
    softness: float
    correction: float
    random_shots: float
    kick_offs: float
    episode_steps: int
    hold_gain: float


class Rinks(NamedTuple):
    games: NDArray[Any]
    bodies: Bodies
    observations: Floats
    actions: Floats


class Room(NamedTuple):
    """For each game, unless it says otherwise."""

    temperatures: Floats
    noise: Floats
    features: Floats
    frames: Floats
    slopes: Floats
    """Of player one's value, by side and by part of that side's action."""
    coasting: Floats
    """Player one's value if nobody acts."""
    shooting: Floats
    """The same if the holder shoots."""
    holders: Indices
    ones: Floats
    nudged: Floats
    """One observation, and one row of features."""
    contacts: Contacts
    generator: Generator


class Record(NamedTuple):
    """By step and game. Values are player one's."""

    features: Floats
    sides: Floats
    reached: Floats
    """The value of the next position, or the goal."""
    regrets: Floats
    """What exploring cost player one, less what it cost player two."""
    ends: NDArray[np.int8]
    targets: Floats


GOES_ON, GOAL, TIMEOUT = range(3)


@kernel
def _restart(rinks: Rinks, game: int, room: Room, settings: Rules) -> None:
    """Some games begin with a kick-off, and the rest from anywhere, so that no position is unknown."""
    generator, state = room.generator, room.nudged[0, :OBSERVATIONS]
    for part in range(OBSERVATIONS):
        state[part] = 0.0
    kind = uniform(generator, 0.0, 1.0)
    if kind < settings.kick_offs:
        state[0], state[6] = -3.0, 3.0
        state[12], state[13] = -uniform(generator, 1.0, 2.0), uniform(generator, -1.0, 1.0)
    else:
        for side in range(2):
            racket, width = state[6 * side :], uniform(generator, 0.5, 2.8)
            racket[0] = (2 * side - 1) * uniform(generator, 0.5, 3.5)
            racket[1], racket[2] = uniform(generator, -width, width), uniform(generator, -1.0, 1.0)
            for part in range(3, 6):
                racket[part] = uniform(generator, -5.0, 5.0)
        speed, heading = 25 * uniform(generator, 0.0, 1.0) ** 3, uniform(generator, -math.pi, math.pi)
        state[12], state[13] = uniform(generator, -3.6, 0.0), uniform(generator, -3.0, 3.0)
        state[14], state[15] = speed * math.cos(heading), speed * math.sin(heading)
        if uniform(generator, 0.0, 1.0) < 0.3:
            state[12], state[13], state[16] = state[0], state[1], int(uniform(generator, 4.0, HOLD_STEPS + 1.0))
    rules.place(rinks.games[game], rinks.bodies[game], state, rinks.observations[game])
    rinks.games[game].touching = state[16] > 0
    rinks.games[game].time = rinks.games[game].winner = 0
    rinks.games[game].over = False
    low, high = math.log(settings.min_temperature), math.log(settings.max_temperature)
    for side in range(2):
        room.temperatures[game, side] = math.exp(uniform(generator, low, high))


@kernel
def _try(rinks: Rinks, trials: Rinks, count: int, shoot: float, room: Room) -> None:
    """Steps copies of the games in `room.holders` with nobody moving, and describes where they get."""
    for row in range(count):
        copy_game(rinks.games, rinks.bodies, room.holders[row], trials.games, trials.bodies, row)
        trials.actions[row, 0, 3] = trials.actions[row, 1, 3] = shoot
    games = trials.games[:count]
    rules.step(games, trials.bodies, trials.actions, True, NO_LIMIT, room.contacts, trials.observations)
    for row in range(count):
        side, flip = frame(trials.observations[row, 0])
        room.frames[row, 0], room.frames[row, 1] = side, flip
        describe_position(trials.observations[row, 0], side, flip, room.features[row])


@kernel
def _take_slopes(obs: Floats, game: int, gradient: Floats, room: Room) -> None:
    nudged, changed, features = room.nudged[0], room.nudged[1], room.features[game]
    side, flip = np.float64(room.frames[game, 0]), np.float64(room.frames[game, 1])
    for part in range(OBSERVATIONS):
        nudged[part] = obs[part]
    for player in range(2):
        for part in range(3):
            at, impulse = 6 * player + part, NUDGE * IMPULSES[part] * (-1 if player and part < 2 else 1)
            nudged[at] += STEP_SECONDS * impulse
            nudged[at + 3] += impulse
            describe_position(nudged, side, flip, changed)
            nudged[at], nudged[at + 3], change = obs[at], obs[at + 3], np.float32(0)
            for index in range(FEATURES):
                change += gradient[index] * (changed[index] - features[index])
            room.slopes[game, player, part] = side * change / NUDGE


@kernel
def _judge(net: Perceptron, parameters: Floats, rinks: Rinks, trials: Rinks, room: Room) -> None:
    count = len(rinks.games)
    for game in range(count):
        room.holders[game] = game
    _try(rinks, trials, count, 0.0, room)
    forward(net, parameters, room.features)
    for game in range(count):
        room.coasting[game] = room.shooting[game] = room.frames[game, 0] * net.outputs[game, 0]
    backward(net, parameters, room.features, room.ones, room.coasting[:0])
    holding = count - count
    for game in range(count):
        _take_slopes(trials.observations[game, 0], game, net.input_errors[game], room)
        if _holder(rinks.observations[game, 0]) >= 0:
            room.holders[holding], holding = game, holding + 1
    if holding:
        _try(rinks, trials, holding, 1.0, room)
        forward(net, parameters, room.features[:holding])
        for row in range(holding):
            room.shooting[room.holders[row]] = room.frames[row, 0] * net.outputs[row, 0]


@kernel
def _holder(obs: Floats) -> int:
    """The side that can choose whether to shoot, or -1."""
    return 0 if obs[16] > 2 else 1 if obs[17] > 2 else -1


@kernel
def _choose(rinks: Rinks, game: int, room: Room, settings: Rules) -> tuple[float, float]:
    """Sets both actions. Returns the value that they lead to, and that of the actions without noise."""
    taken = best = float(room.coasting[game])
    spread = math.sqrt(3 * (1 - settings.noise_decay**2))
    for side in range(2):
        action, sign, gain, lost = rinks.actions[game, side], 1 - 2 * side, 0.0, 0.0
        temperature, noise, slopes = room.temperatures[game, side], room.noise[game, side], room.slopes[game, side]
        for part in range(3):
            noise[part] = settings.noise_decay * noise[part] + uniform(room.generator, -spread, spread)
            slope = sign * slopes[part]
            action[part] = min(max((slope + temperature * noise[part]) / settings.softness, -1.0), 1.0)
            lost += slope * (min(max(slope / settings.softness, -1.0), 1.0) - action[part])
        limit_speed(rinks.observations[game, side], action)
        for part in range(3):
            gain += sign * slopes[part] * action[part]
        action[3], after, ideal = 0.0, gain, gain + settings.correction * lost
        if side == _holder(rinks.observations[game, 0]):
            shot = sign * (room.shooting[game] - room.coasting[game])
            margin = shot - settings.hold_gain * (gain + lost)
            if margin > 0:
                ideal = shot
            if margin + temperature * uniform(room.generator, -3.0, 3.0) > 0:
                action[3], after = 1.0, shot
            elif uniform(room.generator, 0.0, 1.0) < settings.random_shots:
                action[3], after = 1.0, shot
        taken, best = taken + sign * after, best + sign * ideal
    return math.tanh(taken), math.tanh(best)


@entry_kernel
def _play(
    net: Perceptron, parameters: Floats, rinks: Rinks, trials: Rinks, room: Room, settings: Rules, record: Record
) -> None:
    steps, count = record.targets.shape
    for step in range(steps):
        for game in range(count):
            if rinks.games[game].over:
                _restart(rinks, game, room, settings)
            side, flip = frame(rinks.observations[game, 0])
            describe_position(rinks.observations[game, 0], side, flip, record.features[step, game])
            record.sides[step, game] = side
        _judge(net, parameters, rinks, trials, room)
        for game in range(count):
            taken, best = _choose(rinks, game, room, settings)
            record.reached[step, game], record.regrets[step, game] = taken, best - taken
        limit = settings.episode_steps
        rules.step(rinks.games, rinks.bodies, rinks.actions, True, limit, room.contacts, rinks.observations)
        for game in range(count):
            state = rinks.games[game]
            record.ends[step, game] = GOAL if state.winner else TIMEOUT if state.over else GOES_ON
            if state.winner:
                record.reached[step, game], record.regrets[step, game] = state.winner, 0.0
    _take_returns(record, settings)


@kernel
def _take_returns(record: Record, settings: Rules) -> None:
    """TD(lambda), with what exploring cost added back, so that the values are those of careful play."""
    steps, count = record.targets.shape
    for game in range(count):
        later = 0.0
        for step in range(steps - 1, -1, -1):
            value = float(record.reached[step, game])
            if step < steps - 1 and record.ends[step, game] == GOES_ON:
                value += settings.td_lambda * (later - value)
            later = settings.gamma * (value + record.regrets[step, game])
            record.targets[step, game] = record.sides[step, game] * min(max(later, -1.0), 1.0)


def _rinks(games: FastGames) -> Rinks:
    return Rinks(games.state, games.bodies, games.observations, np.zeros((ROWS, 2, ACTIONS), np.float32))


class SelfPlay:
    def __init__(self, network: ValueNetwork, train: Config, seed: int) -> None:
        games, trials = (FastGames(ROWS, Mode.NORMAL, True, seed) for _ in range(2))
        games.state["over"] = True
        self._rinks, self._trials, self._net = _rinks(games), _rinks(trials), network.perceptron()
        self._rules = Rules(**{name: train[name] for name in Rules._fields})
        self._steps = train["horizon"]
        shapes = (2,), (2, 3), (FEATURES,), (2,), (2, 3), (), ()
        self._room = Room(
            *(np.zeros((ROWS, *shape), np.float32) for shape in shapes),
            np.zeros(ROWS, np.int64),
            np.ones((ROWS, 1), np.float32),
            np.zeros((2, FEATURES), np.float32),
            games.contacts,
            games.generator,
        )

    def play(self, parameters: Floats) -> Record:
        shape = self._steps, ROWS
        sides, reached, regrets, targets = np.empty((4, *shape), np.float32)
        features, ends = np.empty((*shape, FEATURES), np.float32), np.empty(shape, np.int8)
        record = Record(features, sides, reached, regrets, ends, targets)
        _play(self._net, parameters, self._rinks, self._trials, self._room, self._rules, record)
        return record
