"""Operations for any client: stop runs, pause the queue, start the supervisor, and detect lost runs."""

from __future__ import annotations

import sys
import time
from contextlib import suppress

from engines.util.files import read_object, write_json, write_text
from lab import formatting
from lab.errors import LabError
from lab.lifecycle import finalize
from lab.scheduling.local_launcher import local
from lab.scheduling.slurm import commands, request
from lab.scheduling.slurm.tickets import Ticket
from lab.store import git_history, legacy_import, model_links, queue
from lab.store.catalog import Catalog, read_run
from lab.store.run import LOST, QUEUED, RUNNING, STOPPED, Run
from lab.store.workspace import Workspace
from lab.system import disk_space, processes

FORCE = "force"
CLOSED_GROUPS = "closed-groups.json"
ON_REQUEST = "stopped on request"
CANCELLED = "cancelled before it started"
# A runner writes its record every second.
STALE_SECONDS = 600.0


def prepare(workspace: Workspace) -> None:
    """Readies a workspace for writing."""
    workspace.settings()
    workspace.create()
    workspace.last_valid_settings()  # remembers them
    with suppress(OSError):
        git_history.ignore(workspace.internals)
        if not (workspace.root / ".git").exists():  # there, the file is the user's to write
            git_history.ignore(workspace.root, "/.gitignore\n/runs/*/*/")
    if not queue.queue_file(workspace).exists():
        with workspace.lock("models"):
            legacy_import.register(workspace, Catalog(workspace).runs)
        with queue.editing(workspace):
            pass


def supervisor_lock() -> str:
    return f"supervisor-{processes.host_name()}"


def wake_supervisor(workspace: Workspace) -> None:
    with workspace.lock(supervisor_lock(), wait=False) as acquired:
        pass
    if acquired:
        processes.spawn_detached(
            "lab.supervisor", str(workspace.root), log=workspace.internals / "supervisor.log"
        )


def stop(workspace: Workspace, run: Run, reason: str = ON_REQUEST, force: bool = False) -> None:
    """Cancels a waiting run at once, and asks a running one to save and end."""
    if _ask_to_stop(run, reason, force):
        cancel(workspace, run)


def _ask_to_stop(run: Run, reason: str, force: bool) -> bool:
    """False if the disk had no room for the reason."""
    try:
        write_text(run.stop_request, f"{FORCE if force else 'ask'}\n{reason}")
    except OSError as error:
        if not disk_space.is_disk_full(error) or run.state != RUNNING:
            raise
        run.stop_request.touch()  # an empty request needs no room
        return False
    return True


def cancel(workspace: Workspace, run: Run) -> None:
    """Does nothing to a run that a runner has claimed."""
    if run.claim():
        _close_cancelled(workspace, run)


def _close_cancelled(workspace: Workspace, run: Run) -> None:
    reason = run.stop_request.read_text().partition("\n")[2]
    if not run.started_at:
        # From the reason, a campaign knows whether to run the trial again.
        run.resume, reason = None, f"{reason}; {CANCELLED}" if run.request.campaign else CANCELLED
    finalize.close(workspace, run, STOPPED, reason)
    cancel_slurm_job(run)


def cancel_slurm_job(run: Run) -> None:
    """Takes a cancelled run out of Slurm. Should that fail, its job ends as soon as it starts."""
    if request.is_ours(run) and (ticket := Ticket.of(run)):
        with suppress(commands.SlurmError):
            commands.cancel(request.job_name(run), ticket.clusters)


def stop_all(workspace: Workspace, runs: list[Run], reason: str = ON_REQUEST, force: bool = False) -> None:
    # Waiting runs are claimed first, or one would take the slot that a stopped run frees. Closing them
    # takes longer, and comes last.
    claimed = []
    try:
        for run in sorted(runs, key=lambda run: run.state != QUEUED):
            if run.active and _ask_to_stop(run, reason, force) and run.claim():
                claimed.append(run)
    finally:
        for run in claimed:
            _close_cancelled(workspace, run)


def close_groups(workspace: Workspace, groups: list[str]) -> list[Run]:
    """Ends any queueing of sweeps into these groups, and returns their active runs."""
    with workspace.lock("sweeps"):
        closed = read_object(workspace.internals / CLOSED_GROUPS) or {}
        with suppress(OSError):  # on a full disk, runs must still stop
            write_json(workspace.internals / CLOSED_GROUPS, closed | dict.fromkeys(groups, formatting.now()))
    return [run for run in Catalog(workspace).active if run.group in groups]


