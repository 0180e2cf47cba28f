"""What every job reports through: metrics, heartbeats, stop requests, seeding, threads and checkpoints.

It needs the standard library only, so that it runs under a user's own interpreter.
"""

from __future__ import annotations

import errno
import importlib
import math
import os
import random
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from engines.checkpoints import Checkpoint, CheckpointError, CheckpointStore, Writers
from engines.scores import Objective
from engines.util.files import read_object, to_json, write_json

WARMING_UP, WORKING = "warming up", "working"
BEAT_SECONDS = 0.25
LOG_SECONDS = 2.0
ORPHAN_GRACE_SECONDS = 10.0
DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT)
# The exit code of a job that found no room for its result.
EXIT_DISK_FULL = 28
# Ends the names of the event files that the lab itself writes.
MIRRORED_EVENTS = ".lab"
LIBRARIES = ("gymnasium", "heavyball", "mlx", "numba", "numpy", "pufferlib", "torch")
# CleanRL files explained variance under `losses/`, and makes it NaN while all returns are equal.
LOSS_NAME = re.compile(r"(^|[/_. ])loss(es)?($|[/_. ])(?!rate|explained)", re.IGNORECASE)


class JobError(Exception):
    """Fails the job with a message for the user, and no traceback."""


class Job:
    """One request from the lab. An engine's job module has a function for each kind, which takes a Job."""

    def __init__(self, request_path: Path) -> None:
        request = read_object(request_path) or {}
        self.kind: str = request["kind"]
        self.module: str = request["module"]
        self.config: dict[str, Any] = request["config"]
        self.run_dir = Path(request["run_dir"])
        self.objective = Objective(**request["objective"]) if request.get("objective") else None
        self.headline: list[str] = request.get("headline", [])
        self.arguments: dict[str, Any] = request.get("arguments", {})
        self.stopping = False
        self.step = 0
        self.last_values: dict[str, float] = {}
        self.checkpoints = CheckpointStore(self.run_dir / "checkpoints", self.config, self.objective)
        self._parent: int = request["parent"]
        self._heartbeat = request_path.with_suffix(".heartbeat")
        self._result = request_path.with_suffix(".result")
        self._versions = request_path.with_suffix(".versions")
        self._phase = WARMING_UP
        self._started = time.monotonic() - request.get("elapsed", 0.0)
        self._beaten = self._logged = -math.inf
        self._pace: tuple[int, float] | None = None
        self._evaluated = 0

    @property
    def checkpoint(self) -> Checkpoint | None:
        """The checkpoint to resume from, or to evaluate."""
        path = self.arguments.get("checkpoint")
        return Checkpoint.read(Path(path)) if path else None

    def restores(self, part: str) -> bool:
        """Whether the user was told that `part` comes back from the checkpoint."""
        return part in self.arguments.get("restores", ())

    def begin(self, step: int = 0) -> None:
        """Says that set-up is over, and from which step training goes on."""
        self.step = self._evaluated = step
        self._pace = step, time.monotonic()
        write_json(self._versions, _versions())
        for path in self.arguments.get("inherit", ()):
            self.checkpoints.inherit(Checkpoint.read(Path(path)))

    def beat(self) -> None:
        """Says that work advances. Cheap enough for inner loops; never call it from a timer."""
        now = time.monotonic()
        if now - self._beaten >= BEAT_SECONDS:
            self._beaten = now
            self._heartbeat.write_text(self._phase)

    def warmed_up(self) -> None:
        """Ends the start-up allowance. From here on, silence counts as a stall."""
        self._enter(WORKING)

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        """Gives work that may compile the start-up allowance again."""
        phase = self._phase
        self._enter(WARMING_UP)
        try:
            yield
        finally:
            self._enter(phase)

    def _enter(self, phase: str) -> None:
        if phase != self._phase:
            self._phase, self._beaten = phase, -math.inf
        self.beat()

    def report(self, step: int, metrics: Mapping[str, float], *, log: bool = True, age: float = 0.0) -> None:
        """Records a row of metrics, measured `age` seconds ago. A loss that is not finite fails the run."""
        now = max(self._started, time.monotonic() - age)
        values = {name: float(value) for name, value in metrics.items()}
        if self._pace and step > self._pace[0] and now > self._pace[1]:
            values.setdefault("sps", round((step - self._pace[0]) / (now - self._pace[1]), 1))
        if not self._pace or step != self._pace[0]:
            self._pace = step, now
        self.step = step
        self.last_values.update(values)
        row = {"step": step, "time": round(now - self._started, 3), **values}
        append_line(self.run_dir / "metrics.jsonl", to_json(row))
        self.beat()
        if log and now - self._logged >= LOG_SECONDS:
            self._logged = now
            print(self._describe(self.last_values, ["sps", *self.headline]))
        for name, value in values.items():
            if not math.isfinite(value) and LOSS_NAME.search(name):
                self.diverged(f"{name} is {value}")

    def diverged(self, evidence: str) -> NoReturn:
        raise JobError(
            f"NaN loss: {evidence} at step {self.step:,}; lower the learning rate, "
            "or check the environment's rewards and observations"
        )

    def evaluation_due(self, step: int) -> bool:
        interval: int = self.config["eval"]["interval"]
        return step // interval > self._evaluated // interval

    def save(
        self, writers: Writers, holds: tuple[str, ...], evaluation: Mapping[str, float] | None = None
    ) -> None:
        """Writes a checkpoint at the current step. One that was evaluated can become the run's best."""
        if evaluation is not None:
            self._evaluated = self.step
            self.report(self.step, {f"eval/{name}": value for name, value in evaluation.items()}, log=False)
            print(self._describe(evaluation, self.headline, "evaluated at step"))
        elif self.checkpoints.last and self.checkpoints.last.step == self.step:
            return
        with self.warming_up():
            self.checkpoints.save(self.step, writers, holds, dict(evaluation or {}))

    def _describe(self, values: Mapping[str, float], names: list[str], label: str = "step") -> str:
        shown = (
            f"{name} {values[name]:,.0f}" if abs(values[name]) >= 1000 else f"{name} {values[name]:.3g}"
            for name in names
            if name in values
        )
        return "  ".join([f"{label} {self.step:,}", *shown])

    def end(self, result: dict[str, Any]) -> NoReturn:
        """Leaves at once: libraries' own threads would otherwise hang the exit after an error."""
        code = 1 if "error" in result else 0
        try:
            if self.kind == "train":
                summary = {"run_id": self.run_dir.name, "steps": self.step, "metrics": self.last_values}
                write_json(self.run_dir / "trainer_summary.json", summary)
            write_json(self._result, result)
            sys.stdout.flush()
        except OSError as error:
            code = EXIT_DISK_FULL if error.errno in DISK_FULL_ERRORS else code
        if os.getppid() != self._parent:
            os.killpg(0, signal.SIGKILL)
        os._exit(code)

    def _listen(self) -> None:
        def ask_to_stop(*_: object) -> None:
            self.stopping = True

        signal.signal(signal.SIGTERM, ask_to_stop)
        os.register_at_fork(after_in_child=_reset_sigterm_in_worker)
        threading.Thread(target=self._follow_parent, daemon=True).start()

    def _follow_parent(self) -> None:
        while os.getppid() == self._parent:
            time.sleep(0.5)
        self.stopping = True
        time.sleep(ORPHAN_GRACE_SECONDS)
        os.killpg(0, signal.SIGKILL)


def append_line(path: Path, line: str) -> None:
    """Starts on a fresh line, so that a torn one before it does not spoil this one too."""
    with path.open("a+b") as file:
        size = file.tell()
        torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" * torn + line.encode(errors="replace") + b"\n")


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


def seed_everything(seed: int) -> None:
    """Seeds Python, and each numerical library that has been imported."""
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def use_threads(count: int) -> None:
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


def _versions() -> dict[str, str]:
    modules = {**sys.modules, "mlx": sys.modules.get("mlx.core")}  # `mlx` itself is only a namespace
    loaded = {name: getattr(modules.get(name), "__version__", None) for name in LIBRARIES}
    versions = {name: str(version) for name, version in loaded.items() if version}
    return {"python": sys.version.split()[0], **versions}


def main(request_path: Path) -> NoReturn:
    job = Job(request_path)
    job._listen()
    try:
        job.beat()
        result = getattr(importlib.import_module(job.module), job.kind)(job) or {}
    except (JobError, CheckpointError) as error:
        result = {"error": str(error)}
    except BaseException as error:
        with suppress(OSError):
            traceback.print_exc()
        result = {"error": f"{type(error).__name__}: {error}"}
    job.end(result)
