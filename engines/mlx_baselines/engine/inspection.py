"""Jobs that answer `lab check` and `lab doctor`, which load no training library themselves."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

import gymnasium
from gymnasium import spaces

from engines.common.factories import gymnasium_factory
from engines.common.loaded_code import loaded_user_files
from engines.mlx_baselines.common import preprocessing
from engines.mlx_baselines.common.backend import BLAS, mx
from engines.runtime import Job


def describe(job: Job) -> dict[str, Any]:
    env = gymnasium_factory(job.config["env_name"])(**job.config["env"])
    if not isinstance(env, gymnasium.Env):
        return {"error": f"it makes a {type(env).__name__}, which is not a gymnasium.Env"}
    observation_space, action_space = env.observation_space, env.action_space
    preprocessing.check_observation_space(observation_space)
    preprocessing.check_action_space(action_space, preprocessing.SIMPLE_SPACES, "MLX")
    if isinstance(observation_space, spaces.Dict):
        policies = ["MultiInputPolicy"]
    else:
        policies = (
            ["CnnPolicy", "MlpPolicy"] if preprocessing.is_image_space(observation_space) else ["MlpPolicy"]
        )
    parts = observation_space.values() if isinstance(observation_space, spaces.Dict) else [observation_space]
    return {
        "actions": next(
            kind.__name__ for kind in preprocessing.SIMPLE_SPACES if isinstance(action_space, kind)
        ),
        "policies": policies,
        "scalable": all(
            isinstance(part, spaces.Box) and not preprocessing.is_image_space(part) for part in parts
        ),
        "sources": sorted(loaded_user_files()),
    }


def backend(job: Job) -> dict[str, Any]:
    if (mx.ones((8, 8)) @ mx.ones((8, 8))).sum().item() != 8**3:
        return {"error": "a matrix product came out wrong"}
    return {
        "version": version("mlx"),
        "device": mx.default_device().type.name,
        "blas": BLAS.name,
        "remedy": BLAS.remedy,
    }
