"""Finds what a config names as `module:factory`, or by a Gymnasium id."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any


def user_factory(name: str) -> Callable[..., Any] | None:
    """The factory of `module:factory`. The module may lie in the folder that the run started from."""
    module, _, attribute = name.rpartition(":")
    if module and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    return (
        getattr(importlib.import_module(module), attribute) if module and attribute.isidentifier() else None
    )


def gymnasium_factory(name: str) -> Callable[..., Any]:
    import gymnasium

    if name.startswith("lab/"):
        importlib.import_module("engines.envs.hockey")
    return user_factory(name) or partial(gymnasium.make, name)