def last_closed(workspace: Workspace, group: str | None) -> object:
    return (read_object(workspace.internals / CLOSED_GROUPS) or {}).get(group or "")


def set_paused(workspace: Workspace, paused: bool) -> None:
    """A paused queue starts nothing. What is running goes on."""
    prepare(workspace)
    with queue.editing(workspace) as edited:
        edited.paused = paused
    if not paused:
        wake_supervisor(workspace)


def is_ours(run: Run) -> bool:
    """Whether this host's supervisor launches and monitors the run."""
    return local.is_ours(run) or request.is_ours(run)


def mark_if_lost(workspace: Workspace, run: Run) -> Run:
    if not run.active or not local.is_ours(run) or not local.is_gone(run):
        return run
    with workspace.lock("lost"):
        run = read_run(run.dir)
        if run.active:
            started = run.owner() is not None or not run.claim()
            finalize.find_checkpoints(run)
            cause = "its runner is gone: killed, or the machine restarted"
            finalize.close(
                workspace, run, LOST, cause if started else "its runner could not start; see its log"
            )
    return run


def recover_runs(workspace: Workspace, runs: list[Run]) -> bool:
    """Recovers from a killed supervisor: marks dead runs as lost, repairs the queue, and restarts it.

    True if a run's record changed.
    """
    active = [run for run in runs if run.active]
    if not active:
        return False
    listed = queue.read(workspace) if workspace.internals.is_dir() else queue.Queue()
    alive = [run for run in active if not _mark_if_dead(workspace, run, listed)]
    # On a full or read-only disk the runs must still be shown.
    with suppress(OSError):
        known = set(listed.order)
        if unlisted := [run for run in alive if local.is_ours(run) and run.id not in known]:
            queue.restore(workspace, unlisted)
        if any(is_ours(run) and (not listed.paused or run.ticket.exists()) for run in alive):
            wake_supervisor(workspace)
    return len(alive) < len(active)


def _mark_if_dead(workspace: Workspace, run: Run, listed: queue.Queue) -> bool:
    with suppress(OSError):
        return mark_if_lost(workspace, run) is not run or _mark_if_lost_remotely(workspace, run, listed)
    return False


def _mark_if_lost_remotely(workspace: Workspace, run: Run, listed: queue.Queue) -> bool:
    """Detects a lost run of another host from its files, since its processes cannot be seen from here."""
    if local.is_ours(run) or (request.is_ours(run) and run.launch.slurm["workspace"] == str(workspace.root)):
        return False
    if run.id not in listed.order:
        reason = f"its folder was copied here while it was {run.state} on {run.launch.host}"
    elif run.state == RUNNING and _seconds_since_update(run) > STALE_SECONDS:
        reason = f"its runner on {run.launch.host} has not been heard from for {STALE_SECONDS / 60:g} minutes"
    else:
        return False
    with suppress(LabError, OSError):  # a copy may be read-only
        prepare(workspace)
        with workspace.lock("lost"):
            run = read_run(run.dir)
            if run.active:
                run.launch.private_folder = ""  # the original may still need its environment
                finalize.find_checkpoints(run)
                finalize.close(workspace, run, LOST, reason)
        return True
    return False


def _seconds_since_update(run: Run) -> float:
    with suppress(OSError):
        return time.time() - (run.dir / "run.json").stat().st_mtime
    return 0.0


def open_catalog(workspace: Workspace) -> Catalog:
    workspace.check_format()
    catalog = Catalog(workspace)
    _recover(catalog, catalog.active)
    return catalog


def open_run(workspace: Workspace, name: str, task: str | None = None) -> Run:
    """Given a whole id, it looks at no other run but those in the queue."""
    workspace.check_format()
    catalog = Catalog(workspace)
    run = catalog.find(name, task)
    listed = queue.read(workspace, catalog).order if workspace.internals.is_dir() else []
    _recover(catalog, [found for found in map(catalog.get, {*listed, run.id}) if found and found.active])
    return catalog.get(run.id) or run if run.active else run


def _recover(catalog: Catalog, active: list[Run]) -> None:
    workspace = catalog.workspace
    if recover_runs(workspace, active):
        catalog.refresh()
    with suppress(OSError):
        model_links.repair(catalog)
    if active and disk_space.is_out_of_space(workspace.internals):
        remedy = "no run can start or record its end until there is room; `lab gc` makes some"
        print(f"warning: {disk_space.DISK_FULL} at {workspace.root}: {remedy}", file=sys.stderr)
