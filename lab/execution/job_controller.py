"""Sees a run's jobs through, one at a time: starts, watches, records and stops them."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from engines import registry
from engines.health import Alert
from lab.errors import JobFailed
from lab.execution.health_monitor import Monitor
from lab.execution.job_process import JobProcess
from lab.lifecycle import attempts, finalize
from lab.scheduling import control
from lab.store import provenance, saved_environment
from lab.store.relocation import MOVED, Anchor
from lab.store.run import SHUT_DOWN, TRAIN, Run
from lab.store.workspace import SLURM

if TYPE_CHECKING:
    from engines.spec import Engine

RECORD_SECONDS = 1.0


class Stopped(Exception):
    """The run ends early because someone asked."""


class Superseded(Exception):
    """Slurm gave this node up for dead, and a later attempt owns the run."""


class Overseer:
    def __init__(self, anchor: Anchor, run: Run) -> None:
        self.anchor = anchor
        self.run = run
        self.settings = anchor.workspace.settings_or_defaults()
        self.signals: list[int] = []
        self._announced: set[str] = set()

    def listen(self) -> None:
        """SIGUSR1 is Slurm's warning of a time limit."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
            signal.signal(number, lambda number, _: self.signals.append(number))

    @property
    def warned(self) -> bool:
        return signal.SIGUSR1 in self.signals

    @cached_property
    def config(self) -> dict[str, Any]:
        config = self.run.config()
        if not config.keys() >= {"environ", "autopilot"}:
            raise JobFailed(f"its config.json is damaged; `lab run {self.run.baseline}` queues it anew")
        return config

    @cached_property
    def engine(self) -> Engine[Any]:
        """Loaded once the job is under way, so that the job does not wait for it."""
        return registry.engine_for(self.config)

    def environment(self) -> dict[str, str]:
        run = self.run
        # Slurm brought it along, and added the node's devices and whatever the setup line did.
        environment = dict(os.environ) if run.launcher == SLURM else saved_environment.recall(run)
        if environment is None:
            raise JobFailed(saved_environment.GONE)
        if run.gpu is None:
            return environment
        # Counted as the gauges count them.
        return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", **environment, "CUDA_VISIBLE_DEVICES": run.gpu}

    def job(self, kind: str, arguments: dict[str, Any], label: str | None = None) -> dict[str, Any]:
        """The job's result. Only the run's own kind of job is monitored."""
        run, main = self.run, kind == self.run.kind
        earlier_rows = (run.dir / "metrics.jsonl").stat().st_size if run.attempt > 1 else 0
        job, monitor = self._start(kind, arguments, label or kind), None
        try:
            run.job_pid = job.process.pid
            if main:
                provenance.record(self.anchor.workspace, run, self.config.get("cwd", run.folder))
                monitor = Monitor(run, self.engine if kind == TRAIN else None, job.process.pid, earlier_rows)
            self._watch(job, monitor)
        finally:
            result = job.finish()
            if monitor:
                monitor.read_metrics()
                run.versions |= job.versions()
                run.summary = result.get("summary")
        if run.launcher == SLURM:
            time.sleep(0.2)  # Slurm signals every process, and the job may have heard first
        if self.signals:
            raise Stopped(SHUT_DOWN)
        if "error" in result:
            raise JobFailed(result["error"] if main else f"evaluation failed: {result['error']}")
        return result

    def _start(self, kind: str, arguments: dict[str, Any], label: str) -> JobProcess:
        run = self.run
        request = {
            "kind": kind,
            "module": run.job_module,
            "config": self.config,
            "run_dir": str(run.dir),
            "objective": run.objective,
            "headline": run.headline,
            "arguments": arguments,
            "elapsed": attempts.seconds_trained(run),
        }
        with run.log.open("ab") as log:
            return JobProcess(
                run.python,
                request,
                run.dir / "attempts" / f"{run.attempt}-{label}.json",
                folder=run.folder,
                environment=self.environment(),
                token=run.token,
                output=log,
            )

    def _watch(self, job: JobProcess, monitor: Monitor | None) -> None:
        """Returns when the job has ended by itself. Raises when it was stopped, or has stalled."""
        recorded_at = time.monotonic()
        with suppress(OSError):
            self.run.save()
        while not job.ended(0.1):
            if self.run.superseded:
                raise Superseded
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
        if self.anchor.moved:
            return [control.FORCE, MOVED]  # the job knows only the old paths, so it cannot save
        if not self.run.dir.is_dir():
            return [control.FORCE, "its folder is gone"]
        try:
            return [*self.run.stop_request.read_text().split("\n", 1), "stopped on request"][:2]
        except OSError:
            return ["ask", SHUT_DOWN] if self.signals else None

    def _stop(self, job: JobProcess) -> None:
        self.run.phase = "stopping"
        with suppress(OSError):
            self.run.save()
        grace = max(self.settings.stop_grace_seconds, self.run.slurm.get("save_seconds", 0) * self.warned)
        deadline, asked = time.monotonic() + grace, False
        while True:
            how, reason = self._stop_request() or ["ask", "stopped on request"]
            job.silence()
            if job.listening and not asked:
                asked = True
                job.ask_to_stop()
            if how == control.FORCE or job.ended(0.05):
                raise Stopped(reason)
            if time.monotonic() > deadline:
                raise Stopped(f"{reason}; killed after {grace:g} s")

    def _record(self, job: JobProcess, monitor: Monitor | None, stalled: bool) -> None:
        run = self.run
        alerts = [alert for alert in run.alerts if alert["name"] != "stall"]
        if monitor:
            monitor.read_metrics()
            monitor.read_gauges(stalled)
            finalize.find_checkpoints(run, monitor.engine)
            working = "training" if run.kind == TRAIN else "running"
            run.phase = "starting" if job.warming_up and not monitor.has_rows else working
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
