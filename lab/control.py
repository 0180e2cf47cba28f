"""What any client may do to a workspace: stop, pause, wake the supervisor, and notice lost runs."""

from __future__ import annotations

from engines.files import write_text
from lab import closing, imported, processes, queue
from lab.catalog import Catalog, read_run
from lab.launchers import launcher_of
from lab.runs import LOST, QUEUED, STOPPED, Run
from lab.workspace import Workspace

FORCE = "force"


def prepare(workspace: Workspace) -> None:
    """Readies a workspace for writing."""
    workspace.settings()
    workspace.create()
    if not queue.queue_file(workspace).exists():
        with workspace.lock("models"):
            imported.register(workspace, Catalog(workspace).runs)
        with queue.editing(workspace):
            pass


def supervisor_lock() -> str:
    return f"supervisor-{processes.host_name()}"


def wake_supervisor(workspace: Workspace) -> None:
    with workspace.lock(supervisor_lock(), wait=False) as vacant:
        pass
    if vacant:
        processes.spawn_detached(
            "lab.supervisor", str(workspace.root), log=workspace.internals / "supervisor.log"
        )


def stop(workspace: Workspace, run: Run, reason: str = "stopped on request", force: bool = False) -> None:
    """Cancels a waiting run at once, and asks a running one to save and end."""
    write_text(run.stop_request, f"{FORCE if force else 'ask'}\n{reason}")
    if run.claim():
        run.resume = None
        closing.close(workspace, run, STOPPED, "cancelled before it started")


def stop_all(workspace: Workspace, runs: list[Run], reason: str, force: bool = False) -> None:
    # Waiting runs go first, or one would take the slot that a stopped run frees.
    for run in sorted(runs, key=lambda run: run.state != QUEUED):
        if run.active:
            stop(workspace, run, reason, force)


def set_paused(workspace: Workspace, paused: bool) -> None:
    """A paused queue starts nothing. What is running goes on."""
    prepare(workspace)
    with queue.editing(workspace) as edited:
        edited.paused = paused
    if not paused:
        wake_supervisor(workspace)


def mark_if_lost(workspace: Workspace, run: Run) -> Run:
    launcher = launcher_of(run)
    if not run.active or launcher is None or not launcher.is_gone(run):
        return run
    with workspace.lock("lost"):
        run = read_run(run.dir)
        if run.active:
            started = not run.claim()
            closing.find_checkpoints(run)
            cause = "its runner is gone: killed, or the machine restarted"
            closing.close(
                workspace, run, LOST, cause if started else "its runner could not start; see its log"
            )
    return run


def tend(workspace: Workspace, runs: list[Run]) -> bool:
    """Does what a killed supervisor left undone, so that no client shows a dead run as running.

    True if a run's record changed.
    """
    ours = [run for run in runs if run.active and launcher_of(run)]
    changed = [run for run in ours if mark_if_lost(workspace, run) is not run]
    if len(ours) > len(changed):
        listed = queue.read(workspace)
        if not listed.paused:
            wake_supervisor(workspace)
    return bool(changed)


def open_catalog(workspace: Workspace) -> Catalog:
    workspace.check_format()
    catalog = Catalog(workspace)
    if tend(workspace, catalog.runs):
        catalog.refresh()
    return catalog
