"""The drone environment's settings and rules."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from engines.puffer.envs.spec import NativeSpec
from engines.puffer.settings import Mlp, PufferSettings
from engines.settings import Table, setting, table
from engines.spec import Origin, Problem

EPISODE_STEPS = 400


class DroneEnv(Table):
    num_envs: int = setting(64, "Arenas in each copy of the environment", 1, 256, tunable=True)
    num_drones: int = setting(4, "Drones in each arena", 1, 256, tunable=True)


class DroneSettings(PufferSettings):
    env: DroneEnv = table(DroneEnv)
    policy: Mlp = table(Mlp)


class DroneSpec(NativeSpec):
    def problems(self, settings: Any, origin: Origin[Any]) -> Iterator[Problem]:
        if settings.eval.max_steps < EPISODE_STEPS:
            message = f"an episode can last {EPISODE_STEPS} steps; use that"
            yield Problem("eval.max_steps", message, nearest=EPISODE_STEPS)
        for name, value in settings.eval.env.items():
            if name != "num_drones" or value not in range(1, 257):
                yield Problem(f"eval.env.{name}", "only eval.env.num_drones, from 1 to 256, applies here")


SPEC = DroneSpec(
    DroneSettings,
    metrics=("success_rate", "collision_rate", "oob", "mean_reward", "episode_length"),
    defaults={
        "objective": "success_rate",
        "tie_breaker": "mean_reward",
        "eval.episodes": 256,
        "eval.final_episodes": 1024,
        "eval.env.num_drones": 4,
    },
    agent_keys=("num_envs", "num_drones"),
    packages=("numba",),
    watch_module="engines.puffer.envs.drone.watch",
)
