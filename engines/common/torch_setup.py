"""Device choice, repeatability and files for jobs that use PyTorch."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.utils.deterministic

from engines.checkpoints import CheckpointError
from engines.common.policy_files import embed_config
from engines.runtime import JobError


def pick_device(asked: str) -> str:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if asked == "auto":
        return next(name for name, present in available.items() if present)
    if not available[asked]:
        raise JobError(
            f"train.device is {asked}, which torch {torch.__version__} in {sys.executable} cannot use; "
            "set train.device=auto, or install a torch built for it"
        )
    return asked


def set_deterministic(wanted: bool) -> None:
    torch.backends.cudnn.deterministic = wanted
    torch.backends.cudnn.benchmark = not wanted
    torch.use_deterministic_algorithms(wanted, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def write_policy(weights: dict[str, Any], config: dict[str, Any], path: Path) -> None:
    torch.save(weights, path)
    embed_config(path, config)


def read_tensors(path: Path) -> Any:
    """Loads tensors, numbers and plain containers only, so a checkpoint can never run code."""
    try:
        with torch.serialization.safe_globals(_numpy_numbers()):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise CheckpointError(
            f"{path} is damaged or holds more than tensors ({type(error).__name__}); name another checkpoint"
        ) from None


def _numpy_numbers() -> list[Any]:
    """People save win rates and the like beside their weights, under either major version of NumPy."""
    builders: list[Any] = [np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]]
    kinds = [np.ndarray, np.dtype, *(type(np.dtype(code)) for code in "?bhilqBHILQefd")]
    modules = ("numpy.core.multiarray", "numpy._core.multiarray")
    return [
        *kinds,
        *((builder, f"{module}.{builder.__name__}") for builder in builders for module in modules),
    ]
