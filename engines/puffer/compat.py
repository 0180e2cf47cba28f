"""Imports this interpreter's PufferLib 3.0 (core, upstream or a fork) and hides their differences."""

from __future__ import annotations

import importlib
import importlib.util
import os
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from engines.runtime import JobError

if TYPE_CHECKING:
    import torch

# pufferlib-core's trainer imports these for nothing, and with them Pyro and setuptools.
UNUSED_BY_CORE = ("pufferlib.sweep", "torch.utils.cpp_extension")


@cache
def folder() -> Path:
    spec = importlib.util.find_spec("pufferlib")
    if spec is None or spec.origin is None:
        raise JobError(f"{sys.executable} has no PufferLib; `lab doctor` says how to get it")
    return Path(spec.origin).parent


def has_ocean() -> bool:
    return (folder() / "ocean").is_dir()


@cache
def make_importable() -> None:
    """For a user's module, which may import PufferLib. Most do not, and loading it takes seconds."""
    if has_ocean():
        load()
    else:
        _stub_kernel()


@cache
def load() -> ModuleType:
    """Imports `pufferlib` without letting it drop a `resources` link into the user's folder."""
    if not has_ocean():
        _stub_kernel()  # pufferlib-core's was built for another torch
        return importlib.import_module("pufferlib")
    cwd = Path.cwd()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        try:
            return importlib.import_module("pufferlib")
        finally:
            os.chdir(cwd)


@cache
def trainer_module() -> Any:
    """Imports `pufferlib.pufferl`, and undoes its changes to warnings, tracebacks and signals."""
    import torch

    load()
    try:
        importlib.import_module("pufferlib._C")
    except ImportError:
        _stub_kernel()
    skipped = [name for name in UNUSED_BY_CORE if not has_ocean() and name not in sys.modules]
    sys.modules.update({name: ModuleType(name) for name in skipped})
    on_interrupt = signal.getsignal(signal.SIGINT)
    with warnings.catch_warnings():
        pufferl: Any = importlib.import_module("pufferlib.pufferl")
    for name in skipped:
        del sys.modules[name]
    signal.signal(signal.SIGINT, on_interrupt)
    sys.excepthook = sys.__excepthook__
    if not hasattr(torch.ops.pufferlib, "compute_puff_advantage"):
        pufferl.compute_puff_advantage = advantages_in_numpy
    return pufferl


@contextmanager
def replacing(owner: object, **attributes: Any) -> Iterator[None]:
    """Sets the attributes for a time."""
    before = {name: getattr(owner, name) for name in attributes}
    vars(owner).update(attributes)
    try:
        yield
    finally:
        vars(owner).update(before)


def altered(module: ModuleType, changes: dict[str, Any]) -> ModuleType:
    """A copy with other values under these dotted names. Given to PuffeRL, it changes nothing for others."""
    copy = ModuleType(module.__name__)
    vars(copy).update(vars(module))
    for dotted, value in changes.items():
        name, _, rest = dotted.partition(".")
        setattr(copy, name, altered(getattr(copy, name), {rest: value}) if rest else value)
    return copy


def _stub_kernel() -> None:
    sys.modules["pufferlib._C"] = ModuleType("pufferlib._C")


def default_arguments(env_name: str) -> dict[str, Any]:
    """A foreign environment's settings, as its own PufferLib reads them from its INI files."""
    argv, sys.argv = sys.argv, sys.argv[:1]
    try:
        return dict(trainer_module().load_config(env_name))
    finally:
        sys.argv = argv


def advantages_in_numpy(
    values: torch.Tensor,
    rewards: torch.Tensor,
    terminals: torch.Tensor,
    ratio: torch.Tensor,
    advantages: torch.Tensor,
    gamma: float,
    gae_lambda: float,
    rho_clip: float,
    trace_clip: float,
) -> torch.Tensor:
    """Stands in for PufferLib's compiled kernel: GAE with V-trace clipping, over (segment, time) tensors."""
    value, reward, terminal, importance = (
        tensor.detach().cpu().numpy().T for tensor in (values, rewards, terminals, ratio)
    )
    discount = gamma * (1 - terminal[1:])
    result = np.zeros(value.shape, np.float32)
    result[:-1] = np.minimum(importance[:-1], rho_clip) * (reward[1:] + discount * value[1:] - value[:-1])
    decay = np.ascontiguousarray(gae_lambda * np.minimum(importance[:-1], trace_clip) * discount)
    for time in range(len(result) - 3, -1, -1):
        result[time] += decay[time] * result[time + 1]
    return advantages.copy_(advantages.new_tensor(result.T))
