"""How both sides choose their actions in training.

Trying every pair of moves costs a hundred passes through the network for each step. But an action mostly
changes little in one step, so a player can follow the value's gradient, which costs two. Only those with most
at stake, as in taking aim, try each of their moves. Values here are before their tanh.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engines.common.compiling import kernel, non_literal
from engines.common.interfaces import Config, Floats, Indices
from engines.common.perceptron import Perceptron, backward, forward
from engines.envs.hockey import rules
from engines.envs.hockey.games import FastGames
from engines.envs.hockey.geometry import Contacts
from engines.envs.hockey.physics import Bodies
from engines.envs.hockey.rink import RACKET_INERTIA, STEP_SECONDS
from engines.envs.hockey.rules import ACCELERATION, ACTIONS, OBSERVATIONS, SPIN_DAMPING, TORQUE, Mode
from engines.envs.randomness import Generator, uniform
from engines.hockey.lookahead import COASTING, MOVES, copy_game, limit_speed
from engines.minimax.features import FEATURES, describe_position, frame
from engines.minimax.network import ValueNetwork
from engines.minimax.settings import ROWS

TURNING = (1 - SPIN_DAMPING * STEP_SECONDS) * TORQUE * STEP_SECONDS / RACKET_INERTIA
# The speed that a full action adds in a step: along x, along y and in turning.
IMPULSES = (ACCELERATION * COASTING, ACCELERATION * COASTING, TURNING)
NUDGE = 0.1  # of a full action, to take a slope over
FULL_ACTION_SLOPE = 0.003
NOISE_DECAY = 0.9  # noise that is drawn afresh at each step cancels out
NOISE_SPREAD = math.sqrt(3 * (1 - NOISE_DECAY**2))
SHOOT, STEERING_MOVES = 3, len(MOVES) - 1
NO_LIMIT = 1 << 30


class Rinks(NamedTuple):
    games: NDArray[Any]
    bodies: Bodies
    observations: Floats
    actions: Floats
    contacts: Contacts

    @classmethod
    def empty(cls) -> Rinks:
        games, actions = FastGames(ROWS, Mode.NORMAL, True, 0), np.zeros((ROWS, 2, ACTIONS), np.float32)
        return cls(games.state, games.bodies, games.observations, actions, games.contacts)


class Players(NamedTuple):
    """Arrays run over games, then sides. A gain is a side's own, and over what happens if nobody acts."""

    net: Perceptron
    generator: Generator
    searches: int
    random_shots: float
    temperatures: Floats
    noise: Floats
    slopes: Floats
    gains: Floats
    stakes: Floats
    coasting: Floats
    """Player one's value if nobody acts."""
    waiting: Indices
    """The players whose moves or shots are to be tried, as twice their game plus their side."""
    trials: Rinks
    features: Floats
    frames: NDArray[np.float64]
    ones: Floats
    scratch: Floats
    """Room for one observation, and one row of features."""

    @classmethod
    def of(cls, network: ValueNetwork, train: Config, generator: Generator) -> Players:
        def each_game(*shape: int) -> Floats:
            return np.zeros((ROWS, *shape), np.float32)

        return cls(
            net=network.perceptron(),
            generator=generator,
            searches=round(train["search_share"] * 2 * ROWS),
            random_shots=train["random_shots"],
            temperatures=each_game(2),
            noise=each_game(2, 3),
            slopes=each_game(2, 3),
            gains=each_game(2),
            stakes=each_game(2),
            coasting=each_game(),
            waiting=np.zeros(2 * ROWS, np.int64),
            trials=Rinks.empty(),
            features=each_game(FEATURES),
            frames=np.zeros((ROWS, 2)),
            ones=each_game(1) + 1,
            scratch=np.zeros((2, FEATURES), np.float32),
        )


@kernel
def _set_up(rinks: Rinks, game: int, side: int, move: Floats, trials: Rinks, row: int) -> None:
    """A copy of the game, in which this side makes the move and the other does nothing."""
    copy_game(rinks.games, rinks.bodies, game, trials.games, trials.bodies, row)
    for part in range(ACTIONS):
        trials.actions[row, side, part], trials.actions[row, 1 - side, part] = move[part], 0.0
    limit_speed(rinks.observations[game, side], trials.actions[row, side])


@kernel
def _try(players: Players, parameters: Floats, count: int) -> None:
    games, bodies, observations, actions, contacts = players.trials
    rules.step(games[:count], bodies, actions, True, NO_LIMIT, contacts, observations)
    for row in range(count):
        side, flip = frame(observations[row, 0])
        players.frames[row, 0], players.frames[row, 1] = side, flip
        describe_position(observations[row, 0], side, flip, players.features[row])
    forward(players.net, parameters, players.features[:count])


@kernel
def _gain(players: Players, row: int, game: int, side: int) -> float:
    value = players.frames[row, 0] * players.net.outputs[row, 0]
    return float((1 - 2 * side) * (value - players.coasting[game]))


