"""Turns the PyTorch classes that a script names in `policy_kwargs` into their MLX counterparts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from engines.mlx_baselines.common.backend import nn, optim
from engines.mlx_baselines.common.refusals import unsupported

# For each argument: where MLX keeps such classes, their base, and those that agree with PyTorch's by name.
COUNTERPARTS: dict[str, tuple[Any, type, tuple[str, ...]]] = {
    "activation_fn": (
        nn,
        nn.Module,
        (
            "Tanh",
            "ReLU",
            "LeakyReLU",
            "ELU",
            "GELU",
            "SELU",
            "SiLU",
            "Mish",
            "Sigmoid",
            "Softplus",
            "Identity",
        ),
    ),
    "optimizer_class": (optim, optim.Optimizer, ("Adam", "AdamW", "RMSprop", "SGD")),
}


def translate(policy_kwargs: Mapping[str, Any]) -> dict[str, Any]:
    translated = dict(policy_kwargs)
    for argument in COUNTERPARTS.keys() & translated.keys():
        given, (package, base, names) = translated[argument], COUNTERPARTS[argument]
        if isinstance(given, type) and issubclass(given, base):
            continue
        from_torch = isinstance(given, type) and given.__module__.startswith("torch.")
        asked = given.__name__ if from_torch else str(given)
        found = next((name for name in names if name.lower() == asked.lower()), None)
        if found is None:
            unsupported(f"{argument} {asked}", f"use one of {', '.join(names)}, or an MLX class")
        translated[argument] = getattr(package, found)
    return translated
