"""Copies of an environment as an `EnvBatch`: flat inputs out, and a network's actions in."""

from __future__ import annotations

import numpy as np
from gymnasium import spaces

from engines.common import interfaces
from engines.common.interfaces import Config, State, Transition
from engines.gym.actions import Actions
from engines.gym.copies import Copies
from engines.gym.episodes import EpisodeLog
from engines.gym.observations import Observations


def episode_seeds(seed: int, count: int, scoring: bool = False) -> list[int]:
    """Unrelated for neighbouring seeds, and between training and scoring."""
    return list(np.random.SeedSequence(seed, spawn_key=(int(scoring),)).generate_state(count).tolist())


class GymnasiumBatch:
    opponent_action_size = 0

    def __init__(self, config: Config, count: int, seed: int, resumed: bool = False) -> None:
        self.count, self.copies = count, Copies(config, count, seed)
        self.observations = Observations(self.copies.observation_space)
        self.actions = Actions(self.copies.action_space)
        self.input_size, self.image = self.observations.size, self.observations.image
        self.action_size, self.discrete = (
            int(spaces.flatdim(self.actions.flat)),
            self.actions.kind == "discrete",
        )
        self.inputs = self.observations.encode(self.copies.reset(dict(enumerate(episode_seeds(seed, count)))))
        self.first = np.ones(count, bool)
        self.log = EpisodeLog(count, resumed)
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
