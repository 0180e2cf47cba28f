"""Copies of any Gymnasium environment as an `EnvBatch`."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from engines.common.actions import action_codec
from engines.common.factories import gymnasium_factory
from engines.common.interfaces import Actions, Config, Floats, Policy, State, Transition
from engines.common.loaded_code import loaded_user_files
from engines.runtime import Job, JobError

RECENT_EPISODES = 20
MAX_EVAL_ENVS = 32


class GymnasiumEnvBatch:
    opponent_action_size = 0

    def __init__(self, config: Config, count: int, seed: int) -> None:
        options = {name: value for name, value in config["env"].items() if name != "num_envs"}
        self._repeat = options.pop("action_repeat", 1)
        self.envs: list[gymnasium.Env[Any, Any]] = [
            gymnasium_factory(config["env_name"])(**options) for _ in range(count)
        ]
        action_space, self._decode = action_codec(self.envs[0].action_space)
        if isinstance(action_space, spaces.MultiDiscrete) or (
            isinstance(action_space, spaces.Box) and not action_space.is_bounded()
        ):
            raise JobError(f"its actions are {self.envs[0].action_space}, not a bounded Box or a Discrete")
        self.discrete = isinstance(action_space, spaces.Discrete)
        self.count, self.action_size = count, spaces.flatdim(action_space)
        self.input_size = spaces.flatdim(self.envs[0].observation_space)
        self.episodes = 0
        self.totals = np.zeros((count, 2))  # return and length of each game's current or just-ended episode
        self._recent: deque[list[float]] = deque(maxlen=RECENT_EPISODES)
        self.reset(seed)

    def reset(self, seed: int) -> None:
        seeds = np.random.SeedSequence(seed).generate_state(self.count).tolist()
        self.inputs = np.stack(
            [
                self._flatten(env.reset(seed=env_seed)[0])
                for env, env_seed in zip(self.envs, seeds, strict=True)
            ]
        )
        self.first = np.ones(self.count, bool)

    def _flatten(self, observation: Any) -> Floats:
        return np.asarray(spaces.flatten(self.envs[0].observation_space, observation), np.float32)

    def step(self, actions: Actions) -> Transition:
        inputs, first, next_inputs = self.inputs, self.first, np.empty_like(self.inputs)
        rewards = np.zeros(self.count, np.float32)
        terminated, truncated = np.zeros((2, self.count), bool)
        self.totals[first] = 0
        for index, env in enumerate(self.envs):
            for _ in range(self._repeat):
                obs, reward, terminated[index], truncated[index], _ = env.step(self._decode(actions[index]))
                rewards[index] += float(reward)
                self.totals[index] += float(reward), 1
                if terminated[index] or truncated[index]:
                    break
            next_inputs[index] = self._flatten(obs)
        self.inputs, self.first = next_inputs.copy(), terminated | truncated
        for index in np.flatnonzero(self.first).tolist():
            self.episodes += 1
            self._recent.append(self.totals[index].tolist())
            self.inputs[index] = self._flatten(self.envs[index].reset()[0])
        no_opponent = np.zeros((self.count, 0), np.float32)
        return Transition(
            inputs, first, actions, rewards, terminated, truncated & ~terminated, next_inputs, no_opponent
        )

    def metrics(self) -> dict[str, float]:
        means = [fmean(column) for column in zip(*self._recent, strict=True)]
        return dict(zip(("stats/mean_reward", "stats/episode_length"), means, strict=False))

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        pass

    def close(self) -> None:
        for env in self.envs:
            env.close()


def play(
    config: Config, policy: Policy, seed: int, episodes: int, beat: Callable[[], None]
) -> dict[str, list[float]]:
    """Exactly one episode from each start, so that short episodes are not favoured."""
    envs, outcomes = GymnasiumEnvBatch(config, min(episodes, MAX_EVAL_ENVS), seed), []
    games, limit = np.arange(envs.count), config["eval"]["max_steps"]
    for round_seed in np.random.SeedSequence(seed).generate_state(-(-episodes // envs.count)).tolist():
        envs.reset(round_seed)
        totals, unfinished = np.zeros_like(envs.totals), np.ones(envs.count, bool)
        while unfinished.any():
            envs.step(policy.act(envs.inputs, games, envs.first))
            totals[unfinished] = envs.totals[unfinished]
            unfinished &= ~envs.first
            beat()
            if totals[:, 1].max() > limit:
                raise JobError(
                    f"an episode outlasted eval.max_steps ({limit:,}); "
                    "raise that, or give the environment a time limit"
                )
        outcomes.append(totals)
    envs.close()
    rewards, lengths = np.concatenate(outcomes)[:episodes].T.tolist()
    return {"mean_reward": rewards, "episode_length": lengths}


def describe(job: Job) -> dict[str, Any]:
    """For `lab check`."""
    return {
        "discrete": GymnasiumEnvBatch(job.config, 1, 0).discrete,
        "sources": sorted(loaded_user_files()),
    }
