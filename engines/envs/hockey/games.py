"""A batch of games, from either backend."""

from __future__ import annotations

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from engines.envs.hockey import rules
from engines.envs.hockey.geometry import CONTACT, MAX_CONTACTS
from engines.envs.hockey.rink import bodies_at_rest
from engines.envs.hockey.rules import OBSERVATIONS, Floats, Mode
from engines.envs.randomness import generator_from

Indices = NDArray[np.int64]


class Games(Protocol):
    """Arrays run over games, then sides. With keep mode off, the timers stay 0 and `shoot` does nothing."""

    observations: Floats

    @property
    def winners(self) -> NDArray[np.int64]:
        """1 where player one has scored, -1 where player two has."""

    @property
    def over(self) -> NDArray[np.bool_]: ...

    def reset(self, which: Indices, servers: Indices) -> None:
        """Resets these games. `servers` gives the side, 0 or 1, that starts with the puck in each."""

    def step(self, actions: Floats) -> None:
        """Advances every game that is not over."""


class FastGames:
    def __init__(self, count: int, mode: Mode, keep_mode: bool, seed: int | None) -> None:
        self.mode, self.keep_mode = mode, keep_mode
        self.state = np.zeros(count, rules.GAME)
        self.bodies = np.tile(bodies_at_rest(), (count, 1))
        self.observations = np.zeros((count, 2, OBSERVATIONS), np.float32)
        self.generator = generator_from(seed)
        self.contacts = np.zeros(MAX_CONTACTS, CONTACT)

    @property
    def winners(self) -> NDArray[np.int64]:
        return self.state["winner"]

    @property
    def over(self) -> NDArray[np.bool_]:
        return self.state["over"]

    def reset(self, which: Indices, servers: Indices) -> None:
        rules.reset(
            self.state, self.bodies, which, servers, self.mode.value, self.generator, self.observations
        )

    def step(self, actions: Floats) -> None:
        limit = rules.time_limit(self.mode)
        rules.step(self.state, self.bodies, actions, self.keep_mode, limit, self.contacts, self.observations)

    def set_state(self, observations: Floats) -> None:
        """Puts each game where player one's observation says."""
        rules.set_state(self.state, self.bodies, observations.astype(np.float64), self.observations)


def make_games(backend: str, count: int, mode: Mode, keep_mode: bool, seed: int | None) -> Games:
    if backend == "official":
        from engines.envs.hockey.official import OfficialGames

        return OfficialGames(count, mode, keep_mode, seed)
    return FastGames(count, mode, keep_mode, seed)
