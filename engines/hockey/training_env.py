"""Hockey as an `EnvBatch`: the learner is player one, and its reward is goals plus shaping."""

from __future__ import annotations

from typing import Any

import numpy as np

from engines.common.interfaces import Actions, Image, State, Transition
from engines.envs.hockey import rules
from engines.envs.hockey.games import make_games
from engines.envs.hockey.rules import ACTIONS, GOAL_REWARD, Mode
from engines.hockey.features import Inputs
from engines.hockey.opponents import Opponents
from engines.hockey.selfplay import Pool
from engines.hockey.shaping import TERMS, Shaping


class HockeyEnvBatch:
    discrete = False
    image: Image | None = None

    def __init__(
        self, env: dict[str, Any], gamma: float, seed: int, pool: Pool | None = None, bootstraps: bool = True
    ) -> None:
        """`env` is the config's table. Unless the learner `bootstraps`, a timeout counts as termination."""
        self.count, self.episodes = env["num_envs"], 0
        self._inputs = Inputs(env)
        self.input_size = self._inputs.size
        self.action_size = self.opponent_action_size = self._inputs.action_size
        self.games = make_games(env["backend"], self.count, Mode[env["mode"]], env["keep_mode"], seed)
        self._env, self._pool, self._bootstraps = env, pool, bootstraps
        self._opponents = Opponents(env, seed + 1, pool)
        self._shaping = Shaping(env["pbrs_scale"], env["pbrs_velocity"], gamma)
        self._servers = np.arange(self.count) % 2
        self._shaping_sums, self._steps_since_report, self._goals = np.zeros(len(TERMS)), 0, [0, 0]
        self.winners = np.zeros(self.count, np.int64)
        self.first = np.ones(self.count, bool)
        self.games.reset(np.arange(self.count), self._servers)
        self._opponents.assign(np.arange(self.count))
        self.inputs = self._inputs(self.games.observations[:, 0])

    def step(self, actions: Actions) -> Transition:
        games, inputs, first = self.games, self.inputs, self.first
        obs = games.observations[:, 0]
        before, rewards = self._shaping.potential(obs), np.zeros(self.count, np.float32)
        joint_actions = np.zeros((self.count, 2, ACTIONS), np.float32)
        joint_actions[:, 0, : self.action_size] = actions
        for repeat in range(self._env["action_repeat"]):
            playing = ~games.over
            joint_actions[:, 1] = self._opponents.act(games.observations[:, 1], first & (repeat == 0))
            games.step(joint_actions)
            if self._env["closeness_scale"]:
                limit = rules.time_limit(Mode[self._env["mode"]])
                rewards += self._env["closeness_scale"] * playing * rules.closeness(obs, limit)
        over, self.winners = games.over.copy(), games.winners.copy()
        terminated = self.winners != 0 if self._bootstraps else over
        shaped = self._shaping.rewards(before, self._shaping.potential(obs), terminated)
        rewards += GOAL_REWARD * self.winners + shaped.sum(1)
        self._shaping_sums += abs(shaped).sum(0)
        self._steps_since_report += self.count
        next_inputs = self._inputs(obs)
        self.inputs, self.first = next_inputs, over
        if over.any():
            self._reset_finished(np.flatnonzero(over))
        return Transition(
            inputs,
            first,
            actions,
            rewards,
            terminated,
            over & ~terminated,
            next_inputs,
            joint_actions[:, 1, : self.action_size],
        )

    def _reset_finished(self, ended: Any) -> None:
        winners = self.winners[ended]
        self.episodes += len(ended)
        self._goals = [self._goals[0] + int((winners > 0).sum()), self._goals[1] + int((winners < 0).sum())]
        self._opponents.finish(ended, winners)
        self._opponents.assign(ended)
        self._servers[ended] ^= 1
        self.games.reset(ended, self._servers[ended])
        self.inputs = self.inputs.copy()
        self.inputs[ended] = self._inputs(self.games.observations[ended, 0])

    def metrics(self) -> dict[str, float]:
        """Rates are over recent games, goals since the start, and shaping is a mean size per step."""
        sizes = (self._shaping_sums / max(1, self._steps_since_report)).tolist()
        self._shaping_sums, self._steps_since_report = np.zeros(len(TERMS)), 0
        return {
            **self._opponents.metrics(),
            **dict(zip(("stats/goals_for", "stats/goals_against"), self._goals, strict=True)),
            **{f"shaping/{term}": size for term, size in zip(TERMS, sizes, strict=True)},
        }

    def state(self) -> State:
        return self._pool.state() if self._pool else {}

    def restore(self, state: State) -> None:
        if self._pool:
            self._pool.restore(state)
