"""Replay of n-step transitions, one row each, kept on the learner's device."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from engines.common.interfaces import EnvBatch, State, Transition


class Batch(NamedTuple):
    inputs: Tensor
    opponent_actions: Tensor
    actions: Tensor
    next_inputs: Tensor
    next_opponent_actions: Tensor
    returns: Tensor
    discounts: Tensor
    """The discount on the bootstrap value: 0 after termination, but not after truncation."""


class Replay:
    def __init__(
        self, envs: EnvBatch, capacity: int, n_step: int, gamma: float, with_opponent: bool, device: str
    ) -> None:
        self._opponent_size = envs.opponent_action_size if with_opponent else 0
        self._widths = [
            envs.input_size,
            self._opponent_size,
            envs.action_size,
            envs.input_size,
            self._opponent_size,
            1,
            1,
        ]
        self.rows = torch.empty(capacity, sum(self._widths), device=device)
        self.in_turn: Callable[[Callable[[], None]], object] = lambda write: write()
        """Makes a write. A learner that reads the rows in another thread has it wait its turn there."""
        self._capacity, self._n_step, self._gamma = capacity, n_step, gamma
        # One extra step supplies the opponent's next action.
        self._pending: deque[Transition] = deque(maxlen=n_step + with_opponent)
        self._written = 0

    def __len__(self) -> int:
        return min(self._written, self._capacity)

    def add(self, transition: Transition) -> None:
        self._pending.append(transition)
        if len(self._pending) == self._pending.maxlen:
            self._append(torch.from_numpy(self._n_step_rows()))

    def _n_step_rows(self) -> np.ndarray:
        """Rows for the oldest pending step of each game. No sum runs past the end of its episode."""
        steps, start = list(self._pending), self._pending[0]
        if len(steps) == 1:
            ends = start.rewards[:, None], self._gamma * ~start.terminated[:, None]
            return np.concatenate([start.inputs, start.actions, start.reached, *ends], 1, dtype=np.float32)
        ended = np.array([step.terminated | step.truncated for step in steps[: self._n_step]])
        over = ended.any(0)
        last, games = np.where(over, ended.argmax(0), self._n_step - 1), np.arange(len(start.rewards))
        offsets = np.arange(self._n_step)[:, None]
        rewards = np.array([step.rewards for step in steps[: self._n_step]])
        returns = (rewards * self._gamma**offsets * (offsets <= last)).sum(0)
        terminated = np.array([step.terminated for step in steps])[last, games]
        next_inputs = np.array([step.reached for step in steps])[last, games]
        opponent_actions = np.array([step.opponent_actions[:, : self._opponent_size] for step in steps])
        # After truncation there is no next opponent action, so the last one stands in.
        next_opponent_actions = opponent_actions[np.minimum(last + ~over, len(steps) - 1), games]
        discounts = self._gamma ** (last + 1) * ~terminated
        columns = [
            start.inputs,
            opponent_actions[0],
            start.actions,
            next_inputs,
            next_opponent_actions,
            returns[:, None],
            discounts[:, None],
        ]
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def _append(self, rows: Tensor) -> None:
        self.in_turn(partial(self._write, self._written % self._capacity, rows))
        self._written += rows.shape[0]

    def _write(self, at: int, rows: Tensor) -> None:
        room = self._capacity - at
        if rows.shape[0] > room:
            self._write(0, rows[room:])
            rows = rows[:room]
        self.rows[at : at + rows.shape[0]] = rows

    def sample(self, size: int) -> Batch:
        chosen = torch.randint(len(self), (size,), device=self.rows.device)
        *columns, returns, discounts = self.rows.index_select(0, chosen).split_with_sizes(self._widths, 1)
        return Batch._make([*columns, returns.squeeze(1), discounts.squeeze(1)])

    def state(self) -> State:
        # Saving a slice would save the whole of its storage.
        rows = self.rows if len(self) == len(self.rows) else self.rows[: len(self)].clone()
        return {"rows": rows, "oldest": self._written % len(self) if len(self) else 0}

    def restore(self, state: State) -> None:
        """Keeps the newest rows if the buffer is now smaller."""
        for rows in state["rows"].tensor_split([state["oldest"]])[::-1]:
            self._append(rows[-len(self.rows) :])
