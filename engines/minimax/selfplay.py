"""Games in which the value network plays both sides, and the returns that it learns from."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engines.common.compiling import entry_kernel, kernel
from engines.common.interfaces import Config, Floats
from engines.envs.hockey import rules
from engines.envs.hockey.rules import HOLD_STEPS, OBSERVATIONS
from engines.envs.randomness import generator_from, uniform
from engines.minimax.acting import Players, Rinks, act
from engines.minimax.features import FEATURES, describe_position, frame
from engines.minimax.network import ValueNetwork
from engines.minimax.settings import ROWS

HELD_STARTS = 0.4  # of those that are no kick-off
IDLE_SPEED = 8.0  # along the rink; a loose puck that is slower is waiting to be fetched


class GameSettings(NamedTuple):
    gamma: float
    td_lambda: float
    idle_penalty: float
    min_temperature: float
    max_temperature: float
    kick_offs: float
    episode_steps: int


class Record(NamedTuple):
    """By step and game."""

    features: Floats
    sides: Floats
    """The factor between player one's value and the network's."""
    rewards: Floats
    reached: Floats
    """Player one's value of the next position, or the goal."""
    goals: Floats
    cuts: NDArray[np.bool_]
    """Where what follows says nothing about this step."""
    targets: Floats


@kernel
def _restart(rinks: Rinks, game: int, players: Players, settings: GameSettings) -> None:
    """Most games begin from anywhere, so that the network also knows where other styles of play lead."""
    generator, state = players.generator, players.scratch[0, :OBSERVATIONS]
    for part in range(OBSERVATIONS):
        state[part] = 0.0
    if uniform(generator, 0.0, 1.0) < settings.kick_offs:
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
        if uniform(generator, 0.0, 1.0) < HELD_STARTS:
            state[12], state[13] = state[0], state[1]
            state[16] = int(uniform(generator, 4.0, HOLD_STEPS + 1.0))
    started = rinks.games[game]
    rules.place(started, rinks.bodies[game], state, rinks.observations[game])
    started.touching, started.time, started.winner, started.over = state[16] > 0, 0, 0, False
    low, high = math.log(settings.min_temperature), math.log(settings.max_temperature)
    for side in range(2):
        players.temperatures[game, side] = math.exp(uniform(generator, low, high))


@kernel
def _take_returns(record: Record, settings: GameSettings) -> None:
    """TD(lambda)."""
    steps = len(record.targets)
    for game in range(ROWS):
        later = 0.0
        for step in range(steps - 1, -1, -1):
            value = record.reached[step, game]
            if step < steps - 1 and not record.cuts[step, game]:
                value += settings.td_lambda * (later - value)
            later = record.rewards[step, game] + settings.gamma * value
            record.targets[step, game] = record.sides[step, game] * min(max(later, -1.0), 1.0)


@entry_kernel
def _play(rinks: Rinks, players: Players, parameters: Floats, settings: GameSettings, record: Record) -> None:
    games, bodies, observations, actions, contacts = rinks
    for step in range(len(record.targets)):
        for game in range(ROWS):
            if games[game].over:
                _restart(rinks, game, players, settings)
            obs = observations[game, 0]
            side, flip = frame(obs)
            describe_position(obs, side, flip, record.features[step, game])
            idle = obs[16] == obs[17] == 0 and abs(obs[14]) < IDLE_SPEED
            record.sides[step, game] = side
            record.rewards[step, game] = math.copysign(settings.idle_penalty, obs[12]) if idle else 0.0
        act(rinks, players, parameters, record.reached[step], record.cuts[step])
        rules.step(games, bodies, actions, True, settings.episode_steps, contacts, observations)
        for game in range(ROWS):
            goal = record.goals[step, game] = games[game].winner
            record.reached[step, game] = goal if goal else math.tanh(record.reached[step, game])
            record.cuts[step, game] |= games[game].over
    _take_returns(record, settings)


class SelfPlay:
    def __init__(self, network: ValueNetwork, train: Config, seed: int) -> None:
        self._rinks, self._players = Rinks.empty(), Players.of(network, train, generator_from(seed))
        self._rinks.games["over"] = True
        self._settings, self._horizon = (
            GameSettings(**{name: train[name] for name in GameSettings._fields}),
            train["horizon"],
        )
        self._steps = self._goals = 0

    def play(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The features of each position of a round of steps, and the value to learn for it."""
        shape = self._horizon, ROWS
        sides, rewards, reached, goals, targets = np.empty((5, *shape), np.float32)
        features, cuts = np.empty((*shape, FEATURES), np.float32), np.empty(shape, bool)
        record = Record(features, sides, rewards, reached, goals, cuts, targets)
        _play(self._rinks, self._players, parameters, self._settings, record)
        self._steps, self._goals = self._steps + goals.size, self._goals + int(np.count_nonzero(goals))
        return features, targets

    def metrics(self) -> dict[str, float]:
        """Since the last call."""
        steps, goals, self._steps, self._goals = self._steps, self._goals, 0, 0
        return {"stats/steps_per_goal": steps / goals} if goals else {}
