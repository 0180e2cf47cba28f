"""The Dreamer engine's jobs."""

from __future__ import annotations

from functools import partial
from typing import Any

from engines.checkpoints import Checkpoint
from engines.common.convolution import saved_image
from engines.common.interfaces import Agent, Config, Policy
from engines.common.torch_setup import preload_numba, read_tensors
from engines.dreamer.learner import Dreamer
from engines.dreamer.policy import Player
from engines.dreamer.settings import Model
from engines.hockey.player_names import HOCKEY
from engines.offpolicy import playing, training
from engines.runtime import Job


def load_policy(checkpoint: Checkpoint, config: Config) -> Policy:
    return playing.build_policy(Player.load, read_tensors(checkpoint.path), config)


def load_agent(checkpoint: Checkpoint, config: Config, env: Any = None) -> Agent:
    return playing.load_agent(Player.load, checkpoint, config, env)


def preload(job: Job) -> None:
    if job.kind == "train" and job.config["env_name"] == HOCKEY:
        preload_numba()


def train(job: Job) -> None:
    # A checkpoint that learnt from flattened images goes on that way.
    convolves = not (checkpoint := job.checkpoint) or bool(saved_image(read_tensors(checkpoint.path)))
    widest_layer = Model(**job.config["model"]).widest_layer
    training.Training(job, partial(Dreamer, beat=job.beat), Player.load, widest_layer, convolves).run()


def evaluate(job: Job) -> dict[str, Any]:
    return playing.evaluate(job, Player.load)
