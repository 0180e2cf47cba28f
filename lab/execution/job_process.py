"""One of an engine's jobs as an asyncio subprocess, in a process group of its own."""

from __future__ import annotations

import asyncio
import os
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import engines
from engines.runtime import EXIT_DISK_FULL, WORKING
from engines.util.exit_codes import describe_exit
from engines.util.files import read_object, write_json
from lab.errors import JobFailed
from lab.store import usage
from lab.system import disk_space, machine, processes
from lab.system.clock import AwakeClock

BOOT = Path(engines.__file__).with_name("boot.py")


class JobProcess:
    def __init__(self, process: asyncio.subprocess.Process, request_path: Path, token: str) -> None:
        self.process = process
        self.warming_up = True
        self._request_path = request_path
        self._token = token
        self._beat: int | None = None
        self.clock = AwakeClock()
        self._beat_seen_at = self.clock.now()

    @classmethod
    async def start(
        cls,
        python: str,
        request: dict[str, Any],
        request_path: Path,
        *,
        folder: str,
        environment: Mapping[str, str],
        token: str,
        output: IO[Any] | int,
    ) -> JobProcess:
        """`request` is what `engines.runtime.Job` reads. The job's own files go beside `request_path`."""
        write_json(request_path, {"cores": machine.cores(), **request, "parent": os.getpid()})
        own = {"PYTHONUNBUFFERED": "1", processes.TOKEN_VARIABLE: token}
        # First, so that whatever the user set outranks it.
        threads = (usage.share_of(Path(request["run_dir"])) or usage.Share()).variables()
        try:
            process = await asyncio.create_subprocess_exec(
                python,
                BOOT,
                request_path,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=asyncio.subprocess.STDOUT,
                cwd=folder,
                env={**threads, **environment, **request["config"]["environ"], **own},
                start_new_session=True,
            )
        except OSError as error:
            raise JobFailed(f"cannot start the job: {error.filename}: {error.strerror}") from None
        return cls(process, request_path, token)

    async def ends_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), seconds)
        return self.process.returncode is not None

    def seconds_since_beat(self) -> float:
        heartbeat = self._request_path.with_suffix(".heartbeat")
        with suppress(OSError):
            beat, phase = heartbeat.stat().st_mtime_ns, heartbeat.read_text()
            if beat != self._beat and phase:
                self._beat, self._beat_seen_at, self.warming_up = beat, self.clock.now(), phase != WORKING
        return self.clock.now() - self._beat_seen_at

    def ask_to_stop(self) -> bool:
        """False before the job's first heartbeat, when it has no handler yet and SIGTERM would kill it."""
        self.seconds_since_beat()
        if self._beat is not None and self.process.returncode is None:
            # Process.send_signal polls the child, and could take its exit code from under asyncio.
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, signal.SIGTERM)
        return self._beat is not None

    def settled(self) -> dict[str, Any]:
        """The keys of `[train]` that a job which was given a time has settled by now."""
        return read_object(self._request_path.with_suffix(".size")) or {}

    def status(self) -> dict[str, Any]:
        """What the job has published."""
        return read_object(self._request_path.with_suffix(".status")) or {}

    def versions(self) -> dict[str, str]:
        return read_object(self._request_path.with_suffix(".versions")) or {}

    async def finish(self) -> dict[str, Any]:
        """Kills whatever is left of the job, and returns its result. A failure is under "error"."""
        processes.kill_all(self._token, self.process.pid)
        code = await self.process.wait()
        result = read_object(self._request_path.with_suffix(".result"))
        if result is not None:
            return result
        if code == EXIT_DISK_FULL:
            return {"error": disk_space.DISK_FULL}
        if code == -signal.SIGKILL:
            return {"error": "the job was killed by SIGKILL, perhaps for want of memory"}
        return {"error": f"the job {describe_exit(code)} and left no result; see the log"}
