"""Launches queued runs and notices lost ones. It holds no state of its own, so killing it harms nothing."""

from __future__ import annotations

import asyncio
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from watchfiles import awatch

from lab import formatting
from lab.scheduling import control
from lab.scheduling.admission import Admission, MustWait, check_order
from lab.scheduling.local_launcher import local
from lab.scheduling.slurm import request
from lab.scheduling.slurm.launcher import SlurmLauncher
from lab.store import queue
from lab.store.relocation import WorkspaceHandle
from lab.store.run import TRAIN, Run
from lab.store.workspace import LOCAL, LabSettings, Workspace
from lab.system import disk_space, machine
from lab.system.clock import stay_awake

POLL_SECONDS = 1.0
LINGER_SECONDS = 2.0
# Longer than it takes to queue the next run of a sweep.
SWEEP_SECONDS = 0.6


class Supervisor:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.settings = LabSettings()
        self.gpus: dict[str, str | None] = {}
        self.woken = asyncio.Event()
        self.slurm = SlurmLauncher(workspace)
        self._has_slurm_runs = False
        self._pause = POLL_SECONDS
        self._busy_at = time.monotonic()

    async def serve(self) -> None:
        done = asyncio.Event()
        watcher = asyncio.create_task(self._watch(done))
        in_slurm: asyncio.Task[None] | None = None
        while self.workspace.internals.is_dir() and time.monotonic() - self._busy_at < LINGER_SECONDS:
            self.woken.clear()
            self._pause = POLL_SECONDS
            self._try(self.scan)
            # In a thread, or a slow controller would hold up this machine's runs.
            if in_slurm and not in_slurm.done():
                self._busy_at = time.monotonic()
            elif self._has_slurm_runs:
                in_slurm = asyncio.create_task(asyncio.to_thread(self._try, self._scan_slurm))
            with suppress(TimeoutError):
                await asyncio.wait_for(self.woken.wait(), self._pause)
        done.set()
        await watcher

    def _try(self, scan: Callable[[], bool]) -> None:
        try:
            busy = scan()
        except OSError:
            _log_error()  # a full disk, say; the next scan tries again
            busy = True
        if busy:
            self._busy_at = time.monotonic()

    def _scan_slurm(self) -> bool:
        return self.slurm.scan(self.settings)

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
        """Launches queued runs into free slots. True while there are runs to monitor."""
        self.settings = self.workspace.last_valid_settings()
        for run in filter(local.is_ours, queue.active_runs(self.workspace, queue.read(self.workspace))):
            try:
                control.mark_if_lost(self.workspace, run)
            except Exception:
                _log_error()  # one damaged run must not hold up the others
        with queue.editing(self.workspace) as listed:
            active = queue.active_runs(self.workspace, listed)
            listed.order = [run.id for run in active]
            self._has_slurm_runs |= any(map(request.is_ours, active))
            ours = [run for run in active if local.is_ours(run)]
            started = {run.id: run for run in ours if local.is_starting(run) or run.owner()}
            waiting = [] if listed.paused else [run for run in ours if run.id not in started]
            waits = self._launch_in_order(waiting, started)
            for run in waiting:
                if run.id in waits and waits[run.id] != listed.waits.get(run.id):
                    run.say(f"waits for {waits[run.id]}")
            elsewhere = {run.id for run in active if not local.is_ours(run)}
            listed.waits = {key: why for key, why in listed.waits.items() if key in elsewhere} | waits
        return bool(started or waiting)

    def _launch_in_order(self, waiting: list[Run], started: dict[str, Run]) -> dict[str, str]:
        """Adds what it launches to `started`. Returns what the next in line waits for, unless a slot."""
        slots, training = self.settings.slots(LOCAL), [run for run in waiting if run.kind == TRAIN]
        running = [run for run in started.values() if run.kind == TRAIN]
        for run in waiting:
            if run.kind != TRAIN:
                self._launch(run, None, started)
        if slots is not None:
            for run in training[: max(0, slots - len(running))]:
                try:
                    check_order(run, running)
                except MustWait as reason:
                    return {run.id: str(reason)}
                self._launch(run, self._least_used_gpu(run, list(started.values())), started)
                running.append(run)
        elif training and not self._expects_more(training):
            admission = Admission(self.workspace, running)
            for place, run in enumerate(training, 1):
                try:
                    share = admission.admit(run, training[place:])
                except MustWait as reason:
                    return {run.id: str(reason)}
                if not self._launch(run, share.gpu, started, share.describe()):
                    break
        return {}

    def _expects_more(self, training: list[Run]) -> bool:
        """Whether a sweep is still being queued. Its first run would otherwise take the whole machine."""
        newest = training[-1]
        if newest.request.campaign or not newest.group or len(training) >= machine.cores():
            return False
        if not 0 <= (formatting.seconds_between(newest.created_at, None) or 0) < SWEEP_SECONDS:
            return False
        self._pause = SWEEP_SECONDS / 4
        return True

    def _launch(self, run: Run, gpu: str | None, started: dict[str, Run], remark: str = "") -> bool:
        if any(map(disk_space.is_out_of_space, (self.workspace.internals, self.workspace.runs))):
            return False  # or every waiting run would start and fail in turn
        if remark:
            run.say(remark)
        self.gpus[run.id], started[run.id] = gpu, run
        local.launch(self.workspace, run, gpu)
        return True

    def _least_used_gpu(self, run: Run, started: list[Run]) -> str | None:
        in_use = Counter(other.launch.gpu or self.gpus.get(other.id) for other in started)
        return min(run.launch.gpu_pool, key=lambda gpu: in_use[gpu], default=None)

    def has_work(self) -> bool:
        listed = queue.read(self.workspace)
        return not listed.paused and any(map(control.is_ours, queue.active_runs(self.workspace, listed)))


def _log_error() -> None:
    with suppress(OSError):
        traceback.print_exc()


def main(workspace: Workspace) -> None:
    handle = WorkspaceHandle(workspace)
    try:
        _supervise(workspace)
    finally:
        # A new process, since this one would count runners launched at the old path as failed starts.
        if handle.follow():
            control.wake_supervisor(handle.workspace)


def _supervise(workspace: Workspace) -> None:
    while workspace.internals.is_dir():
        supervisor = Supervisor(workspace)
        with workspace.lock(control.supervisor_lock(), wait=False) as held:
            if not held:
                return
            with stay_awake():
                asyncio.run(supervisor.serve())
        # A client that queued while the lock was held counted on this process.
        if not supervisor.has_work():
            return


if __name__ == "__main__":
    main(Workspace(Path(sys.argv[1]), unattended=True))
