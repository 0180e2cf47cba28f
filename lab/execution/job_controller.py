"""Runs a run's jobs, one at a time. Four tasks watch each: its exit, heartbeat, stop request and gauges."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from msgspec import structs

from engines import registry
from engines.health import Alert
from engines.util.dotted_keys import flatten
from engines.util.files import write_json
from engines.util.process_errors import PSUTIL_ERRORS
from lab.errors import JobFailed
from lab.execution.health_monitor import HealthMonitor
from lab.execution.job_process import JobProcess
from lab.lifecycle import attempts, events, finalize
from lab.scheduling import control
from lab.snapshots import exam, work_folder
from lab.snapshots.building import Placement
from lab.snapshots.store import Manifest, has_snapshot, project_folder
from lab.store import provenance, saved_environment
from lab.store.relocation import MOVED, WorkspaceHandle
from lab.store.run import SHUT_DOWN, TRAIN, Run
from lab.store.run_parts import RecordedAlert
from lab.store.workspace import SLURM
from lab.system import machine
from lab.system.gauges import Reading

if TYPE_CHECKING:
    from engines.spec import Engine

POLL_SECONDS = 0.1
RECORD_SECONDS = 1.0


class Stopped(Exception):
    """The run ends early because a stop was requested."""


class Superseded(Exception):
    """Slurm considered this node dead, and a later attempt now owns the run."""


class StopRequest(NamedTuple):
    reason: str = "stopped on request"
    force: bool = False


class JobController:
    def __init__(self, handle: WorkspaceHandle, run: Run) -> None:
        self.handle = handle
        self.run = run
        self.settings = handle.workspace.last_valid_settings()
        self.signals: list[int] = []
        self._logged_alerts: set[str] = set()
        self._job_alerts: dict[str, Alert] = {}

    def catch_signals(self) -> None:
        """SIGUSR1 is Slurm's warning of a time limit."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
            signal.signal(number, lambda number, _: self.signals.append(number))

    @property
    def time_limit_near(self) -> bool:
        return signal.SIGUSR1 in self.signals

    @cached_property
    def config(self) -> dict[str, Any]:
        config = self.run.config()
        if not config.keys() >= {"environ", "autopilot"}:
            remedy = f"`lab run {self.run.request.baseline}` queues it anew"
            raise JobFailed(f"its config.json is damaged; {remedy}")
        return config

    @cached_property
    def engine(self) -> Engine[Any]:
        """Loaded once the job is under way, so that the job does not wait for it."""
        return registry.engine_for(self.config)

    @property
    def project(self) -> str:
        """The folder of the run's code."""
        folder = project_folder(self.config) if has_snapshot(self.config) else self.config.get("cwd")
        return folder or self.run.launch.folder

    @cached_property
    def work(self) -> Placement | None:
        return work_folder.prepare(self.handle.workspace, self.run, Path(self.project))

    @cached_property
    def exam_code(self) -> Manifest | None:
        """The run's code, if it is scored apart from where it trains."""
        code = self.work and exam.code_of(self.handle.workspace, self.run, self.config)
        if self.config.get("editable") and not code:
            raise JobFailed(f"its snapshot is missing; `lab rerun {self.run.id}` queues it anew")
        return code or None

    @contextmanager
    def _folders(self, kind: str) -> Iterator[dict[str, Placement]]:
        """The arguments that tell a job where its code is."""
        work, code = self.work, self.exam_code
        if work and code and (kind != TRAIN or (code.originals and self.engine.evaluates_in_training)):
            with exam.folder(self.handle.workspace, self.run, code, self.config) as unedited:
                yield {"work": work, "unedited": unedited} if kind == TRAIN else {"work": unedited}
        else:
            yield {"work": work} if work else {}

    def environment(self) -> dict[str, str]:
        launch = self.run.launch
        # Under Slurm it is inherited, with the node's devices and the effects of `slurm.setup`.
        environment = dict(os.environ) if launch.launcher == SLURM else saved_environment.load(self.run)
        if environment is None:
            raise JobFailed(saved_environment.GONE)
        if launch.gpu is None:
            return environment
        # NVML numbers the GPUs in this order, and the gauges read NVML.
        return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", **environment, "CUDA_VISIBLE_DEVICES": launch.gpu}

    async def run_job(self, kind: str, arguments: dict[str, Any], label: str | None = None) -> dict[str, Any]:
        """The job's result. Only the run's own kind of job is monitored."""
        with self._folders(kind) as folders:
            return await self._run_job(kind, arguments | folders, label or kind)

    async def _run_job(self, kind: str, arguments: dict[str, Any], label: str) -> dict[str, Any]:
        run, main = self.run, kind == self.run.kind
        earlier_rows = (run.dir / "metrics.jsonl").stat().st_size if run.attempt.number > 1 else 0
        job, monitor = await self._start(kind, arguments, label), None
        try:
            run.launch.job_pid = pid = job.process.pid
            if main:
                provenance.record(self.handle.workspace, run, self.project)
                monitor = HealthMonitor(run, self.engine if kind == TRAIN else None, pid, earlier_rows)
            await self._watch(job, monitor)
        finally:
            result = await job.finish()
            if monitor:
                with suppress(OSError):
                    self._record_size(job)
                self._read_progress(job, monitor)
                run.provenance.versions |= job.versions()
                run.summary = result.get("summary")
            with suppress(OSError):
                self._record_alerts(job, run.progress.alerts)
        if run.launch.launcher == SLURM:
            await asyncio.sleep(0.2)  # Slurm signals every process, and the job may have got its signal first
        if self.signals:
            raise Stopped(SHUT_DOWN)
        if "error" in result:
            edited = ", ".join(self.exam_code.originals) if self.exam_code else ""
            how = f" (it uses the baseline's {edited}, which the policy must fit)" if edited else ""
            raise JobFailed(result["error"] if main else f"evaluation failed{how}: {result['error']}")
        return result

    async def _start(self, kind: str, arguments: dict[str, Any], label: str) -> JobProcess:
        run = self.run
        request = {
            "kind": kind,
            "module": run.launch.job_module,
            "config": self.config,
            "run_dir": str(run.dir),
            "objective": run.request.objective and asdict(run.request.objective),
            "headline": run.request.headline,
            "arguments": arguments,
            "elapsed": attempts.seconds_trained(run),
            "cores": self._cores(),
        }
        path = run.dir / "attempts" / f"{run.attempt.number}-{label}.json"
        path.with_suffix(".result").unlink(missing_ok=True)  # only this job may give its result
        with run.log.open("ab") as log:
            return await JobProcess.start(
                run.launch.python,
                request,
                path,
                folder=run.launch.folder,
                environment=self.environment(),
                token=run.launch.token,
                output=log,
            )

    def _cores(self) -> int:
        """A fixed number of runs at a time get equal parts. Under `auto`, the run's share limits it."""
        limit = self.settings.max_parallel
        parts = limit if isinstance(limit, int) and self.run.launch.launcher != SLURM else 1
        return max(1, machine.cores() // parts)

    async def _watch(self, job: JobProcess, monitor: HealthMonitor | None) -> None:
        """Returns when the job has ended by itself. Raises when it was stopped, or has stalled."""
        with suppress(OSError):
            self.run.save()
        exited = asyncio.create_task(job.process.wait())
        tasks: tuple[asyncio.Task[Any], ...] = (
            exited,
            asyncio.create_task(self._fail_on_stall(job)),
            asyncio.create_task(self._wait_for_stop_request()),
            asyncio.create_task(self._record_every_second(job, monitor)),
        )
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if exited not in done:
            for task in done:
                task.result()
            await self._stop(job)

    def _seconds_overdue(self, job: JobProcess) -> float:
        return job.seconds_since_beat() - (self.settings.startup_seconds if job.warming_up else 0)

    async def _fail_on_stall(self, job: JobProcess) -> NoReturn:
        while self._seconds_overdue(job) <= self.settings.stall_fail_seconds:
            await asyncio.sleep(POLL_SECONDS)
        raise JobFailed(
            f"stalled: no heartbeat for {job.seconds_since_beat():.0f} s; see the end of its log, or raise "
            "stall_fail_seconds in lab.toml"
        )

    async def _wait_for_stop_request(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self.run.superseded:
                raise Superseded
            if self._stop_request():
                return

    def _stop_request(self) -> StopRequest | None:
        if self.handle.moved:
            return StopRequest(MOVED, force=True)  # the job knows only the old paths, so it cannot save
        if not self.run.dir.is_dir():
            return StopRequest("its folder is gone", force=True)
        try:
            how, _, reason = self.run.stop_request.read_text().partition("\n")
        except OSError:
            return StopRequest(SHUT_DOWN) if self.signals else None
        return StopRequest(reason or StopRequest().reason, how == control.FORCE)

    async def _stop(self, job: JobProcess) -> NoReturn:
        """Gives the job a grace period to save. A forced stop, even one that comes later, skips it."""
        self.run.progress.phase = "stopping"
        with suppress(OSError):
            self.run.save()
        before_limit = self.run.launch.slurm.get("save_seconds", 0) if self.time_limit_near else 0
        grace = max(self.settings.stop_grace_seconds, before_limit)
        deadline, asked = job.clock.now() + grace, False
        while True:
            request = self._stop_request() or StopRequest()
            asked = asked or job.ask_to_stop()
            if request.force or await job.ends_within(POLL_SECONDS / 2):
                raise Stopped(request.reason)
            if job.clock.now() > deadline:
                raise Stopped(f"{request.reason}; killed after {grace:g} s")

    async def _record_every_second(self, job: JobProcess, monitor: HealthMonitor | None) -> NoReturn:
        while True:
            await asyncio.sleep(RECORD_SECONDS)
            reading: Reading = {}
            with suppress(*PSUTIL_ERRORS):
                # In a thread, since a Mac's GPU gauge is a command that may take seconds.
                reading = (
                    await asyncio.to_thread(monitor.read_gauges, job.status().get("idle_pid"))
                    if monitor
                    else {}
                )
            with suppress(OSError):  # the job itself reports a full disk
                if self.run.superseded:
                    raise Superseded  # a later attempt now writes the record
                self._record(job, monitor, reading)

    def _record_size(self, job: JobProcess) -> None:
        """Into the config and the recipe too, so that the run can be repeated and resumed."""
        run = self.run
        if run.request.unsized and (settled := job.settled()) and not run.superseded:
            self.config["train"] |= settled
            write_json(run.dir / "config.json", self.config)
            run.amend_recipe(flatten({"train": settled}))
            run.request = structs.replace(run.request, total_steps=settled["total_timesteps"])

    def _read_progress(self, job: JobProcess, monitor: HealthMonitor) -> None:
        run, status = self.run, job.status()
        monitor.read_metrics(status)
        run.attempt.trained |= status.get("scoring", False)
        if "total_steps" in status:
            total = self.config["train"]["total_timesteps"] or status["total_steps"]
            headline = status["headline"] or run.request.headline
            run.request = structs.replace(run.request, total_steps=total, headline=headline)

    def _record(self, job: JobProcess, monitor: HealthMonitor | None, reading: Reading) -> None:
        run, stalled = self.run, self._seconds_overdue(job) > self.settings.stall_warn_seconds
        alerts: list[Alert] = [alert for alert in run.progress.alerts if alert.name != events.STALL]
        if monitor:
            self._record_size(job)
            self._read_progress(job, monitor)
            monitor.record_gauges(reading, stalled)
            finalize.find_checkpoints(run, monitor.engine)
            working = "running" if run.kind != TRAIN else "evaluating" if run.attempt.trained else "training"
            run.progress.phase = "starting" if job.warming_up and not monitor.has_rows else working
            alerts = monitor.alerts()
        if stalled:
            limit = f"it is failed after {self.settings.stall_fail_seconds:g} s"
            message = f"no heartbeat for {job.seconds_since_beat():.0f} s"
            alerts.insert(0, Alert(events.STALL, message, f"{limit}; `lab stop {run.id}` ends it now"))
        newly_stalled = stalled and events.STALL not in self._logged_alerts
        self._record_alerts(job, alerts)
        run.save()
        if newly_stalled:
            events.post_for_run(self.handle.workspace, run.dir)

    def _record_alerts(self, job: JobProcess, current: Sequence[Alert]) -> None:
        """Those that a job raises stay, while the monitor's come and go."""
        run = self.run
        self._job_alerts |= {name: Alert(**alert) for name, alert in job.status().get("alerts", {}).items()}
        alerts = [
            *(alert for alert in current if alert.name not in self._job_alerts),
            *self._job_alerts.values(),
        ]
        for alert in alerts:
            if alert.name not in self._logged_alerts:
                self._logged_alerts.add(alert.name)
                run.say(f"warning: {alert.name}: {alert.message}; {alert.remedy}")
        run.progress.alerts = [RecordedAlert(alert.name, alert.message, alert.remedy) for alert in alerts]
