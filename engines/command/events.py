"""Finds the TensorBoard event files that one script writes, among those of other runs."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import socket
import time
from contextlib import suppress
from pathlib import Path

import psutil

from engines.command.event_files import EventFile, Row
from engines.runtime import TRACKER_EVENTS_SUFFIX

READ_SECONDS, SEARCH_SECONDS = 0.25, 1.0
# Most writers name a file events.out.tfevents.TIME.HOST.PID.COUNT. tensorboardX stops at the host.
EVENT_FILE_NAME = re.compile(rf"tfevents\.\d+\.{re.escape(socket.gethostname())}(?:\.(\d+)\.\d+|(?![\w-]))")


class Events:
    """Create it before the script starts: files that already exist are not the script's."""

    def __init__(self, run_dir: Path, pattern: str | None) -> None:
        self._run_dir = run_dir.resolve()
        self._patterns = [glob.escape(str(run_dir)), *([pattern] if pattern else [])]
        self._known = self._search()
        self._files: list[EventFile] = []
        self._next_read_time = self._next_search_time = 0.0

    def rows(self) -> list[Row]:
        """The rows written since the last call. Cheap enough to call at every line of output."""
        now = time.monotonic()
        if now < self._next_read_time:
            return []
        if now >= self._next_search_time:
            self._claim_new_files()
            self._next_search_time = now + max(SEARCH_SECONDS, 20 * (time.monotonic() - now))
        self._next_read_time = now + READ_SECONDS
        return self._read()

    def last_rows(self, script_pid: int) -> list[Row]:
        """The remaining rows. If the script ended before any file was traced to it, claims orphaned files."""
        self._claim_new_files(script_pid)
        if not self._files:
            for path in self._search() - self._known:
                if _is_orphaned(path) and _claim(path, self._run_dir):
                    self._files.append(EventFile(path))
        return self._read()

    def _read(self) -> list[Row]:
        return sorted((row for file in self._files for row in file.rows()), key=lambda row: row.wall_time)

    def _claim_new_files(self, *exited_pids: int) -> None:
        new_files = self._search() - self._known
        descendants = psutil.Process().children(recursive=True) if new_files else []
        pids, open_files = (
            {*exited_pids, *(process.pid for process in descendants)},
            _files_open_in(descendants),
        )
        for path in sorted(new_files):
            inside = self._run_dir in path.parents
            if inside or ((_writer_pid(path) in pids or path in open_files) and _claim(path, self._run_dir)):
                self._known.add(path)
                self._files.append(EventFile(path))
            elif _marker_path(path).exists():
                self._known.add(path)

    def _search(self) -> set[Path]:
        found = set()
        for pattern in self._patterns:
            for match in map(Path, glob.iglob(pattern, recursive=True)):  # noqa: PTH207 (it is absolute)
                with suppress(OSError):
                    found |= {match, *match.rglob("*tfevents*")}
        ours = (
            path
            for path in found
            if "tfevents" in path.name and not path.name.endswith(TRACKER_EVENTS_SUFFIX)
        )
        return {path.resolve() for path in ours if path.is_file()}


def _writer_pid(path: Path) -> int | None:
    named = EVENT_FILE_NAME.search(path.name)
    return int(named[1]) if named and named[1] else None


def _files_open_in(processes: list[psutil.Process]) -> set[Path]:
    open_files = set()
    for process in processes:
        with suppress(psutil.Error):
            open_files |= {Path(file.path) for file in process.open_files()}
    return open_files


def _is_orphaned(path: Path) -> bool:
    """Whether it was written on this machine, by a process that has ended."""
    if not EVENT_FILE_NAME.search(path.name):
        return False
    pid = _writer_pid(path)
    return not psutil.pid_exists(pid) if pid else path not in _files_open_in(list(psutil.process_iter()))


def _marker_path(path: Path) -> Path:
    # TensorBoard would try to read any file with "tfevents" in its name.
    return path.with_name(f".lab-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}")


def _claim(path: Path, run_dir: Path) -> bool:
    """Writes a marker with the run's id beside the file. False if another run has claimed it."""
    try:
        with _marker_path(path).open("x") as marker:
            marker.write(f"{run_dir.name}\n")
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True
