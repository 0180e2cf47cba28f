"""What a runner does inside its Slurm job: finding its GPU, and requeueing."""

from __future__ import annotations

import os

from lab.lifecycle import attempts
from lab.scheduling.slurm import commands
from lab.scheduling.slurm.commands import SlurmError
from lab.scheduling.slurm.launcher import SlurmLauncher, record_requeue
from lab.scheduling.slurm.tickets import Ticket
from lab.store.run import Run
from lab.store.workspace import Workspace


def own_job() -> str:
    return os.environ.get("SLURM_JOB_ID", "")


def own_gpu() -> str | None:
    """The GPU whose gauges to record, if the job has just one."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "")
    return visible if visible.isdigit() or (visible.startswith("GPU-") and "," not in visible) else None


def current_attempt(workspace: Workspace, run: Run) -> Run:
    """The run, at its next attempt if the last one died in an earlier start of this job."""
    restarted = os.environ.get("SLURM_RESTART_COUNT") and run.slurm_job == own_job()
    return record_requeue(workspace, run, Ticket(own_job())) if restarted else run


def requeue_run(workspace: Workspace, run: Run, warned: bool) -> None:
    """Leaves the run waiting for this job's next start.

    From inside a job, pre-emption looks like `scancel`. A supervisor sees which it was after the job ends.
    """
    cause = attempts.TIME_LIMIT if warned else "Slurm ended its job"
    attempts.begin_next(workspace, run, cause, Ticket(own_job(), inherited=True, warned=warned).save)


def before_exit(workspace: Workspace, run: Run, warned: bool) -> None:
    """Submits the next runs or requeues this job, since a login node may have killed the supervisor."""
    if not run.active:
        # Some clusters refuse submissions from compute nodes, which must not fail the next run.
        SlurmLauncher(workspace).submit_queued(workspace.settings_or_defaults(), fail_on_error=False)
    elif warned:
        try:
            commands.requeue(own_job())
        except SlurmError as error:
            run.say(f"Slurm will not requeue job {own_job()} ({error}), so it is submitted anew")
