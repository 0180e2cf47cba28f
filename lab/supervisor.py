"""Launches queued runs and notices lost ones. It holds no state of its own, so killing it harms nothing."""

from __future__ import annotations

import asyncio
import sys
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

from watchfiles import awatch

from lab import control, queue
from lab.errors import LabError
from lab.launchers import launcher_of
from lab.runs import Run
from lab.workspace import LabSettings, Workspace

POLL_SECONDS = 1.0
LINGER_SECONDS = 2.0


class Supervisor:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.settings = LabSettings()
        self.gpus: dict[str, str | None] = {}
        self.woken = asyncio.Event()

    async def serve(self) -> None:
        done = asyncio.Event()
        watcher = asyncio.create_task(self._watch(done))
        busy_at = time.monotonic()
        while self.workspace.internals.is_dir() and time.monotonic() - busy_at < LINGER_SECONDS:
            self.woken.clear()
            try:
                if self.scan():
                    busy_at = time.monotonic()
            except OSError:
                traceback.print_exc()  # a full disk, say; the next scan tries again
                busy_at = time.monotonic()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.woken.wait(), POLL_SECONDS)
        done.set()
        await watcher

    async def _watch(self, done: asyncio.Event) -> None:
        queue_file = str(queue.queue_file(self.workspace))
        with suppress(OSError, RuntimeError):  # without file events, polling is enough
            async for _ in awatch(
                self.workspace.internals,
                watch_filter=lambda _, path: path == queue_file,
                debounce=20,
                step=20,
                stop_event=done,
            ):
                self.woken.set()

    def scan(self) -> bool:
        """Starts what may start. True while there is anything to watch over."""
        with suppress(LabError):  # a half-edited lab.toml must not stop the queue
            self.settings = self.workspace.settings()
        for run in queue.active_runs(self.workspace, queue.read(self.workspace)):
            control.mark_if_lost(self.workspace, run)
        with queue.editing(self.workspace) as listed:
            active = queue.active_runs(self.workspace, listed)
            listed.order = [run.id for run in active]
            ours = [(run, launcher) for run in active if (launcher := launcher_of(run))]
            started = {run.id: run for run, launcher in ours if launcher.is_starting(run) or run.owner()}
            free = self.settings.max_parallel - sum(
                launcher.takes_slot for run, launcher in ours if run.id in started
            )
            for run, launcher in ours:
                if not listed.paused and run.id not in started and (free > 0 or not launcher.takes_slot):
                    self.gpus[run.id] = self._least_used_gpu(run, list(started.values()))
                    launcher.launch(self.workspace, run, self.gpus[run.id])
                    started[run.id] = run
                    free -= launcher.takes_slot
        return bool(started)

    def _least_used_gpu(self, run: Run, started: list[Run]) -> str | None:
        in_use = Counter(other.gpu or self.gpus.get(other.id) for other in started)
        return min(run.gpu_pool, key=lambda gpu: in_use[gpu], default=None)

    def has_work(self) -> bool:
        listed = queue.read(self.workspace)
        return not listed.paused and any(map(launcher_of, queue.active_runs(self.workspace, listed)))


def main(workspace: Workspace) -> None:
    while workspace.internals.is_dir():
        supervisor = Supervisor(workspace)
        with workspace.lock(control.supervisor_lock(), wait=False) as held:
            if not held:
                return
            asyncio.run(supervisor.serve())
        # A client that queued while the lock was held counted on this process.
        if not supervisor.has_work():
            return


if __name__ == "__main__":
    main(Workspace(Path(sys.argv[1])))
