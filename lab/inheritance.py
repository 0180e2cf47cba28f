"""The environment that a run was queued with. It may hold secrets, so it waits outside the workspace."""

from __future__ import annotations

import json
import os
from pathlib import Path

from engines.files import read_object
from lab.processes import private_folder
from lab.runs import Run


def _file(run: Run) -> Path:
    return Path(run.private_folder, f"environment-{Path(run.token).name}.json")


def keep(run: Run) -> None:
    # Recorded, because the runner's own environment may name another folder.
    run.private_folder = str(private_folder())
    with os.fdopen(os.open(_file(run), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        json.dump(dict(os.environ), file)
        file.flush()
        os.fsync(file.fileno())


def recall(run: Run) -> dict[str, str] | None:
    return read_object(_file(run))


def forget(run: Run) -> None:
    _file(run).unlink(missing_ok=True)
