"""Runs the `on_event` program. Events wait in a folder for a detached process, so nothing waits for them."""

from __future__ import annotations

import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from engines.runtime import append_line
from engines.util.exit_codes import describe_exit
from engines.util.files import read_object, to_json, write_json
from lab import formatting
from lab.store import secrets
from lab.store.workspace import Workspace
from lab.system import processes
from lab.system.clock import AwakeClock

WARNING = "[lab] warning: on_event: "
MAX_AT_ONCE = 4
# Events arrive in order, unless a call takes longer than this.
HEAD_START_SECONDS = 1.0
LINGER_SECONDS, POLL_SECONDS = 1.0, 0.02
QUOTED_BYTES, FLOOD_BYTES = 2000, 1 << 20
_started: dict[Path, tuple[float, subprocess.Popen[bytes]]] = {}


def post(workspace: Workspace, document: dict[str, Any], log: Path) -> None:
    """Returns at once. `log` is that of the run or campaign, and takes the warning if the call fails."""
    command = [
        os.path.expanduser(word) if word.startswith("~/") else word  # noqa: PTH111 (Path would tidy the rest)
        for word in workspace.last_valid_settings().on_event
    ]
    if not command:
        return
    program = workspace.root / command[0] if os.sep in command[0] else command[0]
    if shutil.which(program, path=_search_path()) is None:
        remedy = "give a program on PATH, or the path of an executable file from the workspace"
        _warn(log, f"cannot start {command[0]}; {remedy}")
        return
    _folder(workspace).mkdir(parents=True, exist_ok=True)
    event = {"command": command, "log": os.path.relpath(log, workspace.root), "document": document}
    write_json(_folder(workspace) / f"{time.time_ns()}_{log.parent.name}.json", event)
    _wake(workspace)


def _folder(workspace: Workspace) -> Path:
    return workspace.internals / "events" / processes.host_name()


def _lock_name() -> str:
    return f"events-{processes.host_name()}"


def _search_path() -> str:
    """A hook may call `lab`, even where that was started by its full path."""
    return os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])


def _wake(workspace: Workspace) -> None:
    # One that was just started holds no lock yet, but lingers for long enough to see this event.
    if workspace.root in _started and time.monotonic() - _started[workspace.root][0] < LINGER_SECONDS:
        return
    with workspace.lock(_lock_name(), wait=False) as idle:
        pass
    if idle:
        now, log = time.monotonic(), workspace.internals / "events.log"
        _started[workspace.root] = now, processes.spawn_detached(__name__, str(workspace.root), log=log)


def wait_briefly(workspace: Workspace, ids: Collection[str], seconds: float = 2.0) -> None:
    """Lets a command that follows these runs or campaigns show the warning of a hook that fails at once."""
    deadline, folders = time.monotonic() + seconds, _folder(workspace).parent
    while time.monotonic() < deadline and any(
        path.stem.partition("_")[2] in ids for path in folders.glob("*/*")
    ):
        time.sleep(POLL_SECONDS)


def finish(workspace: Workspace) -> None:
    """For a Slurm job, whose end takes all its processes with it."""
    if workspace.root in _started:
        _started[workspace.root][1].wait()
    if any(_folder(workspace).glob("*")):
        deliver(workspace, linger=0)


def deliver(workspace: Workspace, linger: float = LINGER_SECONDS) -> None:
    while workspace.internals.is_dir():
        with workspace.lock(_lock_name()):
            _deliver_all(workspace, linger)
        # Whoever posted an event while the lock was still held has left it to this process.
        if not _waiting(workspace):
            return


def _waiting(workspace: Workspace) -> list[Path]:
    return sorted(_folder(workspace).glob("[0-9]*.json"))


def _deliver_all(workspace: Workspace, linger: float) -> None:
    for abandoned in _folder(workspace).glob("*.taken"):
        abandoned.unlink()
    calls: list[threading.Thread] = []
    busy_at = time.monotonic()
    while True:
        quiet = time.monotonic() - busy_at >= linger
        calls, waiting = [call for call in calls if call.is_alive()], _waiting(workspace)
        if quiet and not (calls or waiting):
            return
        if waiting and len(calls) < MAX_AT_ONCE:
            taken = waiting[0].rename(waiting[0].with_suffix(".taken"))
            calls.append(threading.Thread(target=_deliver_one, args=(workspace, taken)))
            calls[-1].start()
            calls[-1].join(HEAD_START_SECONDS)
            busy_at = time.monotonic()
        else:
            time.sleep(POLL_SECONDS)


def _deliver_one(workspace: Workspace, path: Path) -> None:
    try:
        if event := read_object(path):
            command, log = event["command"], workspace.root / event["log"]
            try:
                failure = _call(workspace, command, event["document"])
            except (OSError, ValueError) as error:
                failure = f"could not start: {getattr(error, 'strerror', error)}"
            if failure:
                _warn(log, f"{command[0]} {failure}")
    finally:
        path.unlink(missing_ok=True)


def _call(workspace: Workspace, command: list[str], document: dict[str, Any]) -> str | None:
    """Returns what went wrong."""
    limit = workspace.last_valid_settings().on_event_seconds
    variables = {"LAB_WORKSPACE": str(workspace.root), "PWD": str(workspace.root), "PATH": _search_path()}
    with tempfile.TemporaryFile() as given:
        given.write(to_json(document).encode(errors="replace") + b"\n")
        given.seek(0)
        process = subprocess.Popen(
            command,
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=workspace.root,
            env=os.environ | variables,
            start_new_session=True,
        )
    said, size, clock, output = b"", 0, AwakeClock(), [process.stdout] if process.stdout else []
    with process:
        # What it left in the background holds the pipe open, and so is held to the same limit.
        while output or process.poll() is None:
            if clock.now() > limit:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                return f"was killed after {limit:g} s; mend it, or raise on_event_seconds in lab.toml"
            if select.select(output, [], [], POLL_SECONDS)[0]:
                block = os.read(output[0].fileno(), 1 << 16)
                said, size, output = (said + block)[-QUOTED_BYTES:], size + len(block), output * bool(block)
    if process.returncode:
        # An address among its arguments is often the password too.
        addresses = [os.fsencode(word) for word in command if "://" in word]
        known = [*addresses, *secrets.known_to(os.environ, workspace.root, {})]
        words = formatting.one_line(secrets.masked(said.decode(errors="replace"), known))[-300:]
        return describe_exit(process.returncode) + (f": {words}" if words else "")
    return f"printed {formatting.size(size)}, which nobody reads" if size > FLOOD_BYTES else None


def _warn(log: Path, message: str) -> None:
    with suppress(OSError):  # the run may have been removed
        append_line(log, f"{WARNING}{formatting.one_line(message)}")


if __name__ == "__main__":
    deliver(Workspace(Path(sys.argv[1]), unattended=True))
