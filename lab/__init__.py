"""The lab itself: workspace, configs, runs, queue, labbook, and the `lab` command.

Importing it loads nothing else, since every command starts here.
"""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from lab.store.catalog import Catalog

__all__ = ["load_metrics", "load_policy", "load_runs"]


def load_runs(
    where: str | None = None, workspace: str | os.PathLike[str] | None = None, *, task: str | None = None
) -> list[dict[str, Any]]:
    """The runs, oldest first, as flat dicts of their fields, settings and metrics.

    `where` is a condition, as for `lab ls --where`. `workspace` is found as the command finds it.
    """
    from lab.query import notebook

    return notebook.load_runs(_catalog(workspace), where, task)


def load_metrics(
    run: str = "best", workspace: str | os.PathLike[str] | None = None, *, task: str | None = None
) -> list[dict[str, Any]]:
    """A run's rows of `step`, `time` and metrics, from its first step even if it was resumed."""
    from lab.query import notebook

    return notebook.load_metrics(_catalog(workspace), run, task)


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

    target = os.path.abspath(run) if isinstance(run, os.PathLike) else run  # noqa: PTH100
    return policies.load_policy(_catalog(workspace, required=False), target, task)


def _catalog(workspace: str | os.PathLike[str] | None, required: bool = True) -> Catalog:
    from lab.errors import LabError
    from lab.store.catalog import Catalog
    from lab.store.workspace import Workspace

    found = Workspace.find(None if workspace is None else os.fspath(workspace))
    if required and not found.root.is_dir():
        raise LabError(f"there is no workspace at {found.root}; name its folder with workspace=")
    return Catalog(found)
