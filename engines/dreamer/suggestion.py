"""Dreamer's settings for an environment that comes with no config."""

from __future__ import annotations

from typing import Any

from engines.gym import suggestions
from engines.gym.spec import Facts
from engines.spec import Suggestion

COPIES = 8
# Holding each action for two steps halves a long episode. It would spoil a choice such as a move in a maze.
LONG_EPISODE_STEPS = 200


def suggest(facts: Facts) -> Suggestion:
    holds = (
        facts["action_kind"] == "bounded"
        and (facts["episode_limit"] or LONG_EPISODE_STEPS) >= LONG_EPISODE_STEPS
    )
    values: dict[str, Any] = {
        "train.total_timesteps": 100_000,
        "train.gamma": suggestions.discount(facts, 0.99),
        "env.action_repeat": 2 if holds else 1,
        "env.num_envs": COPIES,
        "vec.num_workers": suggestions.workers(facts, COPIES),
    }
    if facts["image"]:
        values |= {"train.reconstruction_scale": 1.0}
    reason = "Dreamer learns a model of the environment, and needs few steps of it"
    return Suggestion("dreamer_pendulum", values | suggestions.evaluation(facts), reason, rank=1)
