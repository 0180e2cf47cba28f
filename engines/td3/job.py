"""The TD3 engine's jobs."""

from __future__ import annotations

from typing import Any

from engines.checkpoints import Checkpoint
from engines.common.interfaces import Config, Policy, Weights
from engines.common.policy_files import config_of
from engines.common.torch_setup import read_tensors
from engines.offpolicy import training
from engines.runtime import Job
from engines.td3.foreign import ForeignActor
from engines.td3.learner import Td3
from engines.td3.networks import ActorPolicy


def build_policy(weights: Weights, config: Config) -> Policy:
    return ActorPolicy(weights)


def load_policy(checkpoint: Checkpoint, config: Config) -> Policy:
    saved = read_tensors(checkpoint.path)
    return build_policy(saved, config) if config_of(checkpoint) else ForeignActor(saved, checkpoint.path)


def train(job: Job) -> None:
    training.Training(job, Td3, build_policy).run()


def evaluate(job: Job) -> dict[str, Any]:
    return training.evaluate(job, build_policy)