@kernel
def _take_slopes(players: Players, game: int) -> None:
    """The network's gradient is exact. That of its features comes from nudging the position."""
    obs, nudged, changed = players.trials.observations[game, 0], players.scratch[0], players.scratch[1]
    features, gradient = players.features[game], players.net.input_errors[game]
    view, flip = players.frames[game, 0], players.frames[game, 1]
    for part in range(OBSERVATIONS):
        nudged[part] = obs[part]
    for side in range(2):
        for part in range(3):
            at, impulse = 6 * side + part, NUDGE * IMPULSES[part] * (-1 if side and part < 2 else 1)
            nudged[at] += STEP_SECONDS * impulse
            nudged[at + 3] += impulse
            describe_position(nudged, view, flip, changed)
            nudged[at], nudged[at + 3], change = obs[at], obs[at + 3], np.float32(0)
            for index in range(FEATURES):
                change += gradient[index] * (changed[index] - features[index])
            players.slopes[game, side, part] = (1 - 2 * side) * view * change / NUDGE


@kernel
def _follow_slopes(rinks: Rinks, players: Players, game: int, side: int) -> None:
    """Noise is added to the slopes, so it explores where that costs little."""
    action, slopes, noise = rinks.actions[game, side], players.slopes[game, side], players.noise[game, side]
    for part in range(3):
        fresh = players.temperatures[game, side] * uniform(players.generator, -NOISE_SPREAD, NOISE_SPREAD)
        noise[part] = NOISE_DECAY * noise[part] + fresh
        action[part] = min(max((slopes[part] + noise[part]) / FULL_ACTION_SLOPE, -1.0), 1.0)
    action[SHOOT] = 0.0
    limit_speed(rinks.observations[game, side], action)
    players.gains[game, side] = slopes[0] * action[0] + slopes[1] * action[1] + slopes[2] * action[2]
    players.stakes[game, side] = abs(slopes[0]) + abs(slopes[1]) + abs(slopes[2])


@kernel
def _pick_searchers(players: Players) -> None:
    """Those with most at stake. There are always as many, so that a run's speed is steady."""
    for place in range(players.searches):
        highest, chosen = -1.0, 0
        for game in range(ROWS):
            for side in range(2):
                if players.stakes[game, side] > highest:
                    highest, chosen = players.stakes[game, side], 2 * game + side
        players.waiting[place], players.stakes[chosen // 2, chosen % 2] = chosen, -1.0


@kernel
def _search(rinks: Rinks, players: Players, parameters: Floats, waiting: Indices) -> None:
    for place in range(len(waiting)):
        game, side = divmod(waiting[place], 2)
        for move in range(STEERING_MOVES):
            _set_up(rinks, game, side, MOVES[move], players.trials, place * STEERING_MOVES + move)
    _try(players, parameters, len(waiting) * STEERING_MOVES)
    for place in range(len(waiting)):
        game, side = divmod(waiting[place], 2)
        noise, best = players.noise[game, side], -math.inf
        for row in range(place * STEERING_MOVES, (place + 1) * STEERING_MOVES):
            action, gain = players.trials.actions[row, side], _gain(players, row, game, side)
            appeal = gain + noise[0] * action[0] + noise[1] * action[1] + noise[2] * action[2]
            if appeal > best:
                best, players.gains[game, side] = appeal, gain
                for part in range(3):
                    rinks.actions[game, side, part] = action[part]


@kernel
def _decide_shots(rinks: Rinks, players: Players, parameters: Floats, astray: NDArray[np.bool_]) -> None:
    holders = non_literal(0)
    for game in range(ROWS):
        timers, astray[game] = rinks.games[game].timers, False
        if max(timers[0], timers[1]) > 2:  # after that, the puck leaves by itself
            side = int(timers[1] > timers[0])
            _set_up(rinks, game, side, MOVES[STEERING_MOVES], players.trials, holders)
            players.waiting[holders], holders = 2 * game + side, holders + 1
    if holders:
        _try(players, parameters, holders)
    for row in range(holders):
        game, side = divmod(players.waiting[row], 2)
        gain = _gain(players, row, game, side)
        noise = players.temperatures[game, side] * uniform(players.generator, -3.0, 3.0)
        if gain + noise > players.gains[game, side]:
            players.gains[game, side] = gain
            for part in range(ACTIONS):
                rinks.actions[game, side, part] = players.trials.actions[row, side, part]
        elif uniform(players.generator, 0.0, 1.0) < players.random_shots:
            rinks.actions[game, side, SHOOT], astray[game] = 1.0, True


@kernel
def act(
    rinks: Rinks, players: Players, parameters: Floats, values: Floats, astray: NDArray[np.bool_]
) -> None:
    """Sets every game's actions, and `values` to what player one expects of them.

    `astray` marks the games in which a shot is taken at random, which that value does not foresee.
    """
    for game in range(ROWS):
        _set_up(rinks, game, non_literal(0), MOVES[0], players.trials, game)
    _try(players, parameters, non_literal(ROWS))
    backward(players.net, parameters, players.features, players.ones, values[:0])
    for game in range(ROWS):
        players.coasting[game] = players.frames[game, 0] * players.net.outputs[game, 0]
        _take_slopes(players, game)
        for side in range(2):
            _follow_slopes(rinks, players, game, side)
    _pick_searchers(players)
    at_once = ROWS // STEERING_MOVES
    for start in range(0, players.searches, at_once):
        _search(rinks, players, parameters, players.waiting[start : min(start + at_once, players.searches)])
    _decide_shots(rinks, players, parameters, astray)
    for game in range(ROWS):
        values[game] = players.coasting[game] + players.gains[game, 0] - players.gains[game, 1]
