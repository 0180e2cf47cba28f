"""The TD3 engine's jobs."""

from __future__ import annotations

from typing import Any

from engines.arena import jobs
from engines.arena.contract import Config, Policy, Weights
from engines.runtime import Job
from engines.td3.learner import Td3
from engines.td3.networks import ActorPolicy


def policy_from(weights: Weights, config: Config) -> Policy:
    return ActorPolicy(weights)


def train(job: Job) -> None:
    jobs.Training(job, Td3, policy_from).run()


def evaluate(job: Job) -> dict[str, Any]:
    return jobs.evaluate(job, policy_from)
