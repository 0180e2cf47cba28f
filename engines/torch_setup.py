"""Device choice and repeatability for jobs that use PyTorch."""

from __future__ import annotations

import sys

import torch
import torch.utils.deterministic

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
