"""A policy file carries its config and spaces inside, so that it plays when copied away from its run."""

from __future__ import annotations

import importlib
import json
import zipfile
from pathlib import Path
from typing import Any

from engines import registry
from engines.checkpoints import Checkpoint, CheckpointError
from engines.util.files import to_json

CONFIG, SPACES = "lab-config.json", "lab-spaces.json"


def embed(path: Path, config: dict[str, Any], spaces: dict[str, Any] | None = None) -> None:
    """Policy files are zip archives, and PyTorch ignores further members in the archive's folder."""
    with zipfile.ZipFile(path, "a") as archive:
        first = archive.namelist()[0]
        folder = first[: first.find("/") + 1]
        archive.writestr(zipfile.ZipInfo(folder + CONFIG), to_json({**config, "environ": {}}))
        if spaces:
            archive.writestr(zipfile.ZipInfo(folder + SPACES), to_json(spaces))


def load_policy(checkpoint: Checkpoint, config: dict[str, Any]) -> Any:
    """A checkpoint of any engine as a `Policy`."""
    return job_hook(config, "load_policy")(checkpoint, config)


def job_hook(config: dict[str, Any], name: str) -> Any:
    """A function that the job module of the config's engine may have."""
    module = registry.load(config["engine"]).job_module
    if (hook := getattr(importlib.import_module(module), name, None)) is None:
        raise CheckpointError(
            f"the {config['engine']} engine has no {name}; load its checkpoint with your own code"
        )
    return hook


def config_of(checkpoint: Checkpoint) -> dict[str, Any] | None:
    config = checkpoint.config or _member(checkpoint, CONFIG)
    return config if checkpoint.config or (isinstance(config, dict) and "engine" in config) else None


def spaces_of(checkpoint: Checkpoint) -> dict[str, Any] | None:
    """The observation and action spaces, as `engines.gym.saved_spaces` wrote them."""
    return _member(checkpoint, SPACES)  # type: ignore[no-any-return]


def _member(checkpoint: Checkpoint, member: str) -> Any:
    try:
        with zipfile.ZipFile(checkpoint.path) as archive:
            return json.loads(
                archive.read(next(name for name in archive.namelist() if name.endswith(member)))
            )
    except (OSError, StopIteration, ValueError, zipfile.BadZipFile):
        return None
