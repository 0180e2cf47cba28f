"""The TD3 engine's jobs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from engines.checkpoints import Checkpoint
from engines.common.interfaces import Agent, Config, EnvBatch, Floats, Policy
from engines.common.policy_files import config_of
from engines.common.torch_setup import has_kernels, preload_numba, read_tensors
from engines.gym.normaliser import Normaliser
from engines.offpolicy import playing, training
from engines.runtime import Job
from engines.settings import hidden_sizes
from engines.td3 import foreign
from engines.td3.learner import Td3
from engines.td3.networks import ActorNetwork


def load_policy(checkpoint: Checkpoint, config: Config) -> Policy:
    saved = read_tensors(checkpoint.path)
    if config_of(checkpoint):
        return playing.build_policy(ActorNetwork, saved, config)
    return foreign.ForeignActor(saved, checkpoint.path)


def load_agent(checkpoint: Checkpoint, config: Config, env: Any = None) -> Agent:
    return playing.load_agent(ActorNetwork, checkpoint, config, env)


def load_judge(checkpoint: Checkpoint, config: Config) -> Callable[[Floats], Floats]:
    from engines.td3.judge import judge_of

    return judge_of(checkpoint, config)


def preload(job: Job) -> None:
    if job.kind == "train":
        preload_numba()


def train(job: Job) -> None:
    widest_layer = max(*hidden_sizes(job.config["actor"]), *hidden_sizes(job.config["critic"]))
    is_foreign = (checkpoint := job.checkpoint) and not config_of(checkpoint)
    read_weights = partial(foreign.read_for_training, job) if is_foreign else read_tensors
    training.Training(job, partial(_make_learner, job), ActorNetwork, widest_layer, False, read_weights).run()


def _make_learner(job: Job, config: Config, envs: EnvBatch, device: str, normaliser: Normaliser) -> Td3:
    if not has_kernels(config["train"], device):
        return Td3(config, envs, device, normaliser)
    from engines.td3.compiled import CompiledTd3

    spare_core = not config["train"]["threads"] and job.cores > torch.get_num_threads()
    return CompiledTd3(config, envs, device, normaliser, spare_core)


def evaluate(job: Job) -> dict[str, Any]:
    return playing.evaluate(job, ActorNetwork)
