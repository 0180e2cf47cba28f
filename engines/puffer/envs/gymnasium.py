"""Copies of any Gymnasium environment as one PufferEnv, which serves the trainer as its vectoriser."""

from __future__ import annotations

from typing import Any

import numpy as np
import pufferlib
from gymnasium import spaces
from numpy.typing import NDArray

from engines.checkpoints import Checkpoint
from engines.common import interfaces
from engines.gym.batch import GymnasiumBatch
from engines.gym.normaliser import Normaliser
from engines.puffer.envs.base import Logs, Transition


class GymnasiumEnvs(pufferlib.PufferEnv):  # type: ignore[misc]
    """It keeps the steps of a rollout, since the trainer clips rewards and has no notion of a timeout."""

    def __init__(self, config: interfaces.Config, resumed: Checkpoint | None) -> None:
        self.num_agents = (config["env"]["num_envs"] or 1) * config["vec"]["num_envs"]
        self.batch = batch = GymnasiumBatch(config, self.num_agents, config["train"]["seed"], resumed)
        self.image = batch.image
        self.normaliser = Normaliser.for_training(config, batch.input_size, bool(batch.image))
        low, high = (0, 255) if batch.image else (-np.inf, np.inf)
        self.single_observation_space = spaces.Box(low, high, (batch.input_size,), batch.observations.dtype)
        self.single_action_space = batch.actions.flat
        super().__init__()
        self.rollout: list[interfaces.Transition] = []

    def reset(self, seed: int | None = None) -> tuple[NDArray[Any], Logs]:
        """The copies were reset when they were made."""
        self.normaliser.observe_inputs(self.batch.inputs)
        self.observations[:] = self.normaliser.inputs(self.batch.inputs)
        return self.observations, []

    def step(self, actions: NDArray[Any]) -> Transition:
        self.rollout.append(step := self.batch.step(actions))
        self.normaliser.observe(step)
        self.observations[:] = self.normaliser.inputs(self.batch.inputs)
        self.terminals[:] = self.batch.first
        return self.observations, self.rewards, self.terminals, self.truncations, []

    def close(self) -> None:
        self.batch.copies.close()
