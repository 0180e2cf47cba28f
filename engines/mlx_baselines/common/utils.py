"""Seeding, devices and small helpers, with the schedules under their Stable-Baselines3 names."""

from __future__ import annotations

import copyreg
import math
import platform
import random
import warnings
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from engines.mlx_baselines.common import logger
from engines.mlx_baselines.common.arrays import Array, to_mlx
from engines.mlx_baselines.common.backend import BLAS, mx
from engines.mlx_baselines.common.preprocessing import Space, as_batch
from engines.mlx_baselines.common.schedules import (
    ConstantSchedule,
    CosineSchedule,
    ExponentialSchedule,
    FloatSchedule,
    LinearSchedule,
    PiecewiseSchedule,
)

__all__ = [
    "ConstantSchedule",
    "CosineSchedule",
    "ExponentialSchedule",
    "FloatSchedule",
    "LinearSchedule",
    "PiecewiseSchedule",
    "check_for_correct_spaces",
    "configure_logger",
    "constant_fn",
    "explained_variance",
    "get_device",
    "get_latest_run_id",
    "get_linear_fn",
    "get_schedule_fn",
    "get_system_info",
    "is_vectorized_observation",
    "obs_as_tensor",
    "safe_mean",
    "set_random_seed",
]

get_schedule_fn, get_linear_fn, constant_fn = FloatSchedule, LinearSchedule, ConstantSchedule


def set_random_seed(seed: int, using_cuda: bool = False) -> None:
    """Seeds Python, NumPy and MLX, on whichever device."""
    random.seed(int(seed))
    np.random.seed(seed)
    mx.random.seed(int(seed))


def get_device(device: Any = "auto") -> mx.Device:
    """Any name of a GPU means the one that MLX has. As in Stable-Baselines3, the CPU stands in for none."""
    if isinstance(device, mx.Device):
        return device
    name = str(device).removesuffix(":0")
    if name not in ("auto", "cpu", "gpu", "mps", "cuda"):
        raise ValueError(f"device is {device!r}; use auto, cpu or gpu")
    if name == "auto":
        return mx.default_device()
    if name != "cpu" and mx.is_available(mx.Device(mx.gpu)):
        return mx.Device(mx.gpu)
    if name != "cpu":
        warnings.warn(f"device is {name}, but MLX has no GPU here, so the CPU is used", stacklevel=2)
    return mx.Device(mx.cpu)


# MLX's devices cannot be copied or sent to another process, and every model and policy holds one.
copyreg.pickle(mx.Device, lambda device: (get_device, (device.type.name,)))


def obs_as_tensor(obs: Array, device: Any = None) -> Array:
    """MLX's arrays belong to every device at once."""
    return to_mlx(obs)


def safe_mean(arr: Collection[Any]) -> float:
    return float(np.mean(list(arr))) if len(arr) else math.nan


def explained_variance(y_pred: Array, y_true: Array) -> float:
    """1 for a perfect prediction, and 0 for one no better than a constant."""
    variance = float(y_true.var())
    return 1 - float((y_true - y_pred).var()) / variance if variance else math.nan


def get_latest_run_id(log_path: str | Path = "", log_name: str = "") -> int:
    """The highest N among the folders `log_name_N`, or 0."""
    names = [path.name.rpartition("_") for path in Path(log_path).glob("*")]
    return max((int(number) for name, _, number in names if name == log_name and number.isdigit()), default=0)


def configure_logger(
    verbose: int = 0,
    tensorboard_log: str | None = None,
    tb_log_name: str = "",
    reset_num_timesteps: bool = True,
) -> logger.Logger:
    """The logger of a model that was given none."""
    if tensorboard_log is None:
        return logger.Logger(None, [logger.FORMATS["stdout"](Path())] if verbose else [])
    number = get_latest_run_id(tensorboard_log, tb_log_name) + reset_num_timesteps
    formats = ["stdout", "tensorboard"] if verbose else ["tensorboard"]
    return logger.configure(Path(tensorboard_log, f"{tb_log_name}_{number}"), formats)


def check_for_correct_spaces(env: Any, observation_space: Space, action_space: Space) -> None:
    for name, space in (("observation_space", observation_space), ("action_space", action_space)):
        if getattr(env, name) != space:
            raise ValueError(
                f"the environment's {name} is {getattr(env, name)} and the model's is {space}; make the "
                f"environment as it was for training, or if only bounds differ give load its {name}"
            )


def is_vectorized_observation(observation: Any, observation_space: Space) -> bool:
    return as_batch(observation, observation_space)[1]


def get_system_info(print_info: bool = True) -> tuple[dict[str, str], str]:
    facts = {"OS": platform.platform(), "Python": platform.python_version()}
    facts |= {name: version(name.lower()) for name in ("MLX", "Numpy", "Gymnasium")}
    facts |= {"Device": mx.default_device().type.name, "BLAS": BLAS.name}
    text = "".join(f"- {name}: {value}\n" for name, value in facts.items())
    if print_info:
        print(text)
    return facts, text
