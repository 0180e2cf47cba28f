"""The lab itself: workspace, configs, runs, queue, labbook, and the `lab` command.

Importing it loads nothing else, since every command starts here.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = ["load_policy"]


def load_policy(
    run: str | os.PathLike[str] = "best",
    workspace: str | os.PathLike[str] | None = None,
    *,
    task: str | None = None,
) -> Any:
    """The policy of a run or a checkpoint's path, with `predict` as in Stable-Baselines3.

    `workspace` is found as the command finds it. `task` is the one that `best` and `latest` refer to.
    """
    from lab.analysis import policies
    from lab.store.catalog import Catalog
    from lab.store.workspace import Workspace

    found = Workspace.find(None if workspace is None else os.fspath(workspace))
    target = os.path.abspath(run) if isinstance(run, os.PathLike) else run  # noqa: PTH100
    return policies.load_policy(Catalog(found), target, task)
