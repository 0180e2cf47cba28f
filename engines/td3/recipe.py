"""TD3's settings for an environment that comes with no config."""

from __future__ import annotations

from typing import Any

from engines.gym import recipes
from engines.gym.spec import Facts
from engines.spec import Suggestion

COPIES = 8


def suggest(facts: Facts) -> Suggestion:
    values: dict[str, Any] = {"train.total_timesteps": 200_000, "train.gamma": recipes.discount(facts, 0.99)}
    if recipes.is_slow(facts):
        values |= {
            "train.total_timesteps": 50_000,
            "train.steps_per_update": 1.0,
            "train.warmup_steps": 1_000,
        }
        values |= {"eval.interval": 2_000}
    values |= {"env.num_envs": COPIES, "vec.num_workers": recipes.workers(facts, COPIES)}
    rank = 0 if facts["image"] else 4
    reason = "TD3 gets the most from each step where actions are bounded numbers"
    return Suggestion("td3_pendulum", values | recipes.evaluation(facts), reason, rank)
