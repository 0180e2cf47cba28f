"""PPO's settings for an environment that comes with no config."""

from __future__ import annotations

from typing import Any

from engines.gym import suggestions
from engines.gym.spec import Facts
from engines.spec import Suggestion


def suggest(facts: Facts) -> Suggestion:
    values: dict[str, Any] = {
        "train.total_timesteps": 1_000_000,
        "train.gamma": suggestions.discount(facts, 0.99),
    }
    copies = 16
    if "discrete" in facts["action_kind"]:
        # A continuous policy that looks this far ahead tends to settle for standing still.
        copies, values["train.gamma"] = 32, suggestions.discount(facts, 0.995)
        values |= {"train.learning_rate": 1e-3, "train.minibatch_size": 512, "train.ent_coef": 3e-3}
    if facts["image"]:
        values |= {"train.bptt_horizon": 32, "train.minibatch_size": 256, "train.update_epochs": 4}
        values |= {"policy.hidden_size": 128, "policy.num_layers": 1, "train.ent_coef": 0.01}
    if suggestions.is_slow(facts):
        copies = 8
        values |= {"train.bptt_horizon": 64, "train.minibatch_size": 64, "train.update_epochs": 10}
        values |= {"train.total_timesteps": 102_400, "eval.interval": 5_000}
    values |= {"env.num_envs": copies, "vec.num_workers": suggestions.workers(facts, copies)}
    if facts["image"]:
        reason = "PPO learns from images at the least cost, through convolutions"
    else:
        reason = f"PPO takes {facts['action_kind']} actions, and learns fast from many copies"
    return Suggestion("cartpole", values | suggestions.evaluation(facts), reason, rank=3)
