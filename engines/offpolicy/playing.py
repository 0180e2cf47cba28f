"""An off-policy engine's trained network at play: as a policy, as an agent, and in an evaluation."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from engines.checkpoints import Checkpoint
from engines.common.interfaces import Agent, Config, Policy, Weights
from engines.common.policy_files import config_of
from engines.common.torch_setup import own_torch_random_numbers, read_tensors
from engines.gym import evaluation as gym_evaluation
from engines.gym.agent import Network, NetworkPolicy, TorchAgent, codecs_of, require_fit
from engines.gym.normaliser import Normaliser
from engines.hockey.player_names import HOCKEY
from engines.runtime import Job, JobError, use_threads

NetworkFactory = Callable[[Weights, Config], Network]


def build_policy(build_network: NetworkFactory, weights: Weights, config: Config) -> Policy:
    return NetworkPolicy(build_network(weights, config), Normaliser.saved_in(weights))


def load_agent(build_network: NetworkFactory, checkpoint: Checkpoint, config: Config, env: Any) -> Agent:
    if config["env_name"] == HOCKEY:
        from engines.hockey.agent import LookaheadAgent, hockey_codecs

        if config["env"].get("lookahead"):
            return LookaheadAgent(checkpoint, config)
        codecs = hockey_codecs(config["env"])
    else:
        codecs = codecs_of(checkpoint, config, env)
    weights = read_tensors(checkpoint.path)
    network = build_network(weights, config_of(checkpoint) or config)
    return require_fit(TorchAgent(network, *codecs, Normaliser.saved_in(weights)), checkpoint)


def evaluate(job: Job, build_network: NetworkFactory) -> dict[str, Any]:
    use_threads(job.config["train"]["threads"])
    if job.config["env_name"] == HOCKEY:
        from engines.hockey import evaluation

        return evaluation.evaluate(job)
    if (checkpoint := job.checkpoint) is None:
        raise JobError("there is no checkpoint to evaluate")
    seed, agent_for = job.arguments["seed"], partial(load_agent, build_network, checkpoint, job.config)
    with own_torch_random_numbers(seed):
        return gym_evaluation.score(job, agent_for, seed, job.arguments["episodes"])
