"""Copies of an environment as an `EnvBatch`: flat inputs out, and a network's actions in."""

from __future__ import annotations

import numpy as np
from gymnasium import spaces

from engines.checkpoints import Checkpoint
from engines.common import interfaces
from engines.common.interfaces import Config, State, Transition
from engines.gym import saved_spaces
from engines.gym.actions import Actions
from engines.gym.copies import Copies
from engines.gym.episodes import EpisodeLog
from engines.gym.observations import Observations


class GymnasiumBatch:
    opponent_action_size = 0

    def __init__(self, config: Config, count: int, seed: int, resumed: Checkpoint | None = None) -> None:
        self.count, self.copies = count, Copies(config, count, seed)
        self.observations = Observations(self.copies.observation_space)
        space = self.copies.action_space
        self.actions = saved_spaces.actions_of(resumed, space) if resumed else Actions(space)
        self.input_size, self.image = self.observations.size, self.observations.image
        self.action_size, self.discrete = (
            int(spaces.flatdim(self.actions.flat)),
            self.actions.kind == "discrete",
        )
        seeds = np.random.SeedSequence(seed, spawn_key=(0,)).generate_state(count).tolist()
        self.inputs = self.observations.encode(self.copies.reset(dict(enumerate(seeds))))
        self.first = np.ones(count, bool)
        self.log = EpisodeLog(count, resumed is not None)
        self._no_opponent = np.zeros((count, 0), np.float32)

    @property
    def episodes(self) -> int:
        return self.log.ended

    @episodes.setter
    def episodes(self, count: int) -> None:
        self.log.ended = count

    def step(self, actions: interfaces.Actions) -> Transition:
        steps = self.copies.step(range(self.count), self.actions.decode(actions))
        observations, rewards, terminated, truncated, episodes, following = zip(*steps, strict=True)
        transition = Transition(
            self.inputs,
            self.first,
            actions,
            np.array(rewards, np.float32),
            np.array(terminated),
            np.array(truncated),
            self.observations.encode(observations),
            self._no_opponent,
        )
        self.inputs, self.first = transition.reached, transition.terminated | transition.truncated
        if any(episodes):
            self.inputs = self.observations.encode(following)
            self.log.add(steps)
        return transition

    def metrics(self) -> dict[str, float]:
        return {f"stats/{name}": mean for name, mean in self.log.means().items()}

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        pass
