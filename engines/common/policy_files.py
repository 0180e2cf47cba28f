"""A policy file carries its config inside, so that it still plays when copied away from its run."""

from __future__ import annotations

import importlib
import json
import zipfile
from pathlib import Path
from typing import Any

from engines import registry
from engines.checkpoints import Checkpoint, CheckpointError
from engines.util.files import to_json

MEMBER = "lab-config.json"


def embed_config(path: Path, config: dict[str, Any]) -> None:
    """PyTorch files are zip archives, and PyTorch ignores a further member in the archive's folder."""
    with zipfile.ZipFile(path, "a") as archive:
        folder = archive.namelist()[0].partition("/")[0]
        archive.writestr(zipfile.ZipInfo(f"{folder}/{MEMBER}"), to_json({**config, "environ": {}}))


def load_policy(checkpoint: Checkpoint, config: dict[str, Any]) -> Any:
    """A checkpoint of any engine as a `Policy`, through the `load_policy` of that engine's job module."""
    jobs = importlib.import_module(registry.load(config["engine"]).job_module)
    if not hasattr(jobs, "load_policy"):
        raise CheckpointError(f"the {config['engine']} engine has no load_policy; name another checkpoint")
    return jobs.load_policy(checkpoint, config)


def config_of(checkpoint: Checkpoint) -> dict[str, Any] | None:
    if checkpoint.config:
        return checkpoint.config
    try:
        with zipfile.ZipFile(checkpoint.path) as archive:
            config = json.loads(
                archive.read(next(name for name in archive.namelist() if name.endswith(MEMBER)))
            )
    except (OSError, StopIteration, ValueError, zipfile.BadZipFile):
        return None
    return config if isinstance(config, dict) and "engine" in config else None
