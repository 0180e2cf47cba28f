"""The heavy half, which runs in a process of its own. It needs discrete actions."""

import json
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from engines.runtime import Job
from engines.scores import summarise

MIN_SPREAD = 0.1


def play(job: Job, env: Any, weights: Any, seed: int) -> tuple[float, int]:
    observation, _ = env.reset(seed=seed)
    total, steps, over = 0.0, 0, False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(int(np.argmax(observation @ weights)))
        total, steps, over = total + reward, steps + 1, terminated or truncated
        job.beat()
    return total, steps


def score(job: Job, weights: Any, seed: int, episodes: int) -> dict[str, Any]:
    env, seeds = (
        gymnasium.make(job.config["env_name"]),
        np.random.default_rng(seed).integers(2**31, size=episodes),
    )
    return summarise({"mean_reward": [play(job, env, weights, int(each))[0] for each in seeds]}, episodes)


def writers(weights: Any) -> dict[str, Callable[[Any], object]]:
    return {".json": lambda path: path.write_text(json.dumps(weights.tolist()))}


def load(job: Job) -> Any:
    return np.array(json.loads(job.checkpoint.path.read_text())) if job.checkpoint else None


def train(job: Job) -> None:
    settings, scoring = job.config["train"], job.config["eval"]
    env: Any = gymnasium.make(job.config["env_name"])
    mean = load(job) if job.checkpoint else np.zeros((*env.observation_space.shape, env.action_space.n))
    step = (job.checkpoint.step or 0) if job.checkpoint and job.restores("step") else 0
    spread, random = np.ones_like(mean), np.random.default_rng([settings["seed"], step])
    job.begin(step)
    job.warmed_up()
    while step < settings["total_timesteps"] and not job.stopping:
        policies = random.normal(mean, spread, (settings["population"], *mean.shape))
        returns, lengths = np.transpose(
            [play(job, env, each, int(random.integers(2**31))) for each in policies]
        )
        elite = policies[np.argsort(returns)[-settings["elite"] :]]
        mean, spread, step = elite.mean(0), elite.std(0) + MIN_SPREAD, step + int(lengths.sum())
        job.report(step, {"mean_reward": returns.mean(), "spread": spread.mean()})
        if job.evaluation_due(step) or step >= settings["total_timesteps"]:
            job.save(
                writers(mean), ("weights",), score(job, mean, scoring["seed"], scoring["episodes"])["metrics"]
            )
    job.save(writers(mean), ("weights",))


def evaluate(job: Job) -> dict[str, Any]:
    return score(job, load(job), job.arguments["seed"], job.arguments["episodes"])
