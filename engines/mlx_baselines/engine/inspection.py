"""Jobs that answer `lab check` and `lab doctor`, which load no training library themselves."""

from __future__ import annotations

from importlib.metadata import version
from typing import Any

import gymnasium
from gymnasium import spaces

from engines.common.factories import gymnasium_factory
from engines.common.loaded_code import loaded_own_code
from engines.mlx_baselines.common import preprocessing
from engines.mlx_baselines.common.backend import BLAS, mx
from engines.runtime import Job


def describe(job: Job) -> dict[str, Any]:
    env = gymnasium_factory(job.config["env_name"])(**job.config["env"])
    if not isinstance(env, gymnasium.Env):
        return {"error": f"it makes a {type(env).__name__}, which is not a gymnasium.Env"}
    observed, acted = env.observation_space, env.action_space
    preprocessing.check_observation_space(observed)
    preprocessing.check_action_space(acted, preprocessing.SIMPLE_SPACES, "MLX")
    if isinstance(observed, spaces.Dict):
        policies = ["MultiInputPolicy"]
    else:
        policies = ["CnnPolicy", "MlpPolicy"] if preprocessing.is_image_space(observed) else ["MlpPolicy"]
    parts = observed.values() if isinstance(observed, spaces.Dict) else [observed]
    return {
        "actions": next(kind.__name__ for kind in preprocessing.SIMPLE_SPACES if isinstance(acted, kind)),
        "policies": policies,
        "scalable": all(
            isinstance(part, spaces.Box) and not preprocessing.is_image_space(part) for part in parts
        ),
        "sources": sorted(loaded_own_code()),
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
