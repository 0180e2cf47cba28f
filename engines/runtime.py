"""What every job reports through: metrics, heartbeats, stop requests, seeding, threads and checkpoints.

It needs the standard library only, so that it runs under a user's own interpreter.
"""

from __future__ import annotations

import errno
import math
import os
import random
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from engines.checkpoints import Checkpoint, CheckpointStore, Writers
from engines.health import Alert, not_finite
from engines.scores import Objective, rounded
from engines.sizing import Sizer, Sizes
from engines.util.files import atomic_write, read_object, to_json, write_json

WARMING_UP, WORKING = "warming up", "working"
# In the result of a job that scored its own checkpoint: that evaluation, under the file's name.
FORKED_SCORES = "forked_scores"
HEARTBEAT_INTERVAL_SECONDS = 0.25
LOG_INTERVAL_SECONDS = 2.0
ORPHAN_GRACE_SECONDS = 10.0
# What a run that was given a time allows for checking its config, starting and closing.
LAUNCH_SECONDS = 2.0
DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT)
# The exit code of a job that could not write its result because the disk is full.
EXIT_DISK_FULL = 28
# The suffix of the TensorBoard event files that the lab itself writes.
TRACKER_EVENTS_SUFFIX = ".lab"
LIBRARIES = ("gymnasium", "heavyball", "mlx", "numba", "numpy", "pufferlib", "torch")
# CleanRL logs explained variance under `losses/`, and makes it NaN while all returns are equal.
LOSS_NAME = re.compile(r"(^|[/_. ])loss(es)?($|[/_. ])(?!rate|explained)", re.IGNORECASE)


class JobError(Exception):
    """Fails the job with a message for the user, and no traceback."""


