"""The `hockey` package of martius-lab/hockey-env as a batch of games, with its quirks worked round."""

from __future__ import annotations

import importlib

import numpy as np
from numpy.typing import NDArray

from engines.envs.hockey.rules import ACTIONS, OBSERVATIONS, Floats, Mode


class OfficialGames:
    def __init__(self, count: int, mode: Mode, keep_mode: bool, seed: int | None) -> None:
        package = importlib.import_module("hockey.hockey_env")
        # The mode is fixed here because `reset(mode=...)` raises.
        self._envs = [package.HockeyEnv(keep_mode=keep_mode, mode=mode.value) for _ in range(count)]
        self._actions = ACTIONS if keep_mode else ACTIONS - 1
        self._seeds = np.random.default_rng(seed)
        self.observations = np.zeros((count, 2, OBSERVATIONS), np.float32)
        self.winners = np.zeros(count, np.int64)
        self.over = np.zeros(count, bool)

    def reset(self, which: NDArray[np.int64], servers: NDArray[np.int64]) -> None:
        for index, server in zip(which.tolist(), servers.tolist(), strict=True):
            env = self._envs[index]
            # Its reset keeps the timers and drops an earlier seed, and a seed does not decide the serve.
            env.player1_has_puck = env.player2_has_puck = 0
            obs, _ = env.reset(one_starting=server == 0, seed=int(self._seeds.integers(2**31)))
            self._store_observations(index, obs)
        self.winners[which], self.over[which] = 0, False

    def step(self, actions: Floats) -> None:
        for index in np.flatnonzero(~self.over).tolist():
            obs, _, over, _, info = self._envs[index].step(actions[index, :, : self._actions].ravel())
            self.winners[index], self.over[index] = info["winner"], over
            self._store_observations(index, obs)

    def _store_observations(self, index: int, obs: NDArray[np.float64]) -> None:
        self.observations[index, :, : len(obs)] = obs, self._envs[index].obs_agent_two()
