"""A run's one owner: claims it, parents its jobs, keeps its record, and closes it."""

from __future__ import annotations

import os
import signal
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engines import registry
from engines.files import write_json
from engines.health import Alert
from lab import closing, control, formatting, inheritance, provenance, resuming
from lab.catalog import IMPORTED_SCORE, Catalog, read_run
from lab.errors import JobFailed, LabError
from lab.jobs import JobProcess
from lab.monitor import Monitor
from lab.runs import EVALUATED, FAILED, FINISHED, RUNNING, SELF_REPORTED, SHUT_DOWN, STOPPED, Run
from lab.workspace import Workspace

if TYPE_CHECKING:
    from engines.spec import Engine

RECORD_SECONDS = 1.0


class Stopped(Exception):
    """The run ends early because someone asked."""


class Runner:
    def __init__(self, workspace: Workspace, run: Run) -> None:
        self.workspace = workspace
        self.run = run
        self.settings = workspace.settings_or_defaults()
        self._signalled = False
        self._announced: set[str] = set()

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.run.config()

    @cached_property
    def engine(self) -> Engine[Any]:
        """Loaded once the job is under way, so that the job does not wait for it."""
        return registry.engine_for(self.config)

    def own(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "_signalled", True))
        run = self.run
        run.state, run.phase, run.started_at, run.pid = RUNNING, "starting", formatting.now(), os.getpid()
        run.save()
        try:
            state, reason = FINISHED, self._train_and_score()
        except Stopped as request:
            state, reason = STOPPED, str(request)
        except LabError as error:
            state, reason = FAILED, str(error)
        except Exception as error:
            traceback.print_exc()
            state, reason = FAILED, f"the runner failed: {type(error).__name__}: {error}"
        if run.dir.is_dir():
            closing.find_checkpoints(run)
            closing.close(self.workspace, run, state, reason)
        else:
            inheritance.forget(run)
        # The queue moves on even if the supervisor was killed meanwhile.
        with suppress(OSError):
            control.wake_supervisor(self.workspace)

    def _train_and_score(self) -> str | None:
        run = self.run
        result = self._job("train", self._resume_arguments())
        closing.find_checkpoints(run)
        if not self.engine.evaluates:
            run.eval = result.get("evaluation") and {**result["evaluation"], "source": SELF_REPORTED}
        elif run.checkpoint is None:
            raise JobFailed(f"it wrote no checkpoint to evaluate; write one into {run.dir / 'checkpoints'}")
        else:
            run.eval = self._evaluate(run.dir / run.checkpoint)
            self._score_imported_best()
        if run.resume and not run.finishing:
            run.resume["parent"] = self._parents_score(run.resume)
        if run.objective and run.score is None:
            return f"no score: {run.objective['metric']} was not reported as a finite number"
        return None

    def _resume_arguments(self) -> dict[str, Any]:
        run = self.run
        if run.resume_from is None:
            return {}
        catalog, run.resume = Catalog(self.workspace), None
        run.resume = resuming.plan(catalog, self.engine, run.task, run.resume_from, run.finishing)
        for line in resuming.describe(run.resume):
            run.say(line)
        arguments = {"checkpoint": run.resume["checkpoint"], "restores": run.resume["restores"]}
        earlier = catalog.get(run.resume_from) if run.finishing else None
        if earlier and earlier.task == run.task and earlier.checkpoint and "step" in run.resume["restores"]:
            kept = dict.fromkeys(
                [(earlier.dir / earlier.checkpoint).resolve(), Path(run.resume["checkpoint"])]
            )
            arguments["inherit"] = [str(path) for path in kept if path.exists()]
        if "step" in run.resume["restores"]:
            run.steps = run.resume["step"]
        return arguments

    def _evaluate(self, checkpoint: Path, label: str = "evaluate") -> dict[str, Any]:
        # The seed after the one that picked the checkpoint, so that picking cannot flatter the score.
        seed, episodes = self.config["eval"]["seed"] + 1, self.config["eval"]["final_episodes"]
        self.run.phase = "evaluating"
        self.run.say(f"scoring {checkpoint.name} on separate seeds")
        result = self._job(
            "evaluate", {"checkpoint": str(checkpoint), "seed": seed, "episodes": episodes}, label
        )
        return {**result, "seed": seed, "source": EVALUATED}

    def _parents_score(self, resume: dict[str, Any]) -> dict[str, Any]:
        """The score of the checkpoint that a warm start began from, on this run's evaluation seeds."""
        parent, checkpoint = read_run(self.workspace.runs / (resume["run"] or "")), Path(resume["checkpoint"])
        scored = (
            parent.task == self.run.task and (parent.dir / (parent.checkpoint or "")).resolve() == checkpoint
        )
        score = parent.score if scored else None
        if score is None and self.engine.evaluates and self.engine.objective:
            with suppress(JobFailed):
                score = self.engine.objective.score(self._evaluate(checkpoint, "parent")["metrics"])
        return {"score": score, "shared_seeds": self.engine.evaluates}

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

    def _job(self, kind: str, arguments: dict[str, Any], label: str | None = None) -> dict[str, Any]:
        run = self.run
        environment = inheritance.recall(run)
        if environment is None:
            raise JobFailed("the environment that it was queued with is gone; queue it again")
        if run.gpu is not None:
            # Counted as the gauges count them.
            environment = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", **environment, "CUDA_VISIBLE_DEVICES": run.gpu}
        request: dict[str, Any] = {
            "kind": kind,
            "module": run.job_module,
            "config": self.config,
            "run_dir": str(run.dir),
        }
        request |= {"objective": run.objective, "headline": run.headline, "arguments": arguments}
        path = run.dir / "attempts" / f"{run.attempt}-{label or kind}.json"
        with run.log.open("ab") as log:
            job = JobProcess(
                run.python,
                request,
                path,
                folder=run.folder,
                environment=environment,
                token=run.token,
                output=log,
            )
        monitor = None
        try:
            run.job_pid = job.process.pid
            if kind == "train":
                provenance.record(self.workspace, run, self.config.get("cwd", run.folder))
                monitor = Monitor(run, self.engine, job.process.pid)
            self._watch(job, monitor)
        finally:
            result = job.finish()
            if monitor:
                monitor.read_metrics()
                run.versions |= job.versions()
        if "error" in result:
            raise JobFailed(result["error"] if kind == "train" else f"evaluation failed: {result['error']}")
        return result

    def _watch(self, job: JobProcess, monitor: Monitor | None) -> None:
        """Returns when the job has ended by itself. Raises when it was stopped, or has stalled."""
        recorded_at = time.monotonic()
        with suppress(OSError):
            self.run.save()
        while not job.ended(0.1):
            overdue = job.silence() - (self.settings.startup_seconds if job.warming_up else 0)
            if overdue > self.settings.stall_fail_seconds:
                raise JobFailed(
                    f"stalled: no heartbeat for {job.silence():.0f} s; see the end of its log, or raise "
                    "stall_fail_seconds in lab.toml"
                )
            if self._stop_request():
                self._stop(job)
            if time.monotonic() - recorded_at >= RECORD_SECONDS:
                recorded_at = time.monotonic()
                with suppress(OSError):  # a full disk is the job's to report
                    self._record(job, monitor, overdue > self.settings.stall_warn_seconds)

    def _stop_request(self) -> list[str] | None:
        """How to stop, and why."""
        if not self.run.dir.is_dir():
            return [control.FORCE, "its folder is gone"]
        try:
            return [*self.run.stop_request.read_text().split("\n", 1), "stopped on request"][:2]
        except OSError:
            return ["ask", SHUT_DOWN] if self._signalled else None

    def _stop(self, job: JobProcess) -> None:
        self.run.phase = "stopping"
        with suppress(OSError):
            self.run.save()
        deadline, asked = time.monotonic() + self.settings.stop_grace_seconds, False
        while True:
            how, reason = self._stop_request() or ["ask", "stopped on request"]
            job.silence()
            if job.listening and not asked:
                asked = True
                job.ask_to_stop()
            if how == control.FORCE or job.ended(0.05):
                raise Stopped(reason)
            if time.monotonic() > deadline:
                raise Stopped(f"{reason}; killed after {self.settings.stop_grace_seconds:g} s")

    def _record(self, job: JobProcess, monitor: Monitor | None, stalled: bool) -> None:
        run = self.run
        alerts = [alert for alert in run.alerts if alert["name"] != "stall"]
        if monitor:
            monitor.read_metrics()
            monitor.read_gauges(stalled)
            closing.find_checkpoints(run, self.engine)
            run.phase = "starting" if job.warming_up and not run.metrics else "training"
            alerts = monitor.alerts()
        if stalled:
            limit = (
                f"it is failed after {self.settings.stall_fail_seconds:g} s; `lab stop {run.id}` ends it now"
            )
            alerts.insert(0, asdict(Alert("stall", f"no heartbeat for {job.silence():.0f} s", limit)))
        for alert in alerts:
            if alert["name"] not in self._announced:
                self._announced.add(alert["name"])
                run.say(f"warning: {alert['name']}: {alert['message']}; {alert['remedy']}")
        run.alerts = alerts
        run.save()


def main(root: str, run_id: str, gpu: str | None = None) -> None:
    workspace = Workspace(Path(root))
    run = read_run(workspace.runs / run_id)
    if run.active and run.claim():
        run.gpu = gpu
        Runner(workspace, run).own()


if __name__ == "__main__":
    main(*sys.argv[1:])
