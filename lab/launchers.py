"""Launchers start a run's runner somewhere, and can tell when it is gone."""

from __future__ import annotations

import subprocess
from typing import Protocol

from lab import processes
from lab.runs import Run
from lab.workspace import Workspace


class Launcher(Protocol):
    takes_slot: bool
    """Whether its runs count towards `max_parallel`."""

    def answers_for(self, run: Run) -> bool:
        """Whether this host launches the run and watches over it."""

    def launch(self, workspace: Workspace, run: Run, gpu: str | None) -> None:
        """Starts a runner. Doing so twice is harmless, because only one can claim the run."""

    def is_starting(self, run: Run) -> bool:
        """Whether a runner is on its way to the claim."""

    def is_gone(self, run: Run) -> bool:
        """True only once the runner has certainly ended and all the run's processes are cleared."""


class LocalLauncher:
    takes_slot = True

    def __init__(self) -> None:
        self._started: dict[str, subprocess.Popen[bytes]] = {}

    def answers_for(self, run: Run) -> bool:
        return run.host == processes.host_name()

    def launch(self, workspace: Workspace, run: Run, gpu: str | None) -> None:
        arguments = [str(workspace.root), run.id, *([gpu] if gpu else [])]
        self._started[run.token] = processes.spawn_detached("lab.runner", *arguments, log=run.log)

    def is_starting(self, run: Run) -> bool:
        return run.token in self._started and self._started[run.token].poll() is None

    def is_gone(self, run: Run) -> bool:
        # Read in this order, a runner that claims and ends between the two is not taken for a failed start.
        failed_to_start = run.token in self._started and not self.is_starting(run)
        owner = run.owner()
        return (owner.is_gone() if owner else failed_to_start) and processes.clear(run.token)


LAUNCHERS: dict[str, Launcher] = {"local": LocalLauncher()}


def launcher_of(run: Run) -> Launcher | None:
    """None for a run that is another host's business."""
    launcher = LAUNCHERS.get(run.launcher)
    return launcher if launcher and launcher.answers_for(run) else None
