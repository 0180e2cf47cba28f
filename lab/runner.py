"""A run's one owner: claims it, parents its jobs, keeps its record, and closes it."""

from __future__ import annotations

import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from engines.util.files import write_json
from lab import formatting, trackers
from lab.errors import JobFailed, LabError
from lab.execution.job_controller import Overseer, Stopped, Superseded
from lab.lifecycle import attempts, finalize
from lab.scheduling import control
from lab.scheduling.slurm import node
from lab.store import relocation, saved_environment
from lab.store.catalog import IMPORTED_SCORE, Catalog, read_run
from lab.store.run import EVALUATED, FAILED, FINISHED, RUNNING, SELF_REPORTED, STOPPED, TRAIN, Run
from lab.store.workspace import SLURM, Workspace
from lab.system import disk_space, processes

ROOM_POLL_SECONDS = 0.5
Result = TypeVar("Result")


class Runner:
    def __init__(self, workspace: Workspace, run: Run) -> None:
        self.anchor = relocation.Anchor(workspace)
        self.run = run
        self.overseer = Overseer(self.anchor, run)
        self._trackers: list[subprocess.Popen[bytes]] = []

    @property
    def workspace(self) -> Workspace:
        return self.anchor.workspace

    def own(self) -> None:
        """Does nothing if another runner has the run."""
        run, overseer, in_slurm = self.run, self.overseer, self.run.launcher == SLURM
        if not self._insist(run.claim):
            return
        overseer.listen()
        run.state, run.phase, run.started_at = RUNNING, "starting", run.started_at or formatting.now()
        run.host, run.pid = processes.host_name(), os.getpid()
        self._insist(self._begin)
        state, reason = self._explained(*self._outcome())
        if run.superseded:
            return
        self._insist(lambda: self._end(state, reason))
        if not run.dir.is_dir():
            saved_environment.forget(run)
        # The queue moves on even if the supervisor was killed meanwhile.
        with suppress(OSError):
            if in_slurm:
                trackers.wait(self._trackers, hurried=run.active)  # they end with the Slurm job
                node.leave(self.workspace, run, overseer.warned)
            else:
                control.wake_supervisor(self.workspace)

    def _insist(self, write: Callable[[], Result]) -> Result | None:
        """Waits out a full disk, and follows a moved workspace. None once the run's folder is deleted."""
        signals = len(self.overseer.signals)
        while True:
            if self.anchor.follow():
                self.run.dir = self.workspace.runs / self.run.id
            try:
                return write()
            except OSError as error:
                if disk_space.is_lack(error) and len(self.overseer.signals) == signals:
                    time.sleep(ROOM_POLL_SECONDS)
                elif not self.anchor.moved:
                    if self.run.dir.is_dir():
                        raise
                    return None

    def _begin(self) -> None:
        relocation.relocate(self.workspace, self.run)
        self.run.save()

    def _end(self, state: str, reason: str | None) -> None:
        run = self.run
        relocation.relocate(self.workspace, run)
        finalize.find_checkpoints(run)
        by_slurm = run.launcher == SLURM and reason != relocation.MOVED and not run.stop_request.exists()
        if state == STOPPED and by_slurm and run.dir.is_dir():
            node.hand_back(self.workspace, run, self.overseer.warned)
        else:
            finalize.close(self.workspace, run, state, reason)

    def _explained(self, state: str, reason: str | None) -> tuple[str, str | None]:
        """A job reports the symptom, such as a missing file. This names the cause."""
        if state == FAILED and self.anchor.moved:
            return STOPPED, relocation.MOVED
        if state == FAILED and reason and disk_space.explains(reason, self.run.dir):
            symptom = "" if disk_space.DISK_FULL in reason else f" ({reason})"
            return FAILED, f"{disk_space.DISK_FULL}; make room, as with `lab gc`{symptom}"
        return state, reason

    def _outcome(self) -> tuple[str, str | None]:
        run = self.run
        try:
            if run.kind == TRAIN:
                return FINISHED, self._train_and_score()
            self.overseer.job(run.kind, run.arguments)
            return FINISHED, None
        except (Stopped, Superseded) as request:
            return STOPPED, str(request)
        except LabError as error:
            return FAILED, str(error)
        except Exception as error:
            with suppress(OSError):
                traceback.print_exc()
            return FAILED, f"the runner failed: {type(error).__name__}: {error}"

    def _train_and_score(self) -> str | None:
        run, overseer = self.run, self.overseer
        self._trackers = trackers.start(run, overseer.environment())
        if not run.trained:
            arguments = attempts.starting_point(self.workspace, run, lambda: overseer.engine)
            result = overseer.job(TRAIN, arguments)
            run.trained = True
            if not overseer.engine.evaluates:
                run.eval = result.get("evaluation") and {**result["evaluation"], "source": SELF_REPORTED}
        finalize.find_checkpoints(run, overseer.engine)
        if overseer.engine.evaluates:
            if run.checkpoint is None:
                folder = run.dir / "checkpoints"
                raise JobFailed(f"it wrote no checkpoint to evaluate; write one into {folder}")
            run.eval = self._evaluate(run.dir / run.checkpoint)
            self._score_imported_best()
        if run.resume and not run.finishing:
            run.resume["parent"] = self._parents_score(run.resume)
        if run.objective and run.score is None:
            return f"no score: {run.objective['metric']} was not reported as a finite number"
        return None

    def _evaluate(self, checkpoint: Path, label: str = "evaluate") -> dict[str, Any]:
        # The seed after the one that picked the checkpoint, so that picking cannot flatter the score.
        settings = self.overseer.config["eval"]
        seed, episodes = settings["seed"] + 1, settings["final_episodes"]
        self.run.phase = "evaluating"
        self.run.say(f"scoring {checkpoint.name} on separate seeds")
        result = self.overseer.job(
            "evaluate", {"checkpoint": str(checkpoint), "seed": seed, "episodes": episodes}, label
        )
        return {**result, "seed": seed, "source": EVALUATED}

    def _parents_score(self, resume: dict[str, Any]) -> dict[str, Any]:
        """The score of the checkpoint that a warm start began from, on this run's evaluation seeds."""
        parent, checkpoint = read_run(self.workspace.runs / (resume["run"] or "")), Path(resume["checkpoint"])
        scored = (
            parent.task == self.run.task and (parent.dir / (parent.checkpoint or "")).resolve() == checkpoint
        )
        score, engine = parent.score if scored else None, self.overseer.engine
        if score is None and engine.evaluates and engine.objective:
            with suppress(JobFailed):
                score = engine.objective.score(self._evaluate(checkpoint, "parent")["metrics"])
        return {"score": score, "shared_seeds": engine.evaluates}

    def _score_imported_best(self) -> None:
        """An imported best has only a training average. Scoring it alike lets new runs compete with it."""
        verdict = self.workspace.models / self.run.task / IMPORTED_SCORE
        rival = Catalog(self.workspace).imported("best", self.run.env_name)
        if verdict.exists() or rival is None or not (rival.dir / (rival.checkpoint or "")).is_file():
            return
        self.run.say(f"the imported best, run {rival.id}, has no score on this task yet")
        try:
            scored: dict[str, Any] = {
                "eval": self._evaluate(rival.dir / (rival.checkpoint or ""), "imported")
            }
        except JobFailed as error:
            scored = {"error": str(error)}
            self.run.say(f"it cannot compete here: {error}")
        verdict.parent.mkdir(parents=True, exist_ok=True)
        write_json(verdict, {"run_id": rival.id, **scored})


def main(root: str, run_id: str, gpu: str | None = None) -> None:
    workspace = Workspace(Path(root))
    run = read_run(workspace.runs / run_id)
    if run.launcher == SLURM:
        run, gpu = node.take_over(workspace, run), node.own_gpu()
    if run.active:
        run.gpu = gpu
        Runner(workspace, run).own()


if __name__ == "__main__":
    main(*sys.argv[1:])
