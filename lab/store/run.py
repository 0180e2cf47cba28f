"""A run: its folder, and the record in `run.json`."""

from __future__ import annotations

import os
from dataclasses import asdict, dataclass, field, fields
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from engines.runtime import append_line
from engines.scores import Objective, finite
from engines.util.files import read_object, scratch_name, to_json, write_json
from lab import formatting
from lab.errors import LabError
from lab.store.workspace import FORMAT, LOCAL
from lab.system.processes import Identity

QUEUED, RUNNING, FINISHED, FAILED, STOPPED, LOST = (
    "queued",
    "running",
    "finished",
    "failed",
    "stopped",
    "lost",
)
STATES = (QUEUED, RUNNING, FINISHED, FAILED, STOPPED, LOST)
EVALUATED, SELF_REPORTED, TRAINING_AVERAGE = "evaluation", "self-reported", "training average"
TRAIN = "train"
_objective = cache(Objective)
IMPORTED_SUFFIX = "-imported"
SHUT_DOWN = "its runner was told to terminate"
# Copies of the record: one against damage, and one that exists only while the run is being closed.
SPARE, ENDING = "attempts/spare.json", "attempts/ending.json"


def create_once(path: Path, text: str) -> bool:
    """True for just one of all who try."""
    scratch = scratch_name(path)
    try:
        scratch.write_text(text)
        os.link(scratch, path)  # atomic, even on NFS
    except FileExistsError:
        return False
    finally:
        scratch.unlink(missing_ok=True)
    return True


