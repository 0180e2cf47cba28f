"""The MLX engine's jobs."""

from __future__ import annotations

from functools import partial
from types import SimpleNamespace
from typing import Any

from engines.checkpoints import Checkpoint
from engines.gym.evaluation import score
from engines.mlx_baselines.common import saving, utils
from engines.mlx_baselines.common.backend import BLAS
from engines.mlx_baselines.common.refusals import Diverged
from engines.mlx_baselines.common.vec_env import VecNormalize
from engines.mlx_baselines.engine.agent import as_checkpoint_errors, load_agent
from engines.mlx_baselines.engine.building import make_model
from engines.mlx_baselines.engine.constants import MAX_STEPS, NORMALISER, REPLAY
from engines.mlx_baselines.engine.training import JobCallback
from engines.runtime import Job, JobError, seed_everything

__all__ = ["evaluate", "load_agent", "load_policy", "train"]


def train(job: Job) -> None:
    config = job.config
    BLAS.use_threads(config["train"]["threads"], job.cores)
    seed_everything(config["train"]["seed"])
    checkpoint = job.checkpoint
    model = make_model(config, resumed=checkpoint is not None)
    if checkpoint:
        with as_checkpoint_errors(checkpoint):
            _restore(job, model, checkpoint)
    model.update.after_each, model.update.while_compiling = job.beat, job.warming_up
    print(
        f"training {config['algo']} on {config['env_name']}: {model.device.type.name}, {model.n_envs} "
        f"environments, BLAS: {BLAS.name}"
    )
    job.publish(device=model.policy.device.type.name)
    job.begin(model.num_timesteps)
    total = MAX_STEPS if job.arguments.get("seconds") else config["train"]["total_timesteps"]
    remaining = total - model.num_timesteps
    try:
        model.learn(remaining, JobCallback(job), log_interval=None, reset_num_timesteps=False)
    except Diverged:
        job.step = model.num_timesteps
        job.diverged("the weights are no longer finite")


def evaluate(job: Job) -> dict[str, Any]:
    config, checkpoint = job.config, job.checkpoint
    if checkpoint is None:
        raise JobError("there is no checkpoint to evaluate")
    BLAS.use_threads(config["train"]["threads"], job.cores)
    seed, episodes = job.arguments["seed"], job.arguments["episodes"]
    utils.set_random_seed(seed)
    return score(job, partial(load_agent, checkpoint, config), seed, episodes)


def load_policy(checkpoint: Checkpoint, config: dict[str, Any]) -> SimpleNamespace:
    model = load_agent(checkpoint, config).model
    return SimpleNamespace(act=lambda inputs, *_: model.predict(inputs, deterministic=True)[0])


def _restore(job: Job, model: Any, checkpoint: Checkpoint) -> None:
    saved = saving.read_state(checkpoint.path, model)
    parts = saved["parameters"]
    saving.take(
        model, {name: parts[name] for name in parts if job.restores("optimiser") or "optimizer" not in name}
    )
    normaliser = model.get_vec_normalize_env()
    if job.restores("normaliser"):
        saved_normaliser = VecNormalize.load(checkpoint.companion(NORMALISER), normaliser.venv)
        normaliser.obs_rms, normaliser.ret_rms = saved_normaliser.obs_rms, saved_normaliser.ret_rms
    elif normaliser and saved.get("normaliser"):
        normaliser.obs_rms = saved["normaliser"]["obs_rms"]
    if job.restores("step"):
        vars(model).update({name: saved[name] for name in model.progress})
    model.set_random_seed(job.seed_after(saved["num_timesteps"]))
    if job.restores("replay"):
        model.load_replay_buffer(checkpoint.companion(REPLAY))
    elif hasattr(model, "replay_buffer"):
        model.learning_starts += model.num_timesteps
