"""A run: its folder, and the record in `run.json`."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct, ValidationError, convert, field, structs, to_builtins

from engines.health import Alert
from engines.runtime import append_line
from engines.scores import finite
from engines.util.files import read_object, to_json, write_json
from lab import formatting
from lab.errors import LabError
from lab.parsing.text import decode
from lab.store import secrets
from lab.store.labels import Labels
from lab.store.run_parts import (
    Attempt,
    Evaluation,
    Launch,
    Progress,
    Provenance,
    RecordedAlert,
    Request,
    Resume,
)
from lab.store.workspace import FORMAT, LOCAL
from lab.system.file_system import create_once
from lab.system.processes import Identity

if TYPE_CHECKING:
    from engines.spec import Engine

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
# The alerts that put a score in doubt.
SCORE_ALERTS = ("objective", "stale score")
IMPORTED_SUFFIX = "-imported"
SHUT_DOWN = "its runner was told to terminate"
# Copies of the record: a backup, and a write-ahead copy that exists only while the run is closing.
SPARE, ENDING = "attempts/spare.json", "attempts/ending.json"
RECIPE = "recipe.json"
PARTS = ("request", "launch", "provenance", "attempt", "progress")
NOT_RECORDED = ("dir", "labels", "from_spare")
WHY = "notes.txt"


def task_of(engine: Engine[Any]) -> str:
    """Runs of one task have scores that compare."""
    identity = json.dumps([engine.name, engine.settings.env_name, engine.task()], sort_keys=True)
    slug = re.sub(r"[^\w-]+", "_", engine.settings.env_name).strip("_")[:48] or "task"
    return f"{slug}-{hashlib.sha256(identity.encode()).hexdigest()[:6]}"


def score_mark(source: str | None) -> str:
    """What goes before a score that is a training average, or that a script reported itself."""
    return "" if source == EVALUATED else "avg " if "average" in (source or "") else "own "


class Run(Struct):
    """Paths in the record are relative to the folder, so a run can be moved."""

    dir: Path
    state: str = QUEUED
    reason: str | None = None
    kind: str = TRAIN
    name: str | None = None
    task: str = ""
    created_at: str = ""
    started_at: str | None = None
    ended_at: str | None = None

    request: Request = field(default_factory=Request)
    launch: Launch = field(default_factory=Launch)
    provenance: Provenance = field(default_factory=Provenance)
    attempt: Attempt = field(default_factory=Attempt)
    progress: Progress = field(default_factory=Progress)

    resume: Resume | None = None
    eval: Evaluation | None = None
    void: bool = False
    """Its score was invalidated."""
    summary: str | None = None
    checkpoint: str | None = None
    """Its best checkpoint, else its last."""
    last_checkpoint: str | None = None

    labels: Labels = field(default_factory=Labels)
    from_spare: bool = False
    """`run.json` is damaged, and this was read from the backup."""

    @classmethod
    def from_record(cls, folder: Path, record: dict[str, Any] | None) -> Run | None:
        """None for a damaged record, which may well be valid JSON."""
        if record is None or not isinstance(record.get("format"), int):
            return None
        if record["format"] > FORMAT:
            return cls(folder, LOST, f"written in format {record['format']}; upgrade lab-cockpit to read it")
        try:
            run = convert({**record, **dict.fromkeys(PARTS, record), "dir": folder}, cls, strict=False)
        except (ValidationError, UnicodeError):
            return None
        run.eval = record.get("eval")  # with its engine's own keys, which converting drops
        if (last := run.last_checkpoint or "").startswith(os.pardir) and not (folder / last).exists():
            run._mend_path(last)
        # A task names a folder that the lab writes in.
        safe_task = os.sep not in run.task and run.task != os.pardir
        return run if safe_task and record.get("state") in STATES else None

    def _mend_path(self, saved: str) -> None:
        """Older records took no account of a link in the folder's path."""
        if (meant := Path(os.path.normpath(self.dir / saved))).exists():
            self.last_checkpoint = self.relative(meant)
            self.checkpoint = self.last_checkpoint if self.checkpoint == saved else self.checkpoint

    def to_record(self) -> dict[str, Any]:
        record = {"format": FORMAT, "run_id": self.id}
        for name, value in structs.asdict(self).items():
            if name not in NOT_RECORDED:
                record |= to_builtins(value) if name in PARTS else {name: value}
        return record

    def update_from(self, other: Run) -> None:
        for name, value in structs.asdict(other).items():
            setattr(self, name, value)

    def save(self, folder: Path | None = None) -> None:
        folder = folder or self.dir
        # A running run needs no backup, since it rewrites its record every second.
        if self.state != RUNNING and (folder / SPARE).parent.is_dir():
            self.write(folder / SPARE)
        self.write(folder / "run.json")

    def write(self, path: Path) -> None:
        write_json(path, self.to_record())

    @property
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
    def group(self) -> str | None:
        return self.labels.group or self.request.campaign

    @property
    def why(self) -> str | None:
        """The reason that it was run for."""
        try:
            return decode((self.dir / WHY).read_bytes()).strip() or None
        except OSError:
            return None

    @property
    def log(self) -> Path:
        return self.dir / "train.log"

    @property
    def stop_request(self) -> Path:
        return self.dir / "stop"

    def relative(self, path: Path) -> str:
        """A path for the record. `..` leads up from where the folder really is, which a link may hide."""
        if path.is_relative_to(self.dir):
            return os.path.relpath(path, self.dir)
        return os.path.relpath(path.parent.resolve() / path.name, self.dir.resolve())

    def config(self) -> dict[str, Any]:
        config = read_object(self.dir / "config.json")
        if config is None:
            raise LabError(
                f"{self.dir / 'config.json'} is missing or damaged; restore it, or name another run"
            )
        return config

    def amend_recipe(self, values: Mapping[str, Any]) -> None:
        """Writes in what was settled after the run was queued, so that it can be repeated and resumed."""
        if recipe := read_object(self.dir / RECIPE):
            recipe["baseline"] |= values
            recipe["sets"] = {name: value for name, value in recipe["sets"].items() if name not in values}
            write_json(self.dir / RECIPE, recipe)

    def add_alerts(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            self.progress.alerts.append(RecordedAlert(alert.name, alert.message, alert.remedy))
            self.say(f"warning: {alert.name}: {alert.message}; {alert.remedy}")

    def say(self, message: str) -> None:
        """Appends a `[lab]` line to the run's log."""
        append_line(self.log, f"[lab] {message}")

    @property
    def claim_file(self) -> Path:
        return self.dir / "attempts" / f"{self.attempt.number}.claim"

    @property
    def superseded(self) -> bool:
        return self.claim_file.with_stem(str(self.attempt.number + 1)).exists()

    @property
    def ticket(self) -> Path:
        return self.claim_file.with_suffix(".slurm")

    @property
    def slurm_job(self) -> str | None:
        return (read_object(self.ticket) or {}).get("job") if self.launch.slurm else None

    def claim(self) -> bool:
        """Makes this process the run's one owner, unless another got there first."""
        self.claim_file.parent.mkdir(exist_ok=True)
        return create_once(self.claim_file, to_json(asdict(Identity.own())))

    def owner(self) -> Identity | None:
        if not self.claim_file.exists() and (self.state != RUNNING or self.launch.launcher != LOCAL):
            return None
        if claimant := Identity.from_record(read_object(self.claim_file)):
            return claimant
        # Search by command line, so that a damaged claim file does not get a live run marked as lost.
        # The pid, once recorded, rules out another workspace's run that was queued in the same second.
        return Identity.of_command("lab.runner", self.id, host=self.launch.host, pid=self.launch.pid)

    @property
    def rank(self) -> tuple[float, float] | None:
        """Orders the runs of one task; None for a run without a usable score."""
        if self.void or not self.request.objective or not self.eval:
            return None
        return self.request.objective.rank(self.eval["metrics"])

    @property
    def score(self) -> float | None:
        rank = self.rank
        return rank[0] * self.request.objective.sign if rank and self.request.objective else None

    @property
    def interval(self) -> list[float] | None:
        return (
            self.eval["intervals"].get(self.request.objective.metric)
            if self.request.objective and self.eval
            else None
        )

    def headline_first(self, names: Iterable[str]) -> list[str]:
        """Metrics' names, its headline ones and its objective first."""
        known, objective = dict.fromkeys(names), self.request.objective
        important = [*self.request.headline, *([objective.metric] if objective else [])]
        preferred = [*important, *(f"eval/{name}" for name in important), *known]
        return [name for name in dict.fromkeys(preferred) if name in known]

    def describe_origin(self, old_values: bool = True) -> str:
        """What it started from, and what it changed."""
        changes, resumed = secrets.without(self.request.changes), self.request.resume_from
        new = {name: value for name, (_, value) in changes.items()}
        parts = [f"from {formatting.short_id(Path(resumed).name)}"] if resumed else []
        parts += [formatting.changes(changes) if old_values else formatting.assignments(new)] * bool(changes)
        return ", ".join(parts) or {TRAIN: "baseline", "eval": "an evaluation"}.get(self.kind, self.kind)

    def short_score(self) -> str:
        if self.score is None or not self.eval:
            return ""
        return score_mark(self.eval["source"]) + formatting.number(self.score)

    def describe_score(self) -> str:
        if self.score is None or not self.request.objective or not self.eval:
            return ""
        metric, source = self.request.objective.metric, self.eval["source"]
        evaluations: list[Any] = [self.eval, *self.eval.get("also", ())]
        scores = [
            formatting.with_interval(each["metrics"][metric], each["intervals"].get(metric))
            + (f" ({each['backend']} backend)" if "backend" in each else "")
            for each in evaluations
        ]
        remarks = [] if source == EVALUATED else [source]
        remarks += ["objective guessed"] if self.eval.get("guessed") else []
        remarks += ["see its alert"] * any(alert.name in SCORE_ALERTS for alert in self.progress.alerts)
        remarks += [f"{count} episodes cut off"] if (count := self.eval.get("cut_off")) else []
        return f"{metric} {', '.join(scores)}" + (f" ({', '.join(remarks)})" if remarks else "")

    @property
    def fraction_done(self) -> float | None:
        return min(1.0, self.progress.steps / self.request.total_steps) if self.request.total_steps else None

    @property
    def seconds(self) -> float | None:
        return formatting.seconds_between(self.started_at, self.ended_at)

    @property
    def seconds_left(self) -> float | None:
        sps = self.progress.usage.get("sps")
        return (
            max(0, self.request.total_steps - self.progress.steps) / sps
            if self.request.total_steps and sps
            else None
        )

    def document(self) -> dict[str, Any]:
        """The run as `--json` prints it."""
        return {
            "run_id": self.id,
            "state": self.state,
            "reason": self.reason,
            "name": self.name,
            "why": self.why,
            "tags": list(self.labels.tags),
            "group": self.group,
            "notes": list(to_builtins(self.labels.notes)),
            "kind": self.kind,
            "engine": self.request.engine,
            "task": self.task,
            "dir": str(self.dir),
            "pid": self.launch.pid if self.active else None,
            "host": self.launch.host,
            "slurm_job": self.slurm_job,
            "attempt": self.attempt.number,
            "steps": self.progress.steps,
            "config": read_object(self.dir / "config.json"),
            "metrics": {name: finite(value) for name, value in self.progress.metrics.items()},
            "eval": self.eval,
            "score": self.score,
            "summary": self.summary,
            "checkpoint": self.checkpoint and str(self.dir / self.checkpoint),
            "resumed_from": self.resume["run"] or self.resume["checkpoint"] if self.resume else None,
            "resume": self.resume,
            "campaign": self.request.campaign,
            "code": self.provenance.code,
            "total_steps": self.request.total_steps,
            "alerts": to_builtins(self.progress.alerts),
            "created_at": self.created_at,
            "started_at": self.started_at,
            "ended_at": self.ended_at,
        }
