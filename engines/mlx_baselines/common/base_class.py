"""What every algorithm shares: its environment, policy, logger, and saving and loading.

An algorithm is a dataclass whose fields are its arguments, in Stable-Baselines3's order. Its base classes
only declare the fields that they read.
"""

from __future__ import annotations

import math
import time
import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar

from engines.mlx_baselines.common import archive, logger, saving, utils
from engines.mlx_baselines.common.arrays import Array
from engines.mlx_baselines.common.backend import BLAS, mx
from engines.mlx_baselines.common.callbacks import ProgressBarCallback
from engines.mlx_baselines.common.env_util import as_vec_env, identify, rebuild
from engines.mlx_baselines.common.hooks import BaseCallback, MaybeCallback, as_callback
from engines.mlx_baselines.common.optimizers import Optimizer
from engines.mlx_baselines.common.policies import BasePolicy
from engines.mlx_baselines.common.preprocessing import as_batch, check_action_space, check_observation_space
from engines.mlx_baselines.common.refusals import Diverged, Invalid, check_arguments, check_subclasses
from engines.mlx_baselines.common.saved_normaliser import SavedNormaliser
from engines.mlx_baselines.common.schedules import FloatSchedule, Scheduled
from engines.mlx_baselines.common.translation import translate
from engines.mlx_baselines.common.updates import Measures, Update
from engines.mlx_baselines.common.vec_env import VecEnv, VecNormalize, VecTransposeImage, unwrap_vec_normalize
from engines.mlx_baselines.common.vec_env.group import Env
from engines.mlx_baselines.common.weights import assign, named_arrays

P = TypeVar("P", bound=BasePolicy)
PolicyChoice: TypeAlias = str | type[BasePolicy]
EnvChoice: TypeAlias = str | Env | VecEnv | None


