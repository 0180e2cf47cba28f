"""The PufferLib engine's jobs. They run under the lab's interpreter or a user's."""

from __future__ import annotations

import math
import multiprocessing
import sys
from functools import partial
from typing import Any

import torch

from engines.common.threads import largest_product, pick_threads
from engines.common.torch_setup import device_of, pick_device, preload_numba
from engines.hockey.player_names import HOCKEY
from engines.puffer import compat
from engines.puffer.agent import load_agent, load_policy
from engines.puffer.constants import MAX_EVAL_AGENTS, is_foreign
from engines.puffer.environments import make_native, make_vecenv, native_factory
from engines.puffer.evaluation import evaluate_policy, score_on_gymnasium
from engines.puffer.policy import load_weights, make_policy, read_weights
from engines.puffer.training import Training, fail_when_a_worker_dies
from engines.runtime import Job, JobError, seed_everything, use_threads

__all__ = ["evaluate", "load_agent", "load_policy", "preload", "train"]


def preload(job: Job) -> None:
    if job.kind == "train":
        compat.load()  # not its trainer, whose import looks for a GPU
        preload_numba()


def train(job: Job) -> None:
    _prepare(job)
    config, checkpoint = job.config, job.checkpoint
    if checkpoint:
        config = {**config, "train": {**config["train"], "seed": job.seed_after(checkpoint.step or 0)}}
    seed_everything(config["train"]["seed"])
    # Workers are forked before any device is touched. The lab ends them with the job's process group.
    if sys.platform == "linux" and multiprocessing.get_start_method(allow_none=True) is None:
        # Python 3.14's fork server would load torch in each worker, and let Slurm's SIGTERM kill them.
        multiprocessing.set_start_method("fork")
    vecenv = make_vecenv(config, checkpoint)
    fail_when_a_worker_dies(job, vecenv)
    convolves = bool(getattr(vecenv, "image", None))
    product = _largest_product(config, vecenv, convolves)
    device = _device(config, convolves, product)
    training = Training(job, config, vecenv, device)
    product = min(product, getattr(training.trainer.policy, "largest_product", product))
    use_threads(pick_threads(job, product if device == "cpu" else 0, len(getattr(vecenv, "processes", ()))))
    job.publish(device=device_of(training.policy))
    print(
        f"training {job.config['env_name']} on {device}: {vecenv.num_agents} agents, "
        f"{training.trainer.model_size:,} parameters"
    )
    training.run()


def evaluate(job: Job) -> dict[str, Any]:
    _prepare(job)
    config = job.config
    if config["env_name"] == HOCKEY:
        from engines.hockey import evaluation

        return evaluation.evaluate(job)
    if (checkpoint := job.checkpoint) is None:
        raise JobError("there is no checkpoint to evaluate")
    seed, episodes = job.arguments["seed"], job.arguments["episodes"]
    seed_everything(seed)
    if not native_factory(config):
        return score_on_gymnasium(job, partial(load_agent, checkpoint, config), seed, episodes)
    product = largest_product(min(episodes, MAX_EVAL_AGENTS), _widest_layer(config))
    device = _device(config, product=product, fall_back=True)
    policy = make_policy(config, make_native(config, {**config["env"], **config["eval"]["env"]}), device)
    load_weights(policy, read_weights(checkpoint.path), checkpoint.path)
    return evaluate_policy(job, policy, device, seed, episodes)


def _prepare(job: Job) -> None:
    use_threads(job.config["train"]["threads"])
    # A diverged policy should surface as a NaN loss, not as a failed argument check.
    torch.distributions.Distribution.set_default_validate_args(False)


def _widest_layer(config: dict[str, Any]) -> float:
    """A foreign environment brings a policy of its own, which may be of any size."""
    return math.inf if is_foreign(config["env_name"]) else int(config["policy"]["hidden_size"])


def _largest_product(config: dict[str, Any], vecenv: Any, convolves: bool) -> float:
    train = config["train"]
    rows = train["max_minibatch_size"] or train["minibatch_size"] or vecenv.num_agents * train["bptt_horizon"]
    inputs = math.prod(vecenv.single_observation_space.shape)
    return largest_product(rows, _widest_layer(config), inputs, convolves)


def _device(
    config: dict[str, Any], convolves: bool = False, product: float = math.inf, fall_back: bool = False
) -> str:
    try:
        return pick_device(config["train"]["device"], _widest_layer(config), convolves, product)
    except JobError:
        if not fall_back:
            raise
        return "cpu"  # a checkpoint from another machine can still be scored
