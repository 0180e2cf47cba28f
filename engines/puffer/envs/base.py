"""The base of the lab's own PufferLib environments, which know how each agent's episode ended."""

from __future__ import annotations

from typing import Any

import numpy as np
import pufferlib
from numpy.typing import NDArray

from engines.puffer.constants import MAX_EVAL_AGENTS

Logs = list[dict[str, float]]
Transition = tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any], Logs]


class EpisodicEnv(pufferlib.PufferEnv):  # type: ignore[misc]
    """Where `terminals` is set, an agent's row of `outcomes` describes the episode that just ended.

    That lets evaluation count exactly one episode per agent, so short episodes are not favoured.
    Timeouts set `terminals` too, because PufferLib's trainer ignores `truncations`.
    """

    def __init__(self, outcome_names: tuple[str, ...], stream: int, buf: Any = None) -> None:
        super().__init__(buf)
        self.outcome_names = outcome_names
        self.outcomes = np.zeros((self.num_agents, len(outcome_names)), np.float32)
        self.stream = stream

    @classmethod
    def evaluation_options(cls, options: dict[str, Any], episodes: int) -> dict[str, Any]:
        """The `[env]` table for an evaluation of so many episodes."""
        return {**options, "num_envs": min(episodes, MAX_EVAL_AGENTS)}

    def seeds(self, seed: int | None) -> np.random.SeedSequence:
        # PufferLib gives neighbouring workers overlapping seeds; the stream tells their copies apart.
        return np.random.SeedSequence(seed, spawn_key=(self.stream,))

    def transition(self) -> Transition:
        """What `step` returns. As in Ocean, the log holds means over `n` finished episodes."""
        logs: Logs = []
        if ended := int(np.count_nonzero(self.terminals)):
            totals = zip(self.outcome_names, np.dot(self.terminals, self.outcomes).tolist(), strict=True)
            logs.append({name: total / ended for name, total in totals} | {"n": ended})
        return self.observations, self.rewards, self.terminals, self.truncations, logs

    def close(self) -> None:
        pass