class BaseAlgorithm(ABC, Generic[P]):
    policy_aliases: ClassVar[Mapping[str, type[BasePolicy]]]
    action_spaces: ClassVar[tuple[type, ...]]
    # Saved beside the arguments.
    progress: ClassVar[tuple[str, ...]] = (
        "num_timesteps",
        "_total_timesteps",
        "_current_progress_remaining",
        "_n_updates",
        "_episode_num",
        "ep_info_buffer",
        "ep_success_buffer",
    )
    # Saved too, and of use only with the very environment that was playing.
    episode: ClassVar[tuple[str, ...]]

    learning_rate: Scheduled
    gamma: float
    stats_window_size: int
    tensorboard_log: str | None
    policy_kwargs: dict[str, Any] | None
    verbose: int
    seed: int | None
    device: Any
    use_sde = False
    sde_sample_freq = -1

    def __post_init__(self, policy: PolicyChoice, env: EnvChoice, _init_setup_model: bool) -> None:
        self.policy_class: Any = self.policy_aliases.get(policy) if isinstance(policy, str) else policy
        if not (
            isinstance(self.policy_class, type)
            and issubclass(self.policy_class, self.policy_aliases["MlpPolicy"])
        ):
            raise ValueError(f"the policy is {policy!r}; use one of {', '.join(self.policy_aliases)}")
        self.env: VecEnv | None = None
        self.env_id: str | None = None
        self._env_options: dict[str, Any] | None = None
        self.normaliser: SavedNormaliser | None = None
        self.num_timesteps = self._total_timesteps = self._n_updates = self._episode_num = 0
        self._current_progress_remaining = 1.0
        self._held_steps = 0  # schedules start after these
        self.ep_info_buffer: deque[dict[str, Any]] = deque()
        self.ep_success_buffer: deque[bool] = deque()
        self.logger = logger.Logger(None, [])
        self._custom_logger = False
        self._last_obs: Array = None
        if env is not None:
            self._adopt(env := as_vec_env(env))
            self.observation_space, self.action_space = env.observation_space, env.action_space
        elif _init_setup_model:
            raise ValueError("there is no environment; give an id, a gymnasium.Env or a VecEnv")
        if _init_setup_model:
            self._setup_model()

    def _adopt(self, env: VecEnv) -> None:
        self.env, self.n_envs = env, env.num_envs
        self.env_id, self._env_options = identify(env)

    def _setup_model(self) -> None:
        check_arguments(self._arguments())
        check_subclasses(type(self), self.policy_class)
        check_observation_space(self.observation_space)
        check_action_space(self.action_space, self.action_spaces, type(self).__name__)
        if BLAS.remedy:
            warnings.warn(f"MLX is using {BLAS.name}; {BLAS.remedy}", stacklevel=1)
        self.device = utils.get_device(self.device)
        self.policy_kwargs = translate(self.policy_kwargs or {})
        self.lr_schedule = FloatSchedule(self.learning_rate)
        self.set_random_seed(self.seed)
        options = self.policy_kwargs | ({"use_sde": True} if self.use_sde else {})
        self.use_sde = bool(options.get("use_sde"))
        with mx.stream(self.device):
            self.policy: P = self.policy_class(
                self.observation_space, self.action_space, self.lr_schedule, **options
            )
            self._build()
        self.policy.set_training_mode(False)
        self.update = Update(self._step, self._parts())

    @abstractmethod
    def _build(self) -> None:
        """Creates the algorithm's buffers and other state beside the policy."""

    @abstractmethod
    def _parts(self) -> dict[str, Any]:
        """The policy and all else that an update changes, by their names in `get_parameters`."""

    @abstractmethod
    def _step(self, *arguments: Any, **keywords: Any) -> Measures:
        """One update, for compiling. A number that is not an argument becomes a compile-time constant."""

    def _arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    def set_random_seed(self, seed: int | None = None) -> None:
        if seed is not None:
            utils.set_random_seed(seed)
            self.action_space.seed(int(seed))
            if self.env:
                self.env.seed(seed)

    def get_env(self) -> VecEnv | None:
        return self.env

    def get_vec_normalize_env(self) -> VecNormalize | None:
        return unwrap_vec_normalize(self.env)

    def set_env(self, env: str | Env | VecEnv, force_reset: bool = True) -> None:
        env = self._fitting(as_vec_env(env))
        if env.num_envs != self.n_envs:
            raise Invalid(
                f"the model has {self.n_envs} environments, not {env.num_envs}; pass them to load instead"
            )
        self._adopt(env)
        if force_reset:
            self._last_obs = None

    def _fitting(self, env: VecEnv) -> VecEnv:
        env = self.normaliser.around(env) if self.normaliser else env
        # Stable-Baselines3's models have the channels of their images first.
        if (
            env.observation_space
            != self.observation_space
            == VecTransposeImage.transpose_space(env.observation_space)
        ):
            env = VecTransposeImage(env)
        utils.check_for_correct_spaces(env, self.observation_space, self.action_space)
        return env

    def set_logger(self, logger: logger.Logger) -> None:
        self.logger, self._custom_logger = logger, True

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, Any]:
        if self.normaliser:
            as_batch(observation, self.observation_space)  # raises where it does not fit
            observation = self.normaliser(observation)
        return self.policy.predict(observation, state, episode_start, deterministic)

    @contextmanager
    def _learning(
        self,
        total_timesteps: int,
        given: MaybeCallback,
        tb_log_name: str | None,
        afresh: bool,
        progress_bar: bool,
    ) -> Iterator[tuple[VecEnv, BaseCallback]]:
        env = self.env or self._rebuild_env()
        self.update.bind(self._parts())
        if afresh:
            self.num_timesteps = self._episode_num = 0
        self.ep_info_buffer = deque(() if afresh else self.ep_info_buffer, int(self.stats_window_size))
        self.ep_success_buffer = deque(() if afresh else self.ep_success_buffer, int(self.stats_window_size))
        self._total_timesteps = self.num_timesteps + int(total_timesteps)
        self._started = self.num_timesteps, time.monotonic()
        if afresh or self._last_obs is None:
            self._reset(env)
        if not self._custom_logger:
            self.logger.close()
            self.logger = utils.configure_logger(
                self.verbose, self.tensorboard_log, tb_log_name or type(self).__name__, afresh
            )
        bar = ProgressBarCallback()
        callback = as_callback([as_callback(given), bar] if progress_bar else given)
        callback.init_callback(self)
        try:
            yield env, callback
            callback.on_training_end()
        finally:
            bar.close()

    def _rebuild_env(self) -> VecEnv:
        options = self._env_options
        self._adopt(env := self._fitting(rebuild(self.env_id, options, self.n_envs)))
        # The wrapper that a carried normaliser adds comes back by itself.
        self._env_options, self._last_obs = options, None
        if self.seed is not None:
            env.seed(self.seed)
        return env

    def _reset(self, env: VecEnv) -> None:
        self._last_obs = env.reset()

    def _renew_noise(self, steps_collected: int) -> None:
        """gSDE draws its matrices as a rollout starts, and every `sde_sample_freq` steps."""
        if steps_collected == 0 or (self.sde_sample_freq > 0 and steps_collected % self.sde_sample_freq == 0):
            self.policy.reset_noise(self.n_envs)

    def _note_episodes(self, infos: Sequence[dict[str, Any]], dones: Iterable[bool]) -> None:
        for info, done in zip(infos, dones, strict=True):
            if "episode" in info:
                self.ep_info_buffer.append(info["episode"])
            if done and info.get("is_success") is not None:
                self.ep_success_buffer.append(info["is_success"])

    def _note_progress(self) -> None:
        # The last rollout may overshoot, which would turn a falling learning rate negative.
        done = max(0, self.num_timesteps - self._held_steps) / max(
            1, self._total_timesteps - self._held_steps
        )
        self._current_progress_remaining = max(0.0, 1 - done)

    def _schedule_learning_rate(self) -> None:
        rate = self.lr_schedule(self._current_progress_remaining)
        self.logger.record("train/learning_rate", rate)
        for part in self._parts().values():
            if isinstance(part, Optimizer):
                part.set_learning_rate(rate)

    def _record(self, measures: Mapping[str, float]) -> None:
        for name, value in measures.items():
            self.logger.record(f"train/{name}", value)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        if not all(math.isfinite(value) for name, value in measures.items() if "loss" in name):
            self._check_weights()

    def _check_weights(self) -> None:
        if not all(mx.isfinite(weights).all() for weights in self.policy.state_dict().values()):
            raise Diverged(
                f"the weights are no longer finite at step {self.num_timesteps}; lower learning_rate, "
                "or check the environment's rewards and observations"
            )

    def dump_logs(self) -> None:
        record, (first_step, start) = self.logger.record, self._started
        seconds = max(time.monotonic() - start, 1e-9)
        if self.ep_info_buffer:
            record("rollout/ep_rew_mean", utils.safe_mean([episode["r"] for episode in self.ep_info_buffer]))
            record("rollout/ep_len_mean", utils.safe_mean([episode["l"] for episode in self.ep_info_buffer]))
        if self.ep_success_buffer:
            record("rollout/success_rate", utils.safe_mean(self.ep_success_buffer))
        record("time/fps", int((self.num_timesteps - first_step) / seconds))
        record("time/time_elapsed", int(seconds), exclude="tensorboard")
        record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)

    def get_parameters(self) -> dict[str, dict[str, mx.array]]:
        return {name: named_arrays(part.state) for name, part in self._parts().items()}

    def set_parameters(
        self,
        load_path_or_dict: archive.File | Mapping[str, Any],
        exact_match: bool = True,
        device: Any = "auto",
    ) -> None:
        """Takes weights and optimiser state from a save, or as `get_parameters` gives them."""
        given, parts = load_path_or_dict, self._parts()
        if not isinstance(given, Mapping):
            given = saving.read_state(given, self)["parameters"]
        if set(given) - set(parts) or (exact_match and set(parts) - set(given)):
            raise ValueError(
                f"the parameters are for {', '.join(given)} and the model has {', '.join(parts)}; "
                "give those, or some of them with exact_match=False"
            )
        values = {f"{part}.{name}": value for part, named in given.items() for name, value in named.items()}
        assign({name: parts[name].state for name in given}, values, exact_match)

    def save(self, path: archive.File, exclude: Iterable[str] = (), include: Iterable[str] = ()) -> None:
        """Writes a zip with no pickle in it. `include` names further attributes that hold plain data."""
        saving.save(self, path, exclude or (), include or ())

    @classmethod
    def load(
        cls,
        path: archive.File,
        env: EnvChoice = None,
        device: Any = "auto",
        custom_objects: Mapping[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """A save of ours or of Stable-Baselines3. `custom_objects` and `kwargs` replace saved arguments."""
        model = cls(policy="MlpPolicy", env=None, device=device, _init_setup_model=False)  # type: ignore[call-arg]
        saving.restore(model, path, env, custom_objects or {}, kwargs)
        if force_reset:
            model._last_obs = None
        if print_system_info:
            utils.get_system_info()
        return model
