"""Environments as PufferLib's trainer takes them, and the registry of those that ship with the lab.

To add one, give it a folder here and a line in `NATIVE`. The folder has two modules:

- `spec.py` defines `SPEC`, a `NativeSpec`. Commands load it, so it imports no training library.
- `env.py` defines `ENV`, a subclass of `EpisodicEnv`. Only jobs load it.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engines.puffer.envs.base import EpisodicEnv
    from engines.puffer.envs.spec import NativeSpec

NATIVE = {
    "drone": "engines.puffer.envs.drone",
    "hockey": "engines.puffer.envs.hockey",
}
DEFAULT = "drone"


def native_spec(env_name: str) -> NativeSpec | None:
    return importlib.import_module(f"{NATIVE[env_name]}.spec").SPEC if env_name in NATIVE else None


def native_env(env_name: str) -> type[EpisodicEnv] | None:
    return importlib.import_module(f"{NATIVE[env_name]}.env").ENV if env_name in NATIVE else None
