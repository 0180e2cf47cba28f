"""Jobs that answer `lab check` and `lab doctor`, which load no training library themselves."""

from __future__ import annotations

import math
from importlib.metadata import version
from typing import Any

import numpy as np
from gymnasium import spaces

from engines.gym import inspection as gym
from engines.gym.making import find_factory, make_env
from engines.mlx_baselines.common import preprocessing
from engines.mlx_baselines.common.backend import BLAS, mx
from engines.runtime import Job


@gym.explaining
def describe_env(job: Job) -> dict[str, Any]:
    if unknown := gym.unknown_arguments(job, find_factory(job.config)):
        return unknown
    env = make_env(job.config)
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
        **gym.facts(job, env),
        "observation_bytes": sum(
            math.prod(part.shape or ()) * np.dtype(part.dtype).itemsize for part in parts
        ),
        "whole_numbers": isinstance(action_space, spaces.Box) and action_space.dtype.kind != "f",
        "action_class": next(
            kind.__name__ for kind in preprocessing.SIMPLE_SPACES if isinstance(action_space, kind)
        ),
        "policies": policies,
        "scalable": all(
            isinstance(part, spaces.Box) and not preprocessing.is_image_space(part) for part in parts
        ),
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
