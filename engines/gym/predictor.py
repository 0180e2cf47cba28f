"""What `lab.load_policy` returns: any agent behind Stable-Baselines3's `predict`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from engines.checkpoints import Checkpoint
from engines.common.interfaces import Agent, Config, Floats
from engines.common.policy_files import job_hook
from engines.gym.constants import action_repeat


class Predictor:
    """A state has a row for each environment: the agent's own state, and then any held action."""

    def __init__(self, agent: Agent, action_repeat: int) -> None:
        self._agent, self.action_repeat = agent, action_repeat
        self.observation_space, self.action_space = agent.observation_space, agent.action_space
        held = 1 + math.prod(self.action_space.shape) if action_repeat > 1 else 0
        self._state_size = agent.state_size + held

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[NDArray[Any], Floats | None]:
        """The action for one observation or a batch, and the state to pass with the next.

        `episode_start` marks the observations that begin an episode, whose state is cleared.
        """
        rows, single = _rows(self.observation_space, observation)
        state = self._checked(state, len(rows))
        if episode_start is not None:
            state[np.broadcast_to(np.asarray(episode_start, bool), len(rows))] = 0
        actions, state = self._decide(rows, state, deterministic)
        return actions[0] if single else actions, state if self._state_size else None

    def _checked(self, state: Any, count: int) -> Floats:
        shape = count, self._state_size
        if state is None or not self._state_size:
            return np.zeros(shape, np.float32)
        if np.shape(state) != shape:
            raise ValueError(
                f"the state has shape {np.shape(state)}, not {shape}; pass what predict returned, or None"
            )
        return np.array(state, np.float32)

    def _decide(self, rows: list[Any], state: Floats, deterministic: bool) -> tuple[NDArray[Any], Floats]:
        size = self._agent.state_size
        actions, following = self._agent.decide(rows, np.ascontiguousarray(state[:, :size]), deterministic)
        if self.action_repeat == 1:
            return actions, following
        steps_left = np.full((len(rows), 1), self.action_repeat)
        decided = np.hstack([following, steps_left, actions.reshape(len(rows), -1)], dtype=np.float32)
        state = np.where(state[:, size, None] > 0, state, decided)
        state[:, size] -= 1
        return state[:, size + 1 :].reshape(actions.shape).astype(actions.dtype), state


def load(checkpoint: Checkpoint, config: Config) -> Predictor:
    return Predictor(job_hook(config, "load_agent")(checkpoint, config), action_repeat(config))


def _rows(space: Any, observation: Any) -> tuple[list[Any], bool]:
    """Each observation of a batch, and whether it was a single one instead."""
    is_pair = isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict)
    if is_pair and not (isinstance(space, spaces.Tuple) and isinstance(space[-1], spaces.Dict)):
        raise ValueError("this is the pair that a Gymnasium reset returns; write `obs, info = env.reset()`")
    count, *others = set(_batch_sizes(space, observation))
    if others:
        raise ValueError("the observation's parts differ in their batch size; give each as many rows")
    if count is None:
        return [observation], True
    return [_row(space, observation, at) for at in range(count)], False


def _parts(space: Any, observation: Any) -> list[tuple[Any, Any]]:
    """The key and the space of each part of a Dict or Tuple."""
    parts = list(space.items() if isinstance(space, spaces.Dict) else enumerate(space))
    if isinstance(space, spaces.Dict) and not (
        isinstance(observation, Mapping) and set(space) <= set(observation)
    ):
        raise ValueError(f"the observation does not fit; give a dictionary of {', '.join(space)}")
    if isinstance(space, spaces.Tuple) and len(observation) != len(parts):
        raise ValueError(f"the observation has {len(observation)} parts; give a tuple of {len(parts)}")
    return parts


def _batch_sizes(space: Any, observation: Any, name: str = "observation") -> Iterator[int | None]:
    """For each leaf of the space. None is a single observation."""
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        for key, part in _parts(space, observation):
            yield from _batch_sizes(part, observation[key], f"{name}[{key!r}]")
    elif space.shape is None or np.shape(observation) == space.shape:
        yield None
    elif np.shape(observation)[1:] == space.shape and np.ndim(observation):
        yield len(observation)
    else:
        raise ValueError(
            f"the {name} has shape {np.shape(observation)}; give {space.shape}, or a batch of that shape"
        )


def _row(space: Any, batch: Any, at: int) -> Any:
    if not isinstance(space, (spaces.Dict, spaces.Tuple)):
        return np.asarray(batch[at])[()]
    row = {key: _row(part, batch[key], at) for key, part in _parts(space, batch)}
    return row if isinstance(space, spaces.Dict) else tuple(row.values())
