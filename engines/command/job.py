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
        step = row.pop("step", None)
        row.pop("time", None)
        if step is not None and abs(step) < 2**63:
            counts_steps = True
            job.report(int(step), row, log=False)
        else:
            # A script that never counts steps is counted in rows.
            job.report(job.step + (not counts_steps), row, log=False)
        if objective in row:
            scores.append(row[objective])
    if not scores:
        return {}
    return {"evaluation": {"episodes": 0, "metrics": {objective: sum(scores) / len(scores)}, "intervals": {}}}


def evaluate(job: Job) -> dict[str, Any]:
    objective = job.config["objective"]
    samples: dict[str, list[float]] = defaultdict(list)
    given = {name: job.arguments[name] for name in ("checkpoint", "seed", "episodes")}
    for row in _rows(job, job.config["eval_command"], {"resume_from": None, **given}):
        for name in row.keys() - {"step"}:
            samples[name].append(row[name])
    if objective not in samples:
        raise JobError(f'eval_command printed no row with the objective; print {{"{objective}": ...}}')
    return summarise(samples, len(samples[objective]))


def _rows(job: Job, template: list[str], given: dict[str, Any]) -> Iterator[dict[str, float]]:
    given = {"run_dir": str(job.run_dir), "checkpoint_dir": str(job.checkpoints.folder), **given}
    arguments = fill(template, flatten(job.config) | given)
    if arguments[0] == "python" and not shutil.which("python"):
        arguments[0] = sys.executable
    variables = {f"LAB_{name.upper()}": "" if value is None else str(value) for name, value in given.items()}
    try:
        script = subprocess.Popen(
            arguments,
            cwd=job.config["cwd"],
            env={**os.environ, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except OSError as error:
        raise JobError(f"cannot start {arguments[0]}: {error.strerror}; mend the command") from None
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
    pipe = script.stdout.fileno() if script.stdout else -1
    process, pending, asked, open_pipes = psutil.Process(script.pid), b"", False, [pipe]
    draining = 16  # reads that empty the pipe, however much a left-over child goes on printing
    while draining:
        if job.stopping and not asked:
            asked = True
            os.killpg(0, signal.SIGTERM)  # a shell wrapper would not pass it on
        with suppress(psutil.Error):
            if script.returncode is not None or process.status() != psutil.STATUS_STOPPED:
                job.beat()
        # Once asked to stop, the wrapper's children get their time to save, too.
        over = script.poll() is not None and not (asked and open_pipes)
        if select.select(open_pipes, [], [], 0 if over else 0.1 if open_pipes else 0.005)[0]:
            chunk = os.read(pipe, 1 << 16)
            open_pipes = open_pipes if chunk else []
            sys.stdout.buffer.write(chunk)
            *lines, pending = (pending + chunk).replace(b"\r", b"\n").split(b"\n")
            pending = pending[-LONGEST_ROW:]
            yield from lines
            draining -= over
        elif over:
            break
    yield pending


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
