"""Finds engines through the `lab.engines` entry point group."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engines.util.dotted_keys import flatten

if TYPE_CHECKING:
    from engines.checkpoints import Checkpoint
    from engines.spec import Engine, Wrapped


@cache
def _entries() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="lab.engines")}


def names() -> list[str]:
    return sorted(_entries())


def load(name: str) -> type[Engine[Any]]:
    if name not in _entries():
        known = ", ".join(names()) + "; PPO is puffer" * (name == "ppo")
        raise LookupError(f"engine {name!r} is not installed; the engines here are {known}")
    engine: type[Engine[Any]] = _entries()[name].load()
    return engine


def engine_for_env(env_name: str) -> str | None:
    return next((name for name in names() if load(name).claims(env_name)), None)


def adopted_config(checkpoint: Checkpoint) -> Mapping[str, Any] | None:
    """The config under which some engine can play a file that another trainer wrote."""
    return next(filter(None, (load(name).adopts(checkpoint) for name in names())), None)


def wrapping(
    command: Sequence[str], folder: Path, sets: Mapping[str, Any], varied: Collection[str]
) -> tuple[str, Wrapped]:
    """The engine that runs a typed command, and its config. Raises LookupError with the remedy."""
    for name in [sets["engine"].strip().lower()] if "engine" in sets else names():
        if wrapped := load(name).wraps(command, folder, sets, varied):
            return name, wrapped
    raise LookupError("that engine runs no command; leave --engine out")


def baseline_for(policy: str) -> str | None:
    return next(filter(None, (load(name).baseline_for(policy) for name in names())), None)


def engine_for(config: Mapping[str, Any]) -> Engine[Any]:
    """The engine of a config that was resolved earlier."""
    engine = load(config["engine"])
    return engine(engine.model(flatten(config)).model_validate(config))
