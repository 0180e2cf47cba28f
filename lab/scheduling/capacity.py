"""How many runs a machine holds at once."""

from __future__ import annotations

from lab.store.run import Run
from lab.store.workspace import Workspace


def slots(workspace: Workspace, on: str, like: Run | None = None) -> int:
    """How many runs such as `like` train at once when nothing else does."""
    return workspace.last_valid_settings().slots(on)
