"""How a learner and its environments meet. Arrays run over the games that are played at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Indices = NDArray[np.int64]
Actions = NDArray[Any]  # [games, action_size] within -1 to 1, or [games] of choices
Config = dict[str, Any]
State = dict[str, Any]  # tensors, numbers, text and plain containers only
Weights = dict[str, Any]  # tensors on the CPU, by name


@dataclass(frozen=True)
class Transition:
    """One decision in each game. Its arrays are never written to again, so they may be kept."""

    inputs: Floats
    first: Flags
    actions: Actions
    rewards: Floats
    terminated: Flags
    truncated: Flags
    reached: Floats
    """The inputs that the action led to, before any reset."""
    rival_actions: Floats
    """The other player's, in a game that has one; otherwise of width 0."""


class Policy(Protocol):
    def act(self, inputs: Floats, games: Indices, first: Flags) -> Actions:
        """Plays without exploring. Any memory is kept for each of `games`, and cleared at `first`."""


PolicyFrom = Callable[[Weights, Config], Policy]


class EnvBatch(Protocol):
    """Environments that reset themselves."""

    count: int
    input_size: int
    action_size: int
    """The width of a continuous action, or the number of choices."""
    rival_action_size: int
    discrete: bool
    inputs: Floats
    first: Flags
    episodes: int

    def step(self, actions: Actions) -> Transition: ...

    def metrics(self) -> dict[str, float]: ...

    def state(self) -> State:
        """What a resumed run needs. Episodes in progress are not part of it."""

    def restore(self, state: State) -> None: ...


class Learner(Protocol):
    def explore(self, inputs: Floats, first: Flags) -> Actions: ...

    def remember(self, transition: Transition) -> None: ...

    def learn(self, progress: float) -> None:
        """Makes whichever updates are due. `progress` runs from 0 to 1 over the run."""

    def metrics(self) -> dict[str, float]: ...

    def weights(self) -> Weights:
        """A copy of all that acting needs."""

    def state(self) -> State:
        """Every network and optimiser."""

    def replay_state(self) -> State: ...

    def restore(self, weights: Weights, state: State | None, replay: State | None) -> None:
        """Takes back what was saved, as far as there is any. Rates and sizes stay this config's."""
