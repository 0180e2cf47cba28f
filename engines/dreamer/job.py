"""The Dreamer engine's jobs."""

from __future__ import annotations

from functools import partial
from typing import Any

from engines.arena import jobs
from engines.arena.contract import Config, Policy, Weights
from engines.dreamer.learner import Dreamer
from engines.dreamer.policy import Player
from engines.runtime import Job


def policy_from(weights: Weights, config: Config) -> Policy:
    return Player.load(weights, config)


def train(job: Job) -> None:
    jobs.Training(job, partial(Dreamer, beat=job.beat), policy_from).run()


def evaluate(job: Job) -> dict[str, Any]:
    return jobs.evaluate(job, policy_from)
