"""The observation statistics that a lab run's model carries, so that it plays as it was scored.

A script's own saves carry none: as in Stable-Baselines3, it keeps its `VecNormalize` itself.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from engines.mlx_baselines.common import archive
from engines.mlx_baselines.common.vec_env import VecEnv, VecNormalize, unwrap_vec_wrapper
from engines.mlx_baselines.common.vec_env.vec_normalize import Normalised

COMPANION = ".normaliser.zip"


@dataclass
class SavedNormaliser:
    obs_rms: Any
    clip_obs: float
    epsilon: float
    observation_space: Any = None
    """The environment's, before normalising."""

    @classmethod
    def of(cls, env: VecNormalize) -> SavedNormaliser:
        return cls(env.obs_rms, env.clip_obs, env.epsilon, env.venv.observation_space)

    @classmethod
    def beside(cls, file: archive.File) -> SavedNormaliser | None:
        """From the companion of a run's checkpoint, for a model that does not carry its own."""
        if not isinstance(file, (str, os.PathLike)):
            return None
        companion = Path(file).resolve().with_suffix(COMPANION)
        saved = archive.read(companion, "VecNormalize") if companion.is_file() else {}
        return cls(saved["obs_rms"], saved["clip_obs"], saved["epsilon"]) if saved.get("norm_obs") else None

    def __call__(self, observation: Any) -> Any:
        if not isinstance(self.obs_rms, dict):
            return self._scaled(observation, self.obs_rms)
        return {
            **observation,
            **{key: self._scaled(observation[key], rms) for key, rms in self.obs_rms.items()},
        }

    def _scaled(self, part: Any, rms: Any) -> Any:
        if isinstance(part, Normalised):
            return part
        scaled = (part - rms.mean) / np.sqrt(rms.var + self.epsilon)
        return scaled.clip(-self.clip_obs, self.clip_obs).astype(np.float32)

    def around(self, env: VecEnv) -> VecEnv:
        """An environment to go on learning in, which keeps these statistics up to date."""
        if (wrapper := unwrap_vec_wrapper(env, VecNormalize)) is None or not wrapper.norm_obs:
            env = wrapper = VecNormalize(env, norm_reward=False, clip_obs=self.clip_obs, epsilon=self.epsilon)
        if wrapper.marks_output:  # it was loaded, with statistics of its own
            self.obs_rms = wrapper.obs_rms
        wrapper.obs_rms, wrapper.marks_output, wrapper.carried_by_model = self.obs_rms, True, True
        return env
