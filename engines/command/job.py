"""Runs a script, passes its output on, and reads each printed JSON object as a row of metrics.

While it trains, the scalars of its TensorBoard event files are rows too.
"""

from __future__ import annotations

import glob
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from engines.command.event_files import Row
from engines.command.events import Events
from engines.command.template import fill
from engines.runtime import Job, JobError
from engines.scores import summarise
from engines.util.dotted_keys import flatten
from engines.util.exit_codes import describe_exit
from engines.util.files import user_path

MAX_LINE_BYTES = 1 << 20


def train(job: Job) -> dict[str, Any]:
    objective = job.config["objective"]
    scores: deque[float] = deque(maxlen=job.config["objective_window"])
    if "requeued_at" in job.arguments:
        job.step = job.arguments["requeued_at"]
        scores.extend(_earlier_values(job, objective))
    counts_steps = False
    for row, age in _training_rows(job):
        if objective in row:
            scores.append(row[objective])
        step = row.pop("step", None)
        row.pop("time", None)
        if step is not None and abs(step) < 2**63:
            counts_steps = True
            job.report(int(step), row, log=False, age=age)
        else:
            # A script that never counts steps is counted in rows.
            job.report(job.step + (not counts_steps), row, log=False)
    if not scores:
        return {}
    return {"evaluation": {"episodes": 0, "metrics": {objective: sum(scores) / len(scores)}, "intervals": {}}}


def _earlier_values(job: Job, name: str) -> Iterator[float]:
    """A metric's values in the run's earlier attempts."""
    with (job.run_dir / "metrics.jsonl").open("rb") as file:
        yield from (row[name] for row in map(_parse_row, file) if name in row)


def _training_rows(job: Job) -> Iterator[tuple[dict[str, float], float]]:
    """Each row, with the seconds since the script measured it."""
    run_values = _run_placeholders(job, resume_from=job.arguments.get("checkpoint"))
    events, printed = Events(job.run_dir, _events_pattern(job, run_values)), {"step", "time"}

    def unprinted(rows: list[Row]) -> Iterator[tuple[dict[str, float], float]]:
        for row in rows:
            if values := {name: value for name, value in row.values.items() if name not in printed}:
                yield {**values, "step": row.step}, max(0.0, time.time() - row.wall_time)

    script, failure = _start(job, job.config["command"], run_values), None
    try:
        for row in _rows(job, script):
            if row:
                printed.update(row)
                yield row, 0.0
            yield from unprinted(events.rows())
    except JobError as error:
        failure = error  # raised after its last scalars, which may explain it
    yield from unprinted(events.last_rows(script.pid))
    if failure:
        raise failure


def _events_pattern(job: Job, run_values: dict[str, Any]) -> str | None:
    if not job.config.get("events"):
        return None
    values = flatten(job.config) | run_values
    literal = {name: glob.escape(value) for name, value in values.items() if isinstance(value, str)}
    (pattern,) = fill([job.config["events"]], values | literal)
    return str(glob.escape(job.config["cwd"]) / user_path(pattern))


def evaluate(job: Job) -> dict[str, Any]:
    objective = job.config["objective"]
    samples: dict[str, list[float]] = defaultdict(list)
    arguments = {name: job.arguments[name] for name in ("checkpoint", "seed", "episodes")}
    run_values = _run_placeholders(job, **arguments, resume_from=None)
    if not job.checkpoints.folder.is_dir():
        run_values["checkpoint_dir"] = str(Path(run_values["checkpoint"]).parent)
    eval_overrides = flatten(job.config["eval"].get("env", {}), "env.")
    for row in _rows(job, _start(job, job.config["eval_command"], run_values, eval_overrides)):
        for name in row.keys() - ({"step"} - {objective}):
            samples[name].append(row[name])
    if objective not in samples:
        raise JobError(f'eval_command printed no row with the objective; print {{"{objective}": ...}}')
    return summarise(samples, len(samples[objective]))


def _run_placeholders(job: Job, **extra: Any) -> dict[str, Any]:
    return {"run_dir": str(job.run_dir), "checkpoint_dir": str(job.checkpoints.folder), **extra}


def _start(
    job: Job, template: list[str], run_values: dict[str, Any], eval_overrides: dict[str, Any] | None = None
) -> subprocess.Popen[bytes]:
    arguments = fill(
        template, flatten(job.config) | (eval_overrides or {}) | run_values | {"lab_python": sys.executable}
    )
    if arguments[0] == "python" and not shutil.which("python"):
        arguments[0] = sys.executable
    variables = {
        f"LAB_{name.upper()}": "" if value is None else str(value) for name, value in run_values.items()
    }
    try:
        return subprocess.Popen(
            arguments,
            cwd=job.config["cwd"],
            env={**os.environ, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        raise JobError(f"cannot start the script: {error.filename}: {error.strerror}") from None


def _rows(job: Job, script: subprocess.Popen[bytes]) -> Iterator[dict[str, float]]:
    """Yields an empty row for a line without metrics, and periodically while the script is silent."""
    job.warmed_up()
    last_line = b""
    for line in _lines(job, script):
        yield (row := _parse_row(line))
        if not row and line.strip():
            last_line = line
    if script.wait() and not job.stopping:
        last_output = last_line.decode(errors="replace").strip()[-300:]
        raise JobError(
            f"the script {describe_exit(script.returncode)}" + (f": {last_output}" if last_output else "")
        )


def _lines(job: Job, script: subprocess.Popen[bytes]) -> Iterator[bytes]:
    """Copies the script's output to the log as it comes, and yields it line by line."""
    # Each stream has its own unfinished line, or a progress bar on one would spoil a row on the other.
    pending = {stream.fileno(): b"" for stream in (script.stdout, script.stderr) if stream}
    process, stop_sent = psutil.Process(script.pid), False
    reads_left = 16  # enough to drain the pipes, but bounded in case a left-over child keeps printing
    while reads_left:
        if job.stopping and not stop_sent:
            stop_sent = True
            os.killpg(0, signal.SIGTERM)  # a shell wrapper would not pass it on
        with suppress(psutil.Error):
            if script.returncode is not None or process.status() != psutil.STATUS_STOPPED:
                job.beat()
        # Once asked to stop, the wrapper's children get their time to save, too.
        exited = script.poll() is not None and not (stop_sent and pending)
        ready = select.select(pending, [], [], 0 if exited else 0.1 if pending else 0.005)[0]
        if not ready:
            yield b""
        for pipe in ready:
            chunk = os.read(pipe, 1 << 16)
            sys.stdout.buffer.write(chunk)
            *lines, rest = (pending[pipe] + (chunk or b"\n")).replace(b"\r", b"\n").split(b"\n")
            pending[pipe] = rest[-MAX_LINE_BYTES:]
            if not chunk:
                del pending[pipe]
            yield from lines
        if exited:
            reads_left = reads_left - 1 if ready else 0
    yield from pending.values()


def _parse_row(line: bytes) -> dict[str, float]:
    if not line.lstrip().startswith(b"{"):
        return {}
    try:
        values = flatten(json.loads(line))
        return {name: float(value) for name, value in values.items() if _is_number(value)}
    except (ValueError, OverflowError, RecursionError):
        return {}


def _is_number(value: object) -> bool:
    if isinstance(value, str):
        return value.lower() in ("nan", "inf", "-inf")
    return isinstance(value, (int, float))
