"""Scales observations and rewards by their running statistics."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from engines.mlx_baselines.common import archive
from engines.mlx_baselines.common.preprocessing import Space, is_image_space
from engines.mlx_baselines.common.refusals import Invalid
from engines.mlx_baselines.common.running_mean_std import RunningMeanStd
from engines.mlx_baselines.common.sb3_files import pickles
from engines.mlx_baselines.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvObs,
    VecEnvStepReturn,
    VecEnvWrapper,
    unwrap_vec_wrapper,
)

ARGUMENTS = (
    "training",
    "norm_obs",
    "norm_reward",
    "clip_obs",
    "clip_reward",
    "gamma",
    "epsilon",
    "norm_obs_keys",
)


class Normalised(np.ndarray):
    """Observations that a model which carries the same statistics must not normalise again."""


class VecNormalize(VecEnvWrapper):
    """Observations get mean 0 and variance 1. Rewards are divided by the std of the discounted return."""

    # For a model that carries these statistics: see `SavedNormaliser`.
    marks_output = carried_by_model = False

    def __init__(
        self,
        venv: VecEnv,
        training: bool = True,
        norm_obs: bool = True,
        norm_reward: bool = True,
        clip_obs: float = 10.0,
        clip_reward: float = 10.0,
        gamma: float = 0.99,
        epsilon: float = 1e-8,
        norm_obs_keys: list[str] | None = None,
    ) -> None:
        super().__init__(venv)
        self.training, self.norm_obs, self.norm_reward = training, norm_obs, norm_reward
        self.clip_obs, self.clip_reward, self.gamma, self.epsilon = clip_obs, clip_reward, gamma, epsilon
        self.norm_obs_keys = norm_obs_keys
        self.obs_rms: Any = None
        self.ret_rms = RunningMeanStd()
        self.returns = np.zeros(self.num_envs)
        space = venv.observation_space
        if norm_obs_keys is not None and not (
            isinstance(space, spaces.Dict) and {*norm_obs_keys} <= {*space}
        ):
            raise ValueError(
                f"norm_obs_keys is applicable only to keys of a Dict; {norm_obs_keys} are not all in {space}"
            )
        if norm_obs and isinstance(space, spaces.Dict):
            self.norm_obs_keys = keys = list(space) if norm_obs_keys is None else norm_obs_keys
            parts = [(key, self._scaled(part) if key in keys else part) for key, part in space.items()]
            self.observation_space = spaces.Dict(parts)
            self.obs_rms = {key: RunningMeanStd(shape=space[key].shape or ()) for key in keys}
        elif norm_obs:
            self.observation_space, self.obs_rms = (
                self._scaled(space),
                RunningMeanStd(shape=space.shape or ()),
            )

    def _scaled(self, space: Space) -> Space:
        if not isinstance(space, spaces.Box):
            raise ValueError(
                f"VecNormalize only supports a Box, not {space}; pass norm_obs=False, or for a Dict "
                "explicitly pass the observation keys to scale as norm_obs_keys"
            )
        as_floats = is_image_space(space) or space.dtype not in (np.float32, np.float64)
        return spaces.Box(-self.clip_obs, self.clip_obs, space.shape) if as_floats else space

    def reset(self) -> VecEnvObs:
        self.returns[:] = 0
        return self._observe(self.venv.reset())

    def step_wait(self) -> VecEnvStepReturn:
        observations, self.old_reward, dones, infos = self.venv.step_wait()
        observations = self._observe(observations)
        if self.training:
            self.returns = self.returns * self.gamma + self.old_reward
            self.ret_rms.update(self.returns)
        for index in np.flatnonzero(dones):
            self.returns[index] = 0
            if "terminal_observation" in infos[index]:
                infos[index]["terminal_observation"] = self.normalize_obs(
                    infos[index]["terminal_observation"]
                )
        return observations, self.normalize_reward(self.old_reward), dones, infos

    def _observe(self, observations: VecEnvObs) -> VecEnvObs:
        self.old_obs = observations
        if self.training:
            self._each(observations, lambda part, rms: rms.update(part))
        return self.normalize_obs(observations)

    def _each(self, obs: VecEnvObs, function: Callable[[Any, RunningMeanStd], Any]) -> VecEnvObs:
        if not self.norm_obs:
            return copy.deepcopy(obs)
        if isinstance(self.obs_rms, dict):
            return {**obs, **{key: function(obs[key], rms) for key, rms in self.obs_rms.items()}}
        return function(obs, self.obs_rms)

    def _spread(self, rms: RunningMeanStd) -> Any:
        return np.sqrt(rms.var + self.epsilon)

    def normalize_obs(self, obs: VecEnvObs) -> VecEnvObs:
        def scale(part: Any, rms: RunningMeanStd) -> Any:
            scaled = (
                ((part - rms.mean) / self._spread(rms)).clip(-self.clip_obs, self.clip_obs).astype(np.float32)
            )
            return scaled.view(Normalised) if self.marks_output else scaled

        return self._each(obs, scale)

    def unnormalize_obs(self, obs: VecEnvObs) -> VecEnvObs:
        return self._each(obs, lambda part, rms: part * self._spread(rms) + rms.mean)

    def normalize_reward(self, reward: NDArray[Any]) -> NDArray[Any]:
        if self.norm_reward:
            reward = (reward / self._spread(self.ret_rms)).clip(-self.clip_reward, self.clip_reward)
        return reward.astype(np.float32)

    def unnormalize_reward(self, reward: NDArray[Any]) -> NDArray[Any]:
        return reward * self._spread(self.ret_rms) if self.norm_reward else reward

    def get_original_obs(self) -> VecEnvObs:
        return copy.deepcopy(self.old_obs)

    def get_original_reward(self) -> NDArray[Any]:
        return self.old_reward.copy()

    def save(self, save_path: archive.File) -> None:
        saved = {name: getattr(self, name) for name in (*ARGUMENTS, "obs_rms", "ret_rms")}
        archive.write(save_path, "VecNormalize", saved | {"shapes": _shapes(self.observation_space)})

    @classmethod
    def load(cls, load_path: archive.File, venv: VecEnv) -> VecNormalize:
        saved = pickles.read_normaliser(load_path) or archive.read(load_path, "VecNormalize")
        if "observation_space" in saved:
            saved["shapes"] = _shapes(saved["observation_space"])
        if saved["shapes"] != (shapes := _shapes(venv.observation_space)):
            raise ValueError(
                f"{load_path} is for observations of shape {saved['shapes']}, not {shapes}; "
                "wrap the environment as it was for training"
            )
        loaded = cls(venv, **{name: saved[name] for name in ARGUMENTS})
        loaded.obs_rms, loaded.ret_rms = saved["obs_rms"], saved["ret_rms"]
        loaded.marks_output = True
        return loaded


def _shapes(space: Space) -> Any:
    return {key: part.shape for key, part in space.items()} if isinstance(space, spaces.Dict) else space.shape


def unwrap_vec_normalize(env: VecEnv | None) -> VecNormalize | None:
    return unwrap_vec_wrapper(env, VecNormalize)


def sync_envs_normalization(env: VecEnv, eval_env: VecEnv) -> None:
    """Copies the training statistics to an evaluation environment."""
    source, target = unwrap_vec_normalize(env), unwrap_vec_normalize(eval_env)
    if source is None or (target is None and source.carried_by_model):
        return
    if target is None:
        raise Invalid("only the training environment is normalised; wrap the other in VecNormalize too")
    target.obs_rms, target.ret_rms = copy.deepcopy(source.obs_rms), source.ret_rms.copy()
    target.marks_output = source.marks_output
