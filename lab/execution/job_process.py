"""One of an engine's jobs as a child process, in a process group of its own."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import engines
from engines.runtime import EXIT_NO_ROOM, WORKING
from engines.util.files import read_object, write_json
from lab.errors import JobFailed
from lab.system import disk_space, processes

BOOT = Path(engines.__file__).with_name("boot.py")


class JobProcess:
    """`request` is what `engines.runtime.Job` reads. The job's own files go beside `request_path`."""

    def __init__(
        self,
        python: str,
        request: dict[str, Any],
        request_path: Path,
        *,
        folder: str,
        environment: Mapping[str, str],
        token: str,
        output: IO[Any] | int,
    ) -> None:
        self._request_path = request_path
        self._token = token
        self._beat: int | None = None
        self._heard_at = time.monotonic()
        self.warming_up = True
        write_json(request_path, {**request, "parent": os.getpid()})
        own = {"PYTHONUNBUFFERED": "1", processes.TOKEN_VARIABLE: token}
        try:
            self.process = subprocess.Popen(
                [python, str(BOOT), str(request_path)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=folder,
                env={**environment, **request["config"]["environ"], **own},
                start_new_session=True,
            )
        except OSError as error:
            raise JobFailed(f"cannot start the job: {error.filename}: {error.strerror}") from None

    def ended(self, patience: float) -> bool:
        deadline = time.monotonic() + patience
        while self.process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.02)
        return self.process.returncode is not None

    def silence(self) -> float:
        """Seconds since the heartbeat changed, by a clock that stands still while the machine sleeps."""
        heartbeat = self._request_path.with_suffix(".heartbeat")
        with suppress(OSError):
            beat, phase = heartbeat.stat().st_mtime_ns, heartbeat.read_text()
            if beat != self._beat and phase:
                self._beat, self._heard_at, self.warming_up = beat, time.monotonic(), phase != WORKING
        return time.monotonic() - self._heard_at

    @property
    def listening(self) -> bool:
        """Whether the job has got far enough to hear a stop request rather than die of it."""
        return self._beat is not None

    def ask_to_stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)

    def versions(self) -> dict[str, str]:
        return read_object(self._request_path.with_suffix(".versions")) or {}

    def finish(self) -> dict[str, Any]:
        """Ends whatever is left of the job, and returns its result. A failure is under "error"."""
        processes.clear(self._token, self.process.pid)
        code = self.process.wait()
        result = read_object(self._request_path.with_suffix(".result"))
        if result is not None:
            return result
        if code == EXIT_NO_ROOM:
            return {"error": disk_space.DISK_FULL}
        if code == -signal.SIGKILL:
            return {"error": "the job was killed by SIGKILL, perhaps for want of memory"}
        ending = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        return {"error": f"the job {ending} and left no result; see the log"}