@dataclass
class Run:
    """Paths in the record are relative to the folder, so a run can be moved."""

    dir: Path
    state: str = QUEUED
    reason: str | None = None
    kind: str = TRAIN
    name: str | None = None
    created_at: str = ""
    started_at: str | None = None
    ended_at: str | None = None

    # What was asked for.
    engine: str = ""
    env_name: str = ""
    task: str = ""
    baseline: str = ""
    parent: str | None = None
    changes: dict[str, list[Any]] = field(default_factory=dict)
    objective: dict[str, Any] | None = None
    headline: list[str] = field(default_factory=list)
    total_steps: int | None = None
    resume_from: str | None = None
    finishing: bool = False
    campaign: str | None = None
    next_step: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)

    # Where and how it runs.
    launcher: str = LOCAL
    slurm: dict[str, Any] = field(default_factory=dict)
    attempt: int = 1
    token: str = ""
    host: str = ""
    workspace: str = ""
    folder: str = ""
    private_folder: str = ""
    private_host: str = ""
    python: str = ""
    job_module: str = ""
    gpu_pool: list[str] = field(default_factory=list)
    gpu: str | None = None
    pid: int | None = None
    job_pid: int | None = None
    versions: dict[str, str] = field(default_factory=dict)
    git: dict[str, Any] | None = None

    # How it goes.
    phase: str | None = None
    steps: int = 0
    furthest_step: int = 0  # of the attempts before this one
    fruitless: int = 0  # how many of them in a row got no further
    trained: bool = False
    summary: str | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    usage: dict[str, float] = field(default_factory=dict)
    alerts: list[dict[str, str]] = field(default_factory=list)
    resume: dict[str, Any] | None = None
    eval: dict[str, Any] | None = None
    void: bool = False
    checkpoint: str | None = None
    last_checkpoint: str | None = None

    from_spare = False  # not recorded

    @classmethod
    def from_record(cls, folder: Path, record: dict[str, Any]) -> Run:
        if record["format"] > FORMAT:
            return cls(folder, LOST, f"written in format {record['format']}; upgrade lab-cockpit to read it")
        # Several times quicker than forty keyword arguments, which shows at a thousand runs.
        run = cls(folder)
        vars(run).update(record)
        for name in record.keys() - _RECORDED.keys():
            del vars(run)[name]
        run.dir = folder
        return run

    def save(self, folder: Path | None = None) -> None:
        folder = folder or self.dir
        # A running run needs no spare, for it writes its record anew every second.
        if self.state != RUNNING and (folder / SPARE).parent.is_dir():
            self.write(folder / SPARE)
        self.write(folder / "run.json")

    def write(self, path: Path) -> None:
        record = {name: getattr(self, name) for name in _RECORDED}
        write_json(path, {"format": FORMAT, "run_id": self.id, **record})

    @cached_property
    def id(self) -> str:
        return self.dir.name

    @property
    def active(self) -> bool:
        return self.state in (QUEUED, RUNNING)

    @property
    def imported(self) -> bool:
        """Whether it is from before the lab."""
        return self.task.endswith(IMPORTED_SUFFIX)

    @property
    def log(self) -> Path:
        return self.dir / "train.log"

    @property
    def stop_request(self) -> Path:
        return self.dir / "stop"

    def config(self) -> dict[str, Any]:
        config = read_object(self.dir / "config.json")
        if config is None:
            raise LabError(
                f"{self.dir / 'config.json'} is missing or damaged; restore it, or name another run"
            )
        return config

    def say(self, message: str) -> None:
        """Adds a line of the lab's own to the run's log."""
        append_line(self.log, f"[lab] {message}")

    @property
    def claim_file(self) -> Path:
        return self.dir / "attempts" / f"{self.attempt}.claim"

    @property
    def superseded(self) -> bool:
        return self.claim_file.with_stem(str(self.attempt + 1)).exists()

    @property
    def ticket(self) -> Path:
        return self.claim_file.with_suffix(".slurm")

    @property
    def slurm_job(self) -> str | None:
        return (read_object(self.ticket) or {}).get("job") if self.slurm else None

    def claim(self) -> bool:
        """Makes this process the run's one owner, unless another got there first."""
        self.claim_file.parent.mkdir(exist_ok=True)
        return create_once(self.claim_file, to_json(asdict(Identity.own())))

    def owner(self) -> Identity | None:
        if not self.claim_file.exists() and (self.state != RUNNING or self.launcher != LOCAL):
            return None
        match read_object(self.claim_file):
            case {"host": str(host), "pid": int(pid), "started": float(started) | int(started)}:
                return Identity(host, pid, started)
        # A damaged claim must not get a live runner's run taken for lost.
        return Identity.of_command("lab.runner", self.id, host=self.host)

    @property
    def rank(self) -> tuple[float, float] | None:
        """Orders the runs of one task; None for a run without a usable score."""
        if self.void or not self.objective or not self.eval:
            return None
        return _objective(**self.objective).rank(self.eval["metrics"])

    @property
    def score(self) -> float | None:
        rank = self.rank
        return rank[0] * _objective(**self.objective).sign if rank and self.objective else None

    @property
    def interval(self) -> list[float] | None:
        return self.eval["intervals"].get(self.objective["metric"]) if self.objective and self.eval else None

    def describe_score(self) -> str:
        if self.score is None or not self.objective or not self.eval:
            return ""
        metric, source = self.objective["metric"], self.eval["source"]
        scores = [
            formatting.with_interval(each["metrics"][metric], each["intervals"].get(metric))
            + (f" ({each['backend']} backend)" if "backend" in each else "")
            for each in (self.eval, *self.eval.get("also", ()))
        ]
        return f"{metric} {', '.join(scores)}" + ("" if source == EVALUATED else f" ({source})")

    @property
    def progress(self) -> float | None:
        return min(1.0, self.steps / self.total_steps) if self.total_steps else None

    @property
    def seconds(self) -> float | None:
        return formatting.seconds_between(self.started_at, self.ended_at)

    @property
    def seconds_left(self) -> float | None:
        pace = self.usage.get("sps")
        return max(0, self.total_steps - self.steps) / pace if self.total_steps and pace else None

    def document(self) -> dict[str, Any]:
        """The run as `--json` prints it."""
        return {
            "run_id": self.id,
            "state": self.state,
            "reason": self.reason,
            "name": self.name,
            "kind": self.kind,
            "engine": self.engine,
            "task": self.task,
            "dir": str(self.dir),
            "pid": self.pid if self.active else None,
            "host": self.host,
            "slurm_job": self.slurm_job,
            "attempt": self.attempt,
            "steps": self.steps,
            "config": read_object(self.dir / "config.json"),
            "metrics": {name: finite(value) for name, value in self.metrics.items()},
            "eval": self.eval,
            "score": self.score,
            "summary": self.summary,
            "checkpoint": self.checkpoint and str(self.dir / self.checkpoint),
            "resumed_from": self.resume["run"] or self.resume["checkpoint"] if self.resume else None,
            "resume": self.resume,
            "campaign": self.campaign,
            "alerts": self.alerts,
            "created_at": self.created_at,
            "started_at": self.started_at,
            "ended_at": self.ended_at,
        }


_RECORDED = dict.fromkeys(field.name for field in fields(Run) if field.name != "dir")
