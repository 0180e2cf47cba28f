"""The environment that a run was queued with. It may hold secrets, so it waits outside the workspace."""

from __future__ import annotations

import json
import os
from pathlib import Path

from engines.files import read_object
from lab.processes import private_folder


def _file(token: str) -> Path:
    return private_folder() / f"environment-{Path(token).name}.json"


def keep(token: str) -> None:
    with os.fdopen(os.open(_file(token), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        json.dump(dict(os.environ), file)
        file.flush()
        os.fsync(file.fileno())


def recall(token: str) -> dict[str, str] | None:
    return read_object(_file(token))


def forget(token: str) -> None:
    _file(token).unlink(missing_ok=True)
