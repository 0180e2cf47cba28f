"""The settings that every off-policy engine has. Each adds its own to `OffPolicyTrain`."""

from __future__ import annotations

from typing import Any

from engines.gym.settings import Making, Normalising, Ranking, max_steps, num_workers
from engines.hockey.settings import HockeyEvaluation, Rink, SelfPlay
from engines.offpolicy.constants import MAX_STEPS
from engines.settings import (
    MAX_SEED,
    Device,
    OpenTable,
    Settings,
    Table,
    hold_steps,
    interval_growth,
    setting,
    table,
    threads,
)


class OffPolicyTrain(Table):
    total_timesteps: int = setting(
        100_000,
        "Steps to train for, over all copies; a repeated action is one step",
        1,
        MAX_STEPS,
        tunable=True,
    )
    max_episodes: int | None = setting(None, "Also end once this many episodes are played", 1, tunable=True)
    seed: int = setting(42, "Seeds weights, actions and environments", 0, MAX_SEED, tunable=True)
    device: Device = setting("auto", "Where the networks learn", tunable=True)
    threads: int = threads()
    gamma: float = setting(0.99, "Discount per step", 0, 0.999999, search=(0.95, 0.999))
    hold_steps: int = hold_steps()
    report_interval: int = setting(500, "Steps between rows of metrics", 1)


class GymnasiumEnv(OpenTable):
    """Every other key is an argument of the environment."""

    num_envs: int = setting(1, "Copies that are played at once", 1, 4096, tunable=True)
    action_repeat: int = setting(1, "Steps that each action is held for", 1, 64, tunable=True)


class Vec(Normalising):
    num_workers: int = num_workers()


class Evaluation(Table):
    interval: int = setting(5_000, "Steps between evaluations, each of which saves a checkpoint", 1)
    interval_growth: float = interval_growth()
    episodes: int = setting(10, "Episodes in each of them", 1, 1_000_000)
    final_episodes: int = setting(100, "Episodes behind the run's score", 1, 1_000_000)
    seed: int = setting(1_000_003, "Seeds evaluations in training; the score uses the next", 0, MAX_SEED - 1)
    max_steps: int = max_steps()


class OffPolicySettings(Settings):
    train: Any
    env: Any
    eval: Any


class OnGymnasium(Ranking, Making, OffPolicySettings):
    vec: Vec = table(Vec)
    env: GymnasiumEnv = table(GymnasiumEnv)
    eval: Evaluation = table(Evaluation)


class OnHockey(OffPolicySettings):
    env: Rink = table(Rink)
    eval: HockeyEvaluation = table(HockeyEvaluation)
    selfplay: SelfPlay = table(SelfPlay)
