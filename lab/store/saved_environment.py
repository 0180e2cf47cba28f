"""The environment variables that a run was queued with. Secrets must stay out of the workspace."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from engines.util.files import read_object
from lab.store.run import Run
from lab.system.processes import host_name, private_folder

GONE = "the environment that it was queued with is gone; queue it again"


def _file(run: Run) -> Path:
    return Path(run.launch.private_folder, f"environment-{Path(run.launch.token).name}.json")


def save(run: Run, secrets: Mapping[str, str]) -> None:
    # Recorded, because the runner's own environment may name another folder.
    run.launch.private_folder, run.launch.private_host = str(private_folder()), host_name()
    with os.fdopen(os.open(_file(run), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        json.dump({**os.environ, **secrets}, file)
        file.flush()
        os.fsync(file.fileno())


def load(run: Run) -> dict[str, str] | None:
    return read_object(_file(run))


def is_saved_here(run: Run) -> bool:
    """Other hosts see the file only where home folders are shared."""
    return run.launch.private_host == host_name()


def delete(run: Run) -> None:
    with suppress(OSError):
        _file(run).unlink()
