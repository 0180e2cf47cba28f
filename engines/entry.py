"""A job's process from start to end: loading its engine, running it, and scoring what it trained."""

from __future__ import annotations

import gc
import importlib
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from engines.checkpoints import CheckpointError, best_and_last
from engines.runtime import FORKED_SCORES, Job, JobError
from engines.util.snapshot import Snapshot
from engines.util.standby import Standby


def main(request_path: Path) -> NoReturn:
    job = Job(request_path)
    job._install_stop_handlers()
    try:
        job.beat()
        # A script is a process of its own, which its job starts in the snapshot.
        if job.arguments.get("work") and job.config.get("module_folder"):
            Snapshot.of(job.arguments["work"]).use()
        module = _load(job)
        scorer = _fork_scorer(job, module)
        result = _run(job, module) | (_score(job, scorer) if scorer else {})
    except (JobError, CheckpointError) as error:
        result = {"error": str(error)}
    except BaseException as error:
        with suppress(OSError):
            traceback.print_exc()
        result = {"error": f"{type(error).__name__}: {error}"}
    job.end(result)


def _load(job: Job) -> ModuleType:
    """Imports make many objects and no garbage. Looking for some would add a third to their time."""
    gc.disable()
    module = importlib.import_module(job.module)
    if _preloads(module):
        module.preload(job)
    gc.freeze()
    gc.enable()
    return module


def _preloads(module: ModuleType) -> bool:
    """A built-in engine's `preload` imports its other libraries. It starts no thread and uses no device."""
    return module.__name__.startswith("engines.") and hasattr(module, "preload")


def _run(job: Job, module: ModuleType) -> dict[str, Any]:
    os.register_at_fork(after_in_child=_reset_sigterm_in_worker)
    return getattr(module, job.kind)(job) or {}


def _fork_scorer(job: Job, module: ModuleType) -> Standby | None:
    """Scoring needs a process that training has not touched. A fork spares it seconds of imports.

    On a Mac, system libraries are not safe to use after one.
    """
    if "score" not in job.arguments or not _preloads(module) or sys.platform != "linux":
        return None
    scorer, job._has_scorer = Standby(partial(_evaluate, job, module)), True
    job.publish(idle_pid=scorer.pid)
    return scorer


def _evaluate(job: Job, module: ModuleType, arguments: dict[str, Any]) -> dict[str, Any]:
    job.kind, job.arguments = "evaluate", job.arguments | arguments
    try:
        return _run(job, module)
    except Exception as error:
        print(f"scoring failed ({type(error).__name__}: {error}); trying in a new process")
        return {}


def _score(job: Job, scorer: Standby) -> dict[str, Any]:
    """Empty if it fails. The runner's own job then tries, and reports why."""
    best, last = best_and_last(job.checkpoints.folder)
    if job.stopping or (checkpoint := best or last) is None:
        return {}
    print(f"[lab] scoring {checkpoint.name} on separate seeds")
    job.publish(idle_pid=None, scoring=True)
    with job.warming_up():
        document = scorer.ask(job.arguments["score"] | {"checkpoint": str(checkpoint)}, lambda: job.stopping)
    return {FORKED_SCORES: {checkpoint.name: document}} if document else {}


def _reset_sigterm_in_worker() -> None:
    """A forked worker must still die when its pool terminates it.

    Slurm sends SIGTERM to every process of a job, and the trainer needs its workers in order to save.
    """
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform == "linux" and "SLURM_JOB_ID" in os.environ:

        def await_parent() -> None:
            while signal.sigwaitinfo({signal.SIGTERM}).si_pid != os.getppid():
                pass
            os._exit(128 + signal.SIGTERM)

        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        threading.Thread(target=await_parent, daemon=True).start()
