"""The Dreamer engine's jobs."""

from __future__ import annotations

from functools import partial
from typing import Any

from engines.checkpoints import Checkpoint
from engines.common.interfaces import Config, Policy, Weights
from engines.common.torch_setup import read_tensors
from engines.dreamer.learner import Dreamer
from engines.dreamer.policy import Player
from engines.offpolicy import training
from engines.runtime import Job


def build_policy(weights: Weights, config: Config) -> Policy:
    return Player.load(weights, config)


def load_policy(checkpoint: Checkpoint, config: Config) -> Policy:
    return build_policy(read_tensors(checkpoint.path), config)


def train(job: Job) -> None:
    training.Training(job, partial(Dreamer, beat=job.beat), build_policy).run()


def evaluate(job: Job) -> dict[str, Any]:
    return training.evaluate(job, build_policy)
