"""Starts runners on this machine, and can tell when one is gone. `slurm` does the same for a cluster."""

from __future__ import annotations

import subprocess

from lab.store.run import Run
from lab.store.workspace import LOCAL, Workspace
from lab.system import processes


class LocalLauncher:
    def __init__(self) -> None:
        self._started: dict[str, subprocess.Popen[bytes]] = {}

    def is_ours(self, run: Run) -> bool:
        return run.launch.launcher == LOCAL and run.launch.host == processes.host_name()

    def launch(self, workspace: Workspace, run: Run, gpu: str | None) -> None:
        """Doing this twice is harmless, because only one runner can claim the run."""
        arguments = [str(workspace.root), run.id, *([gpu] if gpu else [])]
        self._started[run.launch.token] = processes.spawn_detached("lab.runner", *arguments, log=run.log)

    def is_starting(self, run: Run) -> bool:
        """Whether a runner that this process spawned for the run is alive. It may not have claimed it yet."""
        return run.launch.token in self._started and self._started[run.launch.token].poll() is None

    def is_gone(self, run: Run) -> bool:
        """True only once the runner has certainly ended and all the run's processes are cleared."""
        # Read in this order, a runner that claims and ends between the two is not taken for a failed start.
        failed_to_start = run.launch.token in self._started and not self.is_starting(run)
        owner = run.owner()
        return (owner.is_gone() if owner else failed_to_start) and processes.kill_all(run.launch.token)


local = LocalLauncher()
