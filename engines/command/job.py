"""Runs a script, and reads its output and its TensorBoard event files as metrics."""

from __future__ import annotations

import gc
import os
import re
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from engines.command import interpreter, names, saves
from engines.command.collecting import Saving
from engines.command.events import Events
from engines.command.failures import Failure
from engines.command.lines import Form, LineReader, Reading
from engines.command.process import Launch, output
from engines.command.recorder import Recorder
from engines.health import Alert
from engines.runtime import Job, JobError
from engines.scores import by_episode, summarise
from engines.util.dotted_keys import flatten
from engines.util.exit_codes import describe_exit

STATUS_SECONDS = 0.25


def train(job: Job) -> dict[str, Any]:
    """The runner has the engine score the metrics, as `lab eval --objective` does later."""
    gc.set_threshold(50_000)  # reading makes many objects and no cycles
    job.step = job.arguments.get("requeued_at", 0)
    launch = Launch(job, job.config["command"], _run_values(job, job.arguments.get("checkpoint")))
    if launch.site:
        job.record_versions(interpreter.versions(launch.site, launch.script.text))
    pattern = launch.pattern(job.config.get("checkpoints"))
    saving = Saving.begin(job.run_dir, launch.folder, pattern, job.arguments.get("checkpoint"))
    try:
        _record(job, launch)
        saving.ended_well = not job.stopping
    finally:
        saving.save(job.run_dir)
        if alert := saving.collect(job.run_dir):
            job.alert(alert)
    return {}


def _record(job: Job, launch: Launch) -> None:
    text = launch.script.text.lower()
    uses_tensorboard = "tensorboard" in text or "summarywriter" in text
    likely = [launch.project, *launch.script.folders_mentioned(launch.arguments)]
    likely += [Path(os.environ.get("TMPDIR", "/tmp"))] * (uses_tensorboard and "tempfile" in text)
    events = Events(job.run_dir, launch.pattern(job.config.get("events")), likely, uses_tensorboard)
    recorder, script, next_status_time = Recorder(job, launch.script.total_timesteps), launch.start(), 0.0
    try:
        for readings in _readings(job, script):
            seconds = round(job.seconds, 3)
            for reading in readings:
                recorder.add(reading, seconds)
            for row in events.rows():
                recorder.add_event(row)
            recorder.flush(seconds)
            if recorder.nan_loss:
                break
            if time.monotonic() >= next_status_time:
                next_status_time = time.monotonic() + STATUS_SECONDS * bool(job.step)
                _publish(job, recorder)
    finally:
        for row in events.last_rows(script.pid):
            recorder.add_event(row)
        recorder.flush(job.seconds)
        recorder.notes.contested_events = next(map(str, events.contested), None)
        broken = (file.path.name for file in events.files if file.damaged or file.cut_short)
        recorder.notes.broken_events = next(broken, None)
        recorder.finish()
        _publish(job, recorder)
    if recorder.nan_loss:
        job.diverged(f"{recorder.nan_loss} is nan", "; --set stop_on_nan=false lets it go on")


def _publish(job: Job, recorder: Recorder) -> None:
    job.step, total = recorder.progress()
    objective, seen = job.config["objective"], recorder.notes.forms
    meant = objective or recorder.notes.guess(seen) or ""
    headline = [meant] if meant in seen else [name for name in seen if meant and names.refers_to(meant, name)]
    job.publish(**recorder.span, total_steps=total, headline=headline)


def evaluate(job: Job) -> dict[str, Any]:
    objective = job.config["objective"]
    run_values = _run_values(job, None) | {
        name: job.arguments[name] for name in ("checkpoint", "seed", "episodes")
    }
    if not job.checkpoints.folder.is_dir():
        run_values["checkpoint_dir"] = str(Path(run_values["checkpoint"]).parent)
    overrides = flatten(job.config["eval"].get("env", {}), "env.")
    samples: dict[Form, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    unread = None
    for readings in _readings(job, Launch(job, job.config["eval_command"], run_values, **overrides).start()):
        for reading in readings:
            for name, value in (reading.values() if reading.numbers else {}).items():
                samples[reading.form][name].append(_as_printed(name, value, reading.line))
            if reading.line.lstrip().startswith("{") and names.normal(objective) in reading.layout.unread:
                unread = reading.line.strip()[:100]
    # A bar shows a running value, not an episode's.
    rows = next((samples[form] for form in (Form.JSON, Form.TEXT) if objective in samples[form]), None)
    if rows is None:
        raise JobError(f'eval_command printed no row with the objective; print {{"{objective}": ...}}')
    in_text_too = rows is samples[Form.JSON] and objective in samples[Form.TEXT]
    if unread or (in_text_too and len(rows[objective]) < job.arguments["episodes"]):
        message = "the score leaves out episodes in another form" + (f", as in {unread!r}" if unread else "")
        job.alert(Alert("stale score", message, "have eval_command print each on a line of its own"))
    metrics = {name: rows[name] for name in rows if name != "step" or name == objective}
    whole = {name: values for name, values in metrics.items() if len(values) == len(rows[objective])}
    return summarise(metrics, len(rows[objective])) | by_episode(whole, job.arguments.get("verbose", False))


def _as_printed(name: str, value: float, line: str) -> float:
    """The readers give only floats, but booleans get the interval of a rate."""
    key = re.escape(re.split(r"[/.]", name)[-1])
    is_boolean = value in (0, 1) and re.search(rf"""(?i)\b{key}["']?\s*[:=]\s*(np\.)?(true|false)""", line)
    return bool(value) if is_boolean else value


def _run_values(job: Job, resume_from: str | None) -> dict[str, Any]:
    return {
        "run_dir": str(job.run_dir),
        "checkpoint_dir": str(job.checkpoints.folder),
        "resume_from": resume_from,
        "resume_dir": resume_from and str(saves.save_folder(Path(resume_from))),
    }


def _readings(job: Job, script: subprocess.Popen[bytes]) -> Iterator[list[Reading]]:
    """What each read of the script's output held. Raises if the script fails."""
    readers: dict[int, LineReader] = defaultdict(lambda: LineReader(job.config["objective"] or ""))
    failure = Failure(script.stderr.fileno() if script.stderr else None)
    for stream, lines in output(job, script):
        read, seconds, readings = readers[stream].read, job.seconds, list[Reading]()
        for line in lines:
            if line and not failure.in_traceback(stream, line, seconds):
                readings += (found := read(line))
                if found and found[-1].layout.metrics and not found[-1].layout.doubtful:
                    failure.saw_metrics(seconds, bool(found[-1].layout.counters))
                elif found and found[-1].form != Form.BAR:
                    failure.saw_text(stream, line, seconds)
        yield readings
    yield [reading for reader in readers.values() for reading in reader.flush()]
    if script.wait() and not job.stopping:
        reason = failure.reason(killed=script.returncode == -signal.SIGKILL)
        if "symbolic link" in reason and job.arguments.get("work"):
            reason += "; its snapshot links that, so move it away or --set snapshot=false"
        raise JobError(": ".join(filter(None, [f"the script {describe_exit(script.returncode)}", reason])))
