"""Runs a script, passes its output on, and reads each printed JSON object as a row of metrics."""

from __future__ import annotations

import json
import os
import select
import shutil
import signal
import subprocess
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from engines.command.template import fill
from engines.runtime import Job, JobError
from engines.scores import summarise
from engines.tables import flatten

LONGEST_ROW = 1 << 20


def train(job: Job) -> dict[str, Any]:
    objective = job.config["objective"]
    scores: deque[float] = deque(maxlen=job.config["objective_window"])
    counts_steps = False
    for row in _rows(job, job.config["command"], {"resume_from": job.arguments.get("checkpoint")}):
        if objective in row:
            scores.append(row[objective])
        step = row.pop("step", None)
        row.pop("time", None)
        if step is not None and abs(step) < 2**63:
            counts_steps = True
            job.report(int(step), row, log=False)
        else:
            # A script that never counts steps is counted in rows.
            job.report(job.step + (not counts_steps), row, log=False)
    if not scores:
        return {}
    return {"evaluation": {"episodes": 0, "metrics": {objective: sum(scores) / len(scores)}, "intervals": {}}}


def evaluate(job: Job) -> dict[str, Any]:
    objective = job.config["objective"]
    samples: dict[str, list[float]] = defaultdict(list)
    given = {name: job.arguments[name] for name in ("checkpoint", "seed", "episodes")}
    given["resume_from"] = None
    if not job.checkpoints.folder.is_dir():
        given["checkpoint_dir"] = str(Path(given["checkpoint"]).parent)
    pinned = flatten(job.config["eval"].get("env", {}), "env.")
    for row in _rows(job, job.config["eval_command"], given, pinned):
        for name in row.keys() - ({"step"} - {objective}):
            samples[name].append(row[name])
    if objective not in samples:
        raise JobError(f'eval_command printed no row with the objective; print {{"{objective}": ...}}')
    return summarise(samples, len(samples[objective]))


def _rows(
    job: Job, template: list[str], given: dict[str, Any], pinned: dict[str, Any] | None = None
) -> Iterator[dict[str, float]]:
    given = {"run_dir": str(job.run_dir), "checkpoint_dir": str(job.checkpoints.folder), **given}
    arguments = fill(template, flatten(job.config) | (pinned or {}) | given)
    if arguments[0] == "python" and not shutil.which("python"):
        arguments[0] = sys.executable
    variables = {f"LAB_{name.upper()}": "" if value is None else str(value) for name, value in given.items()}
    try:
        script = subprocess.Popen(
            arguments,
            cwd=job.config["cwd"],
            env={**os.environ, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        raise JobError(f"cannot start the script: {error.filename}: {error.strerror}") from None
    job.warmed_up()
    last_words = b""
    for line in _lines(job, script):
        if row := _row(line):
            yield row
        elif line.strip():
            last_words = line
    if script.wait() and not job.stopping:
        code = script.returncode
        ending = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        said = last_words.decode(errors="replace").strip()[-300:]
        raise JobError(f"the script {ending}" + (f": {said}" if said else ""))


def _lines(job: Job, script: subprocess.Popen[bytes]) -> Iterator[bytes]:
    """Copies the script's output to the log as it comes, and yields it line by line."""
    # Each stream has its own unfinished line, or a progress bar on one would spoil a row on the other.
    pending = {stream.fileno(): b"" for stream in (script.stdout, script.stderr) if stream}
    process, asked = psutil.Process(script.pid), False
    draining = 16  # reads that empty the pipes, however much a left-over child goes on printing
    while draining:
        if job.stopping and not asked:
            asked = True
            os.killpg(0, signal.SIGTERM)  # a shell wrapper would not pass it on
        with suppress(psutil.Error):
            if script.returncode is not None or process.status() != psutil.STATUS_STOPPED:
                job.beat()
        # Once asked to stop, the wrapper's children get their time to save, too.
        over = script.poll() is not None and not (asked and pending)
        ready = select.select(pending, [], [], 0 if over else 0.1 if pending else 0.005)[0]
        for pipe in ready:
            chunk = os.read(pipe, 1 << 16)
            sys.stdout.buffer.write(chunk)
            *lines, rest = (pending[pipe] + (chunk or b"\n")).replace(b"\r", b"\n").split(b"\n")
            pending[pipe] = rest[-LONGEST_ROW:]
            if not chunk:
                del pending[pipe]
            yield from lines
        if over:
            draining = draining - 1 if ready else 0
    yield from pending.values()


def _row(line: bytes) -> dict[str, float]:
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
