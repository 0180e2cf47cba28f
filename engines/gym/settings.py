"""The keys that mean the same in every engine that trains on a Gymnasium environment."""

from __future__ import annotations

from typing import Any, Literal

from engines.settings import Table, setting


class Making(Table):
    wrappers: list[str] = setting([], "Applied in order, each as module:Name or module:Name(argument=1)")
    module_folder: str | None = setting(None, "Where your modules are found; unset is the config's folder")


class Ranking(Table):
    objective: str | None = setting(None, "The metric that ranks runs, as info/NAME; unset is mean_reward")
    goal: Literal["max", "min"] | None = setting(None, "Whether more of it is better; unset is max")


class Normalising(Table):
    normalize_obs: bool = setting(False, "Scale observations by their running statistics")
    normalize_reward: bool = setting(False, "Scale rewards likewise; scores are unscaled", tunable=True)


def num_workers() -> Any:
    return setting(1, "Processes that step the copies; with 1 the trainer does", 1, 256, tunable=True)


def max_steps() -> Any:
    return setting(100_000, "An episode that lasts longer is cut off, and counted", 1)
