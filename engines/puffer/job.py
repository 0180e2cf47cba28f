"""The PufferLib engine's jobs. They run under the lab's interpreter or a user's."""

from __future__ import annotations

import multiprocessing
import sys
from typing import Any

import torch

from engines.common.torch_setup import pick_device
from engines.puffer.constants import is_foreign
from engines.puffer.environments import custom_evaluator, make_env, make_vecenv
from engines.puffer.evaluation import evaluate_policy
from engines.puffer.policy import load_policy, load_weights, make_policy
from engines.puffer.training import Training, fail_when_a_worker_dies
from engines.runtime import Job, JobError, seed_everything, use_threads

__all__ = ["evaluate", "load_policy", "train"]


def train(job: Job) -> None:
    _prepare(job)
    seed_everything(job.config["train"]["seed"])
    # Workers are forked before any device is touched. The lab ends them with the job's process group.
    if sys.platform == "linux" and multiprocessing.get_start_method(allow_none=True) is None:
        # Python 3.14's fork server would load torch in each worker, and let Slurm's SIGTERM kill them.
        multiprocessing.set_start_method("fork")
    vecenv = make_vecenv(job.config)
    fail_when_a_worker_dies(job, vecenv)
    device = _device(job.config)
    training = Training(job, vecenv, device)
    print(
        f"training {job.config['env_name']} on {device}: {vecenv.num_agents} agents, "
        f"{training.trainer.model_size:,} parameters, {type(vecenv).__name__} vectoriser"
    )
    training.run()


def evaluate(job: Job) -> dict[str, Any]:
    _prepare(job)
    config = job.config
    if evaluator := custom_evaluator(config["env_name"]):
        return evaluator.evaluate(job)
    if (checkpoint := job.checkpoint) is None:
        raise JobError("there is no checkpoint to evaluate")
    device = _device(config, fall_back=True)
    seed_everything(job.arguments["seed"])
    env = make_env(config["env_name"], {**config["env"], **config["eval"]["env"]})
    policy = make_policy(config, env, device)
    load_weights(policy, checkpoint.path)
    return evaluate_policy(job, policy, device, job.arguments["seed"], job.arguments["episodes"])


def _prepare(job: Job) -> None:
    use_threads(job.config["train"]["threads"])
    # A diverged policy should surface as a NaN loss, not as a failed argument check.
    torch.distributions.Distribution.set_default_validate_args(False)


def _device(config: dict[str, Any], fall_back: bool = False) -> str:
    requested = config["train"]["device"]
    try:
        device = pick_device(requested)
    except JobError:
        if not fall_back:
            raise
        return "cpu"  # a checkpoint from another machine can still be scored
    # MPS spends longer launching kernels than a CPU spends on a small perceptron.
    small = not is_foreign(config["env_name"]) and config["policy"]["hidden_size"] <= 256
    return "cpu" if requested == "auto" and device == "mps" and small else device
