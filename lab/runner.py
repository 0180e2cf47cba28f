"""The process that owns a run: claims it, starts its jobs, updates its record, and finalizes it."""

from __future__ import annotations

import asyncio
import os
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from engines.runtime import FORKED_SCORES
from engines.scores import Report
from engines.util.files import write_json
from lab import formatting, trackers
from lab.errors import JobFailed, LabError
from lab.execution.job_controller import JobController, Stopped, Superseded
from lab.lifecycle import attempts, finalize, hook, reported_score
from lab.scheduling import control
from lab.scheduling.slurm import node
from lab.snapshots import work_folder
from lab.store import relocation, saved_environment
from lab.store.catalog import IMPORTED_SCORE, Catalog, read_run
from lab.store.run import EVALUATED, FAILED, FINISHED, RUNNING, STOPPED, TRAIN, Run
from lab.store.run_parts import Evaluation, ParentScore, Resume
from lab.store.workspace import SLURM, Workspace
from lab.system import disk_space, processes
from lab.system.clock import stay_awake

DISK_POLL_SECONDS = 0.5
Result = TypeVar("Result")


class Runner:
    def __init__(self, workspace: Workspace, run: Run) -> None:
        self.handle = relocation.WorkspaceHandle(workspace)
        self.run = run
        self.controller = JobController(self.handle, run)
        self._trackers: list[subprocess.Popen[bytes]] = []

    @property
    def workspace(self) -> Workspace:
        return self.handle.workspace

    async def execute(self) -> None:
        """Does nothing if another runner has the run."""
        run, controller, in_slurm = self.run, self.controller, self.run.launch.launcher == SLURM
        if not await self._retry_write(run.claim):
            return
        controller.catch_signals()
        run.state, run.progress.phase, run.started_at = (
            RUNNING,
            "starting",
            run.started_at or formatting.now(),
        )
        run.launch.host, run.launch.pid = processes.host_name(), os.getpid()
        await self._retry_write(self._begin)
        state, reason = self._with_root_cause(*await self._run_jobs())
        if run.superseded:
            return
        await self._retry_write(lambda: self._end(state, reason))
        if not run.dir.is_dir():
            saved_environment.delete(run)
        # The queue moves on even if the supervisor was killed meanwhile.
        with suppress(OSError):
            if in_slurm:
                trackers.wait(self._trackers, short_timeout=run.active)  # they end with the Slurm job
                node.before_exit(self.workspace, run, controller.time_limit_near)
                if not run.active:
                    hook.finish(self.workspace)
            else:
                control.wake_supervisor(self.workspace)

    async def _retry_write(self, write: Callable[[], Result]) -> Result | None:
        """Waits out a full disk, and follows a moved workspace. None once the run's folder is deleted."""
        signals = len(self.controller.signals)
        while True:
            if self.handle.follow():
                self.run.dir = self.workspace.runs / self.run.id
            try:
                return write()
            except OSError as error:
                if disk_space.is_disk_full(error) and len(self.controller.signals) == signals:
                    await asyncio.sleep(DISK_POLL_SECONDS)
                elif not self.handle.moved:
                    if self.run.dir.is_dir():
                        raise
                    return None

    def _begin(self) -> None:
        relocation.relocate(self.workspace, self.run)
        self.run.save()
        if warning := self.workspace.settings_warning():
            self.run.say(f"warning: {warning}")

    def _end(self, state: str, reason: str | None) -> None:
        run = self.run
        relocation.relocate(self.workspace, run)
        finalize.find_checkpoints(run)
        by_slurm = (
            run.launch.launcher == SLURM and reason != relocation.MOVED and not run.stop_request.exists()
        )
        if state == STOPPED and by_slurm and run.dir.is_dir():
            node.requeue_run(self.workspace, run, self.controller.time_limit_near)
        else:
            finalize.close(self.workspace, run, state, reason, by_runner=True)

    def _with_root_cause(self, state: str, reason: str | None) -> tuple[str, str | None]:
        """A job reports the symptom, such as a missing file. This names the cause."""
        if state == FAILED and self.handle.moved:
            return STOPPED, relocation.MOVED
        if state == FAILED and reason and disk_space.caused_failure(reason, self.run.dir):
            symptom = "" if disk_space.DISK_FULL in reason else f" ({reason})"
            return FAILED, f"{disk_space.DISK_FULL}; make room, as with `lab gc`{symptom}"
        return state, reason

    async def _run_jobs(self) -> tuple[str, str | None]:
        run = self.run
        try:
            if run.kind == TRAIN:
                return FINISHED, await self._train_and_score()
            await self.controller.run_job(run.kind, run.request.arguments)
            return FINISHED, None
        except (Stopped, Superseded) as request:
            return STOPPED, str(request)
        except LabError as error:
            return FAILED, str(error)
        except Exception as error:
            with suppress(OSError):
                traceback.print_exc()
            return FAILED, f"the runner failed: {type(error).__name__}: {error}"

    async def _train_and_score(self) -> str | None:
        run, controller = self.run, self.controller
        self._trackers = trackers.start(run, controller.environment())
        reason, scores = None, {}
        if not run.attempt.trained:
            arguments = attempts.starting_point(
                self.workspace, run, lambda: work_folder.engine_in(controller.work, controller.config)
            )
            arguments |= {"seconds": run.request.seconds} if run.request.unsized else {}
            # The job may score its own checkpoint, unless that takes other code than it trains with.
            if not controller.exam_code and (scoring := self._scoring()):
                arguments |= {"score": scoring}
            result = await controller.run_job(TRAIN, arguments)
            run.attempt.trained, scores = True, result.get(FORKED_SCORES, {})
            if not controller.engine.evaluates:
                report = controller.engine.score_reported(run.dir) or Report(result.get("evaluation"))
                reason = reported_score.apply(run, report)
        finalize.find_checkpoints(run, controller.engine)
        if controller.engine.evaluates:
            if run.checkpoint is None:
                folder = run.dir / "checkpoints"
                raise JobFailed(f"it wrote no checkpoint to evaluate; write one into {folder}")
            run.eval = await self._evaluate(
                run.dir / run.checkpoint, known=scores.get(Path(run.checkpoint).name)
            )
            await self._score_imported_best()
        if run.resume and not run.request.finishing:
            run.resume["parent"] = await self._parent_score(run.resume)
        return reason or reported_score.why_unscored(run)

    def _scoring(self) -> dict[str, int]:
        """A different seed from the one that selected the checkpoint, to avoid selection bias."""
        settings = self.controller.config.get("eval", {})
        if not settings.keys() >= {"seed", "final_episodes"}:
            return {}
        return {"seed": settings["seed"] + 1, "episodes": settings["final_episodes"]}

    async def _evaluate(
        self, checkpoint: Path, label: str = "evaluate", known: dict[str, Any] | None = None
    ) -> Evaluation:
        scoring, result = self._scoring(), known
        if result is None:
            self.run.progress.phase = "evaluating"
            self.run.say(f"scoring {checkpoint.name} on separate seeds")
            result = await self.controller.run_job(
                "evaluate", {"checkpoint": str(checkpoint), **scoring}, label
            )
        return cast(Evaluation, {**result, "seed": scoring["seed"], "source": EVALUATED})

    async def _parent_score(self, resume: Resume) -> ParentScore:
        """The score of the checkpoint that a warm start began from, on this run's evaluation seeds."""
        parent, checkpoint = read_run(self.workspace.runs / (resume["run"] or "")), Path(resume["checkpoint"])
        scored = (
            parent.task == self.run.task and (parent.dir / (parent.checkpoint or "")).resolve() == checkpoint
        )
        score, engine = parent.score if scored else None, self.controller.engine
        if score is None and engine.evaluates and engine.objective:
            with suppress(JobFailed):
                score = engine.objective.score((await self._evaluate(checkpoint, "parent"))["metrics"])
        return {"score": score, "shared_seeds": engine.evaluates}

    async def _score_imported_best(self) -> None:
        """Evaluates the imported best, which has only a training average, so new runs can be compared."""
        score_file = self.workspace.models / self.run.task / IMPORTED_SCORE
        imported = Catalog(self.workspace).imported("best", self.run.request.env_name)
        if (
            score_file.exists()
            or imported is None
            or not (imported.dir / (imported.checkpoint or "")).is_file()
        ):
            return
        self.run.say(f"the imported best, run {imported.id}, has no score on this task yet")
        try:
            scored: dict[str, Any] = {
                "eval": await self._evaluate(imported.dir / (imported.checkpoint or ""), "imported")
            }
        except JobFailed as error:
            scored = {"error": str(error)}
            self.run.say(f"it cannot compete here: {error}")
        score_file.parent.mkdir(parents=True, exist_ok=True)
        write_json(score_file, {"run_id": imported.id, **scored})


def main(root: str, run_id: str, gpu: str | None = None) -> None:
    workspace = Workspace(Path(root), unattended=True)
    run = read_run(workspace.runs / run_id)
    if run.launch.launcher == SLURM:
        run, gpu = node.current_attempt(workspace, run), node.own_gpu()
    if run.active:
        run.launch.gpu = gpu
        with stay_awake():
            asyncio.run(Runner(workspace, run).execute())


if __name__ == "__main__":
    main(*sys.argv[1:])