class _Abandoned(Exception):
    """A stop request came during an evaluation in training."""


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
        self._cores: int = request.get("cores", 1)
        self._parent_pid: int = request["parent"]
        self._heartbeat_path = request_path.with_suffix(".heartbeat")
        self._result_path = request_path.with_suffix(".result")
        self._versions_path = request_path.with_suffix(".versions")
        self._size_path = request_path.with_suffix(".size")
        self._status_path = request_path.with_suffix(".status")
        self._status: dict[str, Any] = {"alerts": {}}
        self._phase = WARMING_UP
        self._launch_time = time.monotonic()
        self._start_time: float = self._launch_time - request.get("elapsed", 0.0)
        self._start_up_seconds = 0.0
        self._sizer: Sizer | None = None
        self._last_beat_time = self._last_log_time = -math.inf
        self._sps_baseline: tuple[int, float] | None = None  # the step and time that sps is measured from
        self._last_eval_step = 0
        self._evaluating = False
        self._has_scorer = False

    @property
    def checkpoint(self) -> Checkpoint | None:
        """The checkpoint to resume from, or to evaluate."""
        path = self.arguments.get("checkpoint")
        return Checkpoint.read(Path(path)) if path else None

    @property
    def cores(self) -> int:
        """How many it may keep busy. The scheduler, or the user, limits that through OpenMP's variable."""
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return max(1, min(self._cores, int(limit))) if limit.isdecimal() else self._cores

    @property
    def seconds(self) -> float:
        """How long the run has trained, earlier attempts included."""
        return time.monotonic() - self._start_time

    def publish(self, **status: Any) -> None:
        """Tells the runner what the rows of metrics do not."""
        if self._status | status != self._status:
            self._status |= status
            with atomic_write(self._status_path, durable=False) as scratch:
                scratch.write_text(to_json(self._status))

    def alert(self, alert: Alert) -> None:
        """The first of each name stays with the run."""
        self.publish(alerts={alert.name: asdict(alert), **self._status["alerts"]})

    def record_versions(self, versions: Mapping[str, str]) -> None:
        write_json(self._versions_path, versions)

    def restores(self, part: str) -> bool:
        """Whether to restore `part` from the checkpoint, as `Engine.restoration` promised the user."""
        return part in self.arguments.get("restores", ())

    def seed_after(self, step: int) -> int:
        """A seed for going on from `step`, since the run's own would play its first episodes again."""
        return random.Random(f"{self.config['train']['seed']} {step}").randrange(2**31)

    def begin(self, step: int = 0) -> None:
        """Marks the end of set-up, and the step from which training continues."""
        self.step = self._last_eval_step = step
        self._sps_baseline = step, time.monotonic()
        self._start_up_seconds = 0.0 if self._has_scorer else time.monotonic() - self._launch_time
        if seconds := self.arguments.get("seconds"):
            deadline, settings = self._start_time + seconds - LAUNCH_SECONDS, self.config["eval"]
            self._sizer = Sizer(
                deadline, self._next_evaluation, settings["episodes"], settings["final_episodes"]
            )
        self.record_versions(_versions())
        for path in self.arguments.get("inherit", ()):
            self.checkpoints.inherit(Checkpoint.read(Path(path)))

    def total_steps(self, step: int, sizes: Sizes, episode_seconds: float = 0.0) -> float:
        """The run's length as its schedules see it at `step`: infinite until it has been settled."""
        train = self.config["train"]
        if self._sizer:
            if (total := self._sizer.size(step, sizes, self._start_up_seconds, episode_seconds)) is None:
                return math.inf
            if self._sizer.overdue:
                message = (
                    "start-up and scoring take all the time that --for gave it, so it has hardly trained"
                )
                self.alert(
                    Alert("short of time", message, "give it longer; kernels compile only the first time")
                )
            # With this hold, a run of the recorded config has the very schedule that this one had.
            hold = step if step > sizes.steady_share * total else 0
            settled, self._sizer = {"total_timesteps": total, "hold_steps": hold}, None
            train.update(settled)
            write_json(self._size_path, settled)
            print(f"sized to {total:,} steps")
        held = step < min(train.get("hold_steps", 0), train["total_timesteps"])
        return math.inf if held else int(train["total_timesteps"])

    def beat(self) -> None:
        """Updates the heartbeat. Cheap enough for inner loops; never call it from a timer."""
        now = time.monotonic()
        if now - self._last_beat_time >= HEARTBEAT_INTERVAL_SECONDS:
            self._last_beat_time = now
            self._heartbeat_path.write_text(self._phase)

    def beat_or_abandon(self) -> None:
        """`beat`, for an evaluation. In training, a stop ends it: its weights are saved already."""
        self.beat()
        if self.stopping and self._evaluating:
            raise _Abandoned

    def warmed_up(self) -> None:
        """Ends the warm-up grace period. From here on, a missing heartbeat counts as a stall."""
        self._set_phase(WORKING)

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        """Applies the warm-up grace period again, for work that may compile."""
        phase = self._phase
        self._set_phase(WARMING_UP)
        try:
            yield
        finally:
            self._set_phase(phase)

    def _set_phase(self, phase: str) -> None:
        if phase != self._phase:
            self._phase, self._last_beat_time = phase, -math.inf
        self.beat()

    def report(self, step: int, metrics: Mapping[str, float], *, log: bool = True, age: float = 0.0) -> None:
        """Records a row of metrics, measured `age` seconds ago. A loss that is NaN fails the run."""
        now = max(self._start_time, time.monotonic() - age)
        values = {name: float(value) for name, value in metrics.items()}
        if self._sps_baseline and step > self._sps_baseline[0] and now > self._sps_baseline[1]:
            values.setdefault("sps", round((step - self._sps_baseline[0]) / (now - self._sps_baseline[1]), 1))
        if not self._sps_baseline or step != self._sps_baseline[0]:
            self._sps_baseline = step, now
        self.step = step
        self.last_values.update(values)
        row = {"step": step, "time": round(now - self._start_time, 3), **values}
        append_line(self.run_dir / "metrics.jsonl", to_json(row))
        self.beat()
        if log and now - self._last_log_time >= LOG_INTERVAL_SECONDS:
            self._last_log_time = now
            print(self._format_metrics(self.last_values, ["sps", *self.headline]))
        for name, value in values.items():
            if math.isnan(value) and LOSS_NAME.search(name):
                self.diverged(f"{name} is {value}")
            if math.isinf(value):
                self.alert(not_finite(name, value, step))

    def diverged(self, evidence: str, more: str = "") -> NoReturn:
        raise JobError(
            f"NaN loss: {evidence} at step {self.step:,}; lower the learning rate, "
            f"or check the environment's rewards and observations{more}"
        )

    def evaluation_due(self, step: int) -> bool:
        return step >= self._next_evaluation(self._last_eval_step)

    @property
    def owes_evaluation(self) -> bool:
        """At the end of training: whether a stop cut the last evaluation short, before this resume."""
        return not self.stopping and not (self.checkpoints.last and self.checkpoints.last.evaluation)

    def _next_evaluation(self, last: int) -> int:
        interval, growth = self.config["eval"]["interval"], self.config["eval"].get("interval_growth", 0)
        return int((last * (1 + growth) // interval + 1) * interval)

    def save(
        self, writers: Writers, holds: tuple[str, ...], evaluation: Mapping[str, float] | None = None
    ) -> None:
        """Writes a checkpoint at the current step. One that was evaluated can become the run's best."""
        if evaluation is not None:
            self._report_evaluation(evaluation)
        elif self.checkpoints.last and self.checkpoints.last.step == self.step:
            return
        with self.warming_up():
            self.checkpoints.save(self.step, writers, holds, dict(evaluation or {}))

    def save_then_evaluate(
        self, writers: Writers, holds: tuple[str, ...], evaluate: Callable[[], Mapping[str, float]]
    ) -> None:
        """In this order, so that an evaluation that fails or never ends costs no training."""
        started = time.monotonic()
        self.save(writers, holds)
        self._evaluating = True
        with suppress(_Abandoned):
            evaluation = evaluate()
            self._report_evaluation(evaluation)
            self.checkpoints.record_evaluation(dict(evaluation))
        self._evaluating = False
        if self._sizer:
            self._sizer.evaluated(time.monotonic() - started)

    def _report_evaluation(self, evaluation: Mapping[str, float]) -> None:
        self._last_eval_step = self.step
        self.report(self.step, {f"eval/{name}": value for name, value in evaluation.items()}, log=False)
        print(self._format_metrics(evaluation, self.headline, "evaluated at step"))

    def _format_metrics(self, values: Mapping[str, float], names: list[str], label: str = "step") -> str:
        shown = (
            f"{name} {values[name]:,.0f}" if name == "sps" else f"{name} {rounded(values[name])}"
            for name in names
            if name in values
        )
        return "  ".join([f"{label} {self.step:,}", *shown])

    def end(self, result: dict[str, Any]) -> NoReturn:
        """Writes the result and exits at once: libraries' threads could hang a normal exit after an error."""
        code = 1 if "error" in result else 0
        try:
            if self.kind == "train":
                summary = {"run_id": self.run_dir.name, "steps": self.step, "metrics": self.last_values}
                write_json(self.run_dir / "trainer_summary.json", summary)
            write_json(self._result_path, result)
            sys.stdout.flush()
        except OSError as error:
            code = EXIT_DISK_FULL if error.errno in DISK_FULL_ERRORS else code
        if os.getppid() != self._parent_pid:
            os.killpg(0, signal.SIGKILL)
        os._exit(code)

    def _install_stop_handlers(self) -> None:
        def ask_to_stop(*_: object) -> None:
            self.stopping = True

        signal.signal(signal.SIGTERM, ask_to_stop)
        threading.Thread(target=self._stop_when_orphaned, daemon=True).start()

    def _stop_when_orphaned(self) -> None:
        while os.getppid() == self._parent_pid:
            time.sleep(0.5)
        self.stopping = True
        time.sleep(ORPHAN_GRACE_SECONDS)
        os.killpg(0, signal.SIGKILL)


def append_line(path: Path, line: str) -> None:
    """Starts a new line first if an interrupted write left a partial one."""
    with path.open("a+b") as file:
        size = file.tell()
        partial_line = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" * partial_line + line.encode(errors="replace") + b"\n")


def seed_everything(seed: int) -> None:
    """Seeds Python, and each numerical library that has been imported."""
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def use_threads(count: int) -> None:
    """For PyTorch. 0, which stands for auto, is one thread."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count or 1)


def _versions() -> dict[str, str]:
    modules = {**sys.modules, "mlx": sys.modules.get("mlx.core")}  # `mlx` itself is only a namespace
    loaded = {name: getattr(modules.get(name), "__version__", None) for name in LIBRARIES}
    versions = {name: str(version) for name, version in loaded.items() if version}
    return {"python": sys.version.split()[0], **versions}
