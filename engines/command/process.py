"""Starts a script in its folder, copies its output to the log, and hands that on line by line."""

from __future__ import annotations

import glob
import os
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from engines.command import interpreter
from engines.command.script import Script
from engines.command.template import fill
from engines.runtime import Job, JobError
from engines.util.dotted_keys import flatten
from engines.util.files import CODE_SUFFIXES, SETTINGS_SUFFIXES, user_path
from engines.util.process_errors import PSUTIL_ERRORS

MAX_LINE_BYTES = 1 << 26
# Enough to drain the pipes, but bounded in case a left-over child keeps printing.
READS_AFTER_EXIT = 16


class Launch:
    """A command with its placeholders filled in, and its paths moved into any snapshot."""

    def __init__(
        self, job: Job, template: list[str], run_values: Mapping[str, Any], **overrides: Any
    ) -> None:
        self._work: Mapping[str, str] | None = job.arguments.get("work")
        self._values = flatten(job.config) | overrides | dict(run_values) | {"lab_python": sys.executable}
        self.project = Path(job.config["cwd"])
        self.folder = self._in_snapshot(self.project)
        program, *rest = fill(template, self._values)
        self.arguments = [self._program(program), *map(self._argument, rest)]
        self.script = Script(self.arguments, self.folder)
        self.site = interpreter.site_packages(Path(shutil.which(self.arguments[0]) or self.folder / program))
        variables = {
            f"LAB_{name.upper()}": str("" if value is None else value) for name, value in run_values.items()
        }
        self.environment = {**os.environ, **variables, **(self._snapshot_variables() if self._work else {})}

    def _in_snapshot(self, path: Path) -> Path:
        if self._work is None or not path.is_relative_to(self._work["original"]):
            return path
        return Path(self._work["folder"], path.relative_to(self._work["original"]))

    def _program(self, program: str) -> str:
        if program == "python" and not shutil.which(program):
            return sys.executable
        if Path(program).is_absolute():
            return self._argument(program)
        # A virtual environment must be started by its own path.
        outside = os.sep in program and (self.folder / program).resolve() != self.folder.resolve() / program
        return str(self.project / program) if self._work and outside else program

    def _argument(self, word: str) -> str:
        """Sends a path to the snapshot's copy if it has one, and to the project if it has nothing."""
        flag, equals, text = word.rpartition("=")
        if self._work is None or not os.path.isfile(self.project / text):  # noqa: PTH113 (text may be too long)
            return word
        copy = self._in_snapshot(Path(os.path.realpath((self.project / text).parent), Path(text).name))
        if not copy.exists():
            return f"{flag}{equals}{self.project / text}"
        return (
            f"{flag}{equals}{copy}"
            if Path(text).is_absolute() and copy.suffix in (*CODE_SUFFIXES, *SETTINGS_SUFFIXES)
            else word
        )

    def _snapshot_variables(self) -> dict[str, str]:
        """Modules of the project are imported from the snapshot, however Python would find them."""
        listed = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        editable = (
            interpreter.editable_folders(self.site, Path((self._work or {})["original"])) if self.site else []
        )
        copies = [copy for copy in map(self._in_snapshot, editable) if copy.is_dir() and self._is_own(copy)]
        path = os.pathsep.join(map(str, [*map(self._in_snapshot, listed), *copies]))
        return {"PWD": str(self.folder), **({"PYTHONPATH": path} if path else {})}

    def _is_own(self, path: Path) -> bool:
        """Whether it is reached through no link, as another environment's packages would be."""
        top = Path((self._work or {})["folder"])
        return path.resolve() == top.resolve() / path.relative_to(top)

    def pattern(self, template: str | None) -> str | None:
        """A config's glob as an absolute one."""
        if not template:
            return None
        literal = {name: glob.escape(value) for name, value in self._values.items() if isinstance(value, str)}
        (pattern,) = fill([template], self._values | literal)
        return str(glob.escape(str(self.folder)) / user_path(pattern))

    def start(self) -> subprocess.Popen[bytes]:
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        try:
            return subprocess.Popen(self.arguments, cwd=self.folder, env=self.environment, **pipes)
        except OSError as error:
            raise JobError(f"cannot start the script: {error.filename}: {error.strerror}") from None


def output(job: Job, script: subprocess.Popen[bytes]) -> Iterator[tuple[int, list[str]]]:
    """The lines of each read, with their stream. It yields none now and then while the script is silent."""
    # Each stream has its own unfinished line, or a progress bar on one would spoil a row on the other.
    pending = {stream.fileno(): bytearray() for stream in (script.stdout, script.stderr) if stream}
    process, stop_sent, reads_left = psutil.Process(script.pid), False, READS_AFTER_EXIT
    job.warmed_up()
    while reads_left:
        if job.stopping and not stop_sent:
            stop_sent = True
            os.killpg(0, signal.SIGTERM)  # a shell wrapper would not pass it on
        with suppress(*PSUTIL_ERRORS):
            if script.returncode is not None or process.status() != psutil.STATUS_STOPPED:
                job.beat()
        # Once asked to stop, the wrapper's children get their time to save, too.
        exited = script.poll() is not None and not (stop_sent and pending)
        ready = select.select(pending, [], [], 0 if exited else 0.1 if pending else 0.005)[0]
        if not ready:
            yield -1, []
        # Standard error is read last and handed on first, so that a bar precedes the summary that follows it.
        chunks = [(pipe, os.read(pipe, 1 << 16)) for pipe in pending if select.select([pipe], [], [], 0)[0]]
        for pipe, chunk in reversed(chunks):
            sys.stdout.buffer.write(chunk)
            yield pipe, _whole_lines(pending[pipe], chunk or b"\n")
            if not chunk:
                del pending[pipe]
        if exited:
            reads_left = reads_left - 1 if chunks else 0
    yield from ((pipe, _whole_lines(unfinished, b"\n")) for pipe, unfinished in pending.items())


def _whole_lines(unfinished: bytearray, chunk: bytes) -> list[str]:
    chunk = chunk.replace(b"\r", b"\n")
    end = len(chunk) if len(unfinished) > MAX_LINE_BYTES else chunk.rfind(b"\n") + 1
    lines = (unfinished + chunk[:end]).decode(errors="replace").removesuffix("\n").split("\n") if end else []
    if end:
        unfinished.clear()
    unfinished += chunk[end:]
    return lines
