"""Errors for unsupported Stable-Baselines3 features and for invalid arguments."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NoReturn

MIN_COUNTS = {
    "batch_size": 1,
    "buffer_size": 1,
    "gradient_steps": -1,
    "learning_starts": 0,
    "n_epochs": 1,
    "n_steps": 1,
    "policy_delay": 1,
    "sde_sample_freq": -1,
    "stats_window_size": 1,
    "target_update_interval": 1,
}
FRACTIONS = ("gamma", "gae_lambda", "tau", "exploration_initial_eps", "exploration_final_eps")
SCHEDULED = ("learning_rate", "clip_range", "clip_range_vf", "ent_coef")
MAGNITUDES = ("vf_coef", "max_grad_norm", "exploration_fraction", "target_policy_noise", "target_noise_clip")

# Methods that subclasses override in Stable-Baselines3, and that nothing here would call.
ALGORITHM_HOOKS = (
    "_create_aliases",
    "_get_torch_save_params",
    "_init_callback",
    "_setup_learn",
    "_setup_lr_schedule",
    "_update_current_progress_remaining",
    "_update_info_buffer",
    "_update_learning_rate",
)
POLICY_HOOKS = (
    "_build",
    "_build_mlp_extractor",
    "_get_action_dist_from_latent",
    "_predict",
    "extract_features",
    "forward",
    "make_actor",
    "make_critic",
    "make_features_extractor",
    "make_q_net",
)


class Diverged(ValueError):
    """A ValueError, as PyTorch's distributions raise for NaN, so that tuning scripts still catch it."""


class Invalid(ValueError, AssertionError):
    """A wrong argument. Stable-Baselines3 asserts on these, so scripts catch AssertionError."""


class Unsupported(Invalid, NotImplementedError):
    """Something that the library cannot do. Stable-Baselines3 raises any of the three for these."""


class ParameterMismatch(ValueError, RuntimeError):
    """Weights that do not fit, for which PyTorch raises RuntimeError."""


def check_subclasses(algorithm: type, policy: type) -> None:
    for kind, hooks, remedy in (
        (algorithm, ALGORITHM_HOOKS, "use a callback or a schedule"),
        (policy, POLICY_HOOKS, "shape the network with net_arch and features_extractor_class"),
    ):
        if name := next((name for name in hooks if hasattr(kind, name)), None):
            unsupported(f"overriding {name}, as {kind.__name__} does,", remedy)


def check_arguments(arguments: Mapping[str, Any]) -> None:
    for name, value in arguments.items():
        if name in MIN_COUNTS and not (_is_whole(value) and value >= MIN_COUNTS[name]):
            raise Invalid(f"{name} is {value!r}; use a whole number from {MIN_COUNTS[name]}")
        if name in FRACTIONS and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise Invalid(f"{name} is {value!r}; use a number from 0 to 1")
        if name in MAGNITUDES and not (isinstance(value, Real) and float(value) >= 0):
            raise Invalid(f"{name} is {value!r}; use a number from 0")
        # A negative ent_coef is a penalty on entropy.
        if name in SCHEDULED and name != "ent_coef" and isinstance(value, Real) and not float(value) >= 0:
            raise Invalid(f"{name} is {value!r}; use a number from 0, or a schedule")


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) or (
        isinstance(value, float) and math.isfinite(value) and not value % 1
    )


def unsupported(what: str, remedy: str) -> NoReturn:
    raise Unsupported(f"{what} is not supported on MLX; {remedy}")


def absent(module: str, **remedies: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`, which tells what to use for each name that only Stable-Baselines3 has."""

    def refuse(name: str) -> NoReturn:
        if name in remedies:
            raise ImportError(f"{module} has no {name}; {remedies[name]}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return refuse
