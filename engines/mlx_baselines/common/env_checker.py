"""Checks that an environment follows the Gymnasium API."""

from __future__ import annotations

import warnings

from gymnasium.utils import passive_env_checker as checks

from engines.mlx_baselines.common.preprocessing import check_observation_space
from engines.mlx_baselines.common.vec_env.group import Env

STEPS = 10


def check_env(env: Env, warn: bool = True, skip_render_check: bool = True) -> None:
    """Runs a few steps under Gymnasium's passive checkers, which warn or raise."""
    check_observation_space(env.observation_space)
    with warnings.catch_warnings():
        if not warn:
            warnings.simplefilter("ignore")
        observations = [checks.env_reset_passive_checker(env, seed=0)[0]]
        for _ in range(STEPS):
            observation, _, terminated, truncated, _ = checks.env_step_passive_checker(
                env, env.action_space.sample()
            )
            observations += [observation, env.reset()[0]] if terminated or truncated else [observation]
        if not skip_render_check:
            checks.env_render_passive_checker(env)
    for observation in observations:
        if observation not in env.observation_space:
            raise AssertionError(
                f"the observation {observation!r} is not in {env.observation_space}; "
                "match its shape, dtype and bounds"
            )
