"""The Dreamer engine's jobs."""

from __future__ import annotations

from typing import Any

from engines.checkpoints import Checkpoint
from engines.common.convolution import saved_image
from engines.common.interfaces import Agent, Config, EnvBatch, Policy
from engines.common.torch_setup import read_tensors
from engines.dreamer.learner import Dreamer
from engines.dreamer.policy import Player
from engines.gym.normaliser import Normaliser
from engines.offpolicy import playing, training
from engines.runtime import Job


def load_policy(checkpoint: Checkpoint, config: Config) -> Policy:
    return playing.build_policy(Player.load, read_tensors(checkpoint.path), config)


def load_agent(checkpoint: Checkpoint, config: Config, env: Any = None) -> Agent:
    return playing.load_agent(Player.load, checkpoint, config, env)


def train(job: Job) -> None:
    def make_learner(config: Config, envs: EnvBatch, device: str, normaliser: Normaliser) -> Dreamer:
        # A checkpoint that learnt from flattened images goes on that way.
        if checkpoint := job.checkpoint:
            envs.image = envs.image and saved_image(read_tensors(checkpoint.path))
        return Dreamer(config, envs, device, normaliser, job.beat)

    training.Training(job, make_learner, Player.load).run()


def evaluate(job: Job) -> dict[str, Any]:
    return playing.evaluate(job, Player.load)
