"""The MLX engine's jobs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np

from engines.checkpoints import Checkpoint, CheckpointError
from engines.mlx_baselines.common import saving
from engines.mlx_baselines.common.backend import BLAS
from engines.mlx_baselines.common.preprocessing import as_batch
from engines.mlx_baselines.common.refusals import Diverged
from engines.mlx_baselines.common.vec_env import VecNormalize
from engines.mlx_baselines.engine.building import algorithm, make_env, make_model
from engines.mlx_baselines.engine.constants import NORMALISER, REPLAY
from engines.mlx_baselines.engine.evaluation import play
from engines.mlx_baselines.engine.training import JobCallback
from engines.runtime import Job, JobError, seed_everything
from engines.scores import by_episode, summarise


def train(job: Job) -> None:
    config = job.config
    BLAS.use_threads(config["train"]["threads"])
    seed_everything(config["train"]["seed"])
    model = make_model(config)
    if checkpoint := job.checkpoint:
        with _as_checkpoint_errors(checkpoint):
            _restore(job, model, checkpoint)
    model.update.after_each, model.update.while_compiling = job.beat, job.warming_up
    print(
        f"training {config['algo']} on {config['env_name']}: {model.device.type.name}, {model.n_envs} "
        f"environments, BLAS: {BLAS.name}"
    )
    job.begin(model.num_timesteps)
    remaining = config["train"]["total_timesteps"] - model.num_timesteps
    try:
        model.learn(remaining, JobCallback(job), log_interval=None, reset_num_timesteps=False)
    except Diverged:
        job.step = model.num_timesteps
        job.diverged("the weights are no longer finite")


def evaluate(job: Job) -> dict[str, Any]:
    config, checkpoint = job.config, job.checkpoint
    if checkpoint is None:
        raise JobError("there is no checkpoint to evaluate")
    BLAS.use_threads(config["train"]["threads"])
    seed, episodes = job.arguments["seed"], job.arguments["episodes"]
    columns = play(job, *_load(checkpoint, config, seed), seed, episodes)
    return summarise(columns, episodes) | by_episode(columns, job.arguments.get("verbose", False))


def load_policy(checkpoint: Checkpoint, config: dict[str, Any]) -> SimpleNamespace:
    model, normaliser = _load(checkpoint, config, None)

    def act(inputs: Any, *_: Any) -> Any:
        scaled = normaliser.normalize_obs(inputs) if normaliser else inputs
        return model.predict(scaled, deterministic=True)[0]

    return SimpleNamespace(act=act)


def _load(
    checkpoint: Checkpoint, config: dict[str, Any], seed: int | None
) -> tuple[Any, VecNormalize | None]:
    env = make_env(config, 1)
    no_replay = {"buffer_size": 1} if "buffer_size" in config["train"] else {}
    with _as_checkpoint_errors(checkpoint):
        normaliser = (
            VecNormalize.load(checkpoint.companion(NORMALISER), env)
            if config["vec"]["normalize_obs"]
            else None
        )
        model = algorithm(config).load(checkpoint.path, seed=seed, **no_replay)
        _check_spaces(model, normaliser or env)
    return model, normaliser


def _check_spaces(model: Any, env: Any) -> None:
    """Environment arguments may change the observation bounds, so only the shapes must match."""
    as_batch(env.observation_space.sample(), model.observation_space)
    if env.action_space != model.action_space:
        raise ValueError(f"its actions are {model.action_space}, not {env.action_space}; name another")


def _restore(job: Job, model: Any, checkpoint: Checkpoint) -> None:
    saved = saving.read_state(checkpoint.path, model)
    parts = saved["parameters"]
    saving.take(
        model, {name: parts[name] for name in parts if job.restores("optimiser") or "optimizer" not in name}
    )
    if job.restores("normaliser"):
        normaliser = model.get_vec_normalize_env()
        saved_normaliser = VecNormalize.load(checkpoint.companion(NORMALISER), normaliser.venv)
        normaliser.obs_rms, normaliser.ret_rms = saved_normaliser.obs_rms, saved_normaliser.ret_rms
    if job.restores("step"):
        vars(model).update({name: saved[name] for name in model.progress})
        # The same seed would play the run's first episodes again.
        model.set_random_seed(
            int(np.random.SeedSequence([model.seed, model.num_timesteps]).generate_state(1)[0] // 2)
        )
    if job.restores("replay"):
        model.load_replay_buffer(checkpoint.companion(REPLAY))
    elif hasattr(model, "replay_buffer"):
        model.learning_starts += model.num_timesteps


@contextmanager
def _as_checkpoint_errors(checkpoint: Checkpoint) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise CheckpointError(f"cannot use {checkpoint.path}: {error}") from None
