"""Scores a model on episodes that training never sees."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from engines.mlx_baselines.common.vec_env import VecNormalize
from engines.mlx_baselines.common.vec_env.base_vec_env import stack
from engines.mlx_baselines.engine.building import make_env
from engines.runtime import Job, JobError

MAX_EVAL_ENVS = 16
Columns = dict[str, list[float]]


def play(job: Job, model: Any, normaliser: VecNormalize | None, seed: int, episodes: int) -> Columns:
    """Each episode's results. Each has its own seed and is played out, so short ones are not favoured."""
    seeds = np.random.SeedSequence(seed, spawn_key=(1,)).generate_state(episodes).tolist()
    outcomes: list[dict[str, Any]] = []
    with _isolated_rng(seed), closing(make_env(job.config, min(episodes, MAX_EVAL_ENVS))) as vec_env:
        for start in range(0, episodes, MAX_EVAL_ENVS):
            outcomes += _play_batch(job, model, normaliser, vec_env, seeds[start : start + MAX_EVAL_ENVS])
    columns = {
        "mean_reward": [info["episode"]["r"] for info in outcomes],
        "episode_length": [info["episode"]["l"] for info in outcomes],
    }
    if any("is_success" in info for info in outcomes):
        columns["success_rate"] = [float(info.get("is_success") or 0) for info in outcomes]
    return columns


def _play_batch(
    job: Job, model: Any, normaliser: VecNormalize | None, vec_env: Any, seeds: list[int]
) -> list[Any]:
    """The last `info` of one episode for each seed."""
    settings, outcomes = job.config["eval"], {}
    playing = {index: vec_env.envs[index].reset(seed=seed)[0] for index, seed in enumerate(seeds)}
    for _ in range(settings["max_steps"]):
        batch = stack(list(playing.values()), vec_env.observation_space)
        batch = normaliser.normalize_obs(batch) if normaliser else batch
        actions, _ = model.predict(batch, deterministic=settings["deterministic"])
        for index, action in zip(list(playing), actions, strict=True):
            playing[index], _, terminated, truncated, info = vec_env.envs[index].step(action)
            if terminated or truncated:
                outcomes[index] = info
                del playing[index]
        job.beat()
        if not playing:
            return [outcomes[index] for index in range(len(seeds))]
    raise JobError(
        f"an episode outlasted eval.max_steps ({settings['max_steps']:,}); raise that, or give the "
        "environment a time limit"
    )


@contextmanager
def _isolated_rng(seed: int) -> Iterator[None]:
    """Leaves training's random numbers as they were."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
