"""Shared by specs and jobs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# People write a large number where they mean no bound. Scaled to it, a policy's least move would be huge.
PLACEHOLDER_BOUND = 1e6
EPISODE_METRICS = ("mean_reward", "episode_length")
SUCCESS = "success_rate"
INFO_PREFIX = "info/"
CUT_OFF = "cut_off"
# The keys of `[env]` that an engine reads itself. All others are the environment's arguments.
OWN_KEYS = {
    "puffer": ("num_envs", "reward_scale"),
    "td3": ("num_envs", "action_repeat"),
    "dreamer": ("num_envs", "action_repeat"),
}


def env_arguments(config: Mapping[str, Any]) -> dict[str, Any]:
    engine = config.get("engine", "")
    given = {name: value for name, value in config["env"].items() if name not in OWN_KEYS.get(engine, ())}
    # In the PufferLib engine, null leaves an argument at its default.
    return {name: value for name, value in given.items() if value is not None or engine != "puffer"}


def action_repeat(config: Mapping[str, Any]) -> int:
    """The steps that the lab holds each action for. In hockey, every engine has the key."""
    own = "action_repeat" in OWN_KEYS.get(config.get("engine", ""), ()) or config["env_name"] == "hockey"
    return int(config["env"].get("action_repeat", 1)) if own else 1
