"""Environments that each have a process."""

from __future__ import annotations

import multiprocessing
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from gymnasium.vector.utils import CloudpickleWrapper

from engines.mlx_baselines.common.vec_env.group import Env, EnvGroup

DIED = (
    "an environment's process died; see its output above. A script that starts processes must keep its "
    'work under `if __name__ == "__main__":`'
)


class SubprocVecEnv(EnvGroup):
    def __init__(self, env_fns: Sequence[Callable[[], Env]], start_method: str | None = None) -> None:
        context: Any = multiprocessing.get_context(start_method or "forkserver")
        self.remotes: list[Connection] = []
        self.processes: list[multiprocessing.Process] = []
        self._asked: list[Connection] = []
        for make in env_fns:
            ours, theirs = context.Pipe()
            arguments = (theirs, ours, CloudpickleWrapper(make))
            process = context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            theirs.close()
            self.remotes.append(ours)
            self.processes.append(process)
        super().__init__(len(self.remotes))

    def _send(self, function: Callable[..., Any], arguments: dict[int, tuple[Any, ...]]) -> None:
        self._asked = [self.remotes[index] for index in arguments]
        for remote, given in zip(self._asked, arguments.values(), strict=True):
            with suppress(ConnectionError):  # `_receive` reports it
                remote.send((function, given))

    def _receive(self) -> list[Any]:
        try:
            answers = [remote.recv() for remote in self._asked]
        except (EOFError, ConnectionError):
            raise RuntimeError(DIED) from None
        self._asked = []
        for answer in answers:
            if isinstance(answer, Exception):
                raise answer
        return answers

    def close(self) -> None:
        with suppress(Exception):
            self._receive()
        for remote, process in zip(self.remotes, self.processes, strict=True):
            with suppress(OSError):
                remote.send(None)
            remote.close()
            process.join()


def _serve(parent: Connection, parents_end: Connection, make: Callable[[], Env]) -> None:
    parents_end.close()  # a forked process inherits it, and would outlive a script that is killed
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the script, which may still want to save
    env = make()
    with suppress(EOFError, ConnectionError):
        while request := parent.recv():
            function, arguments = request
            try:
                parent.send(function(env, *arguments))
            except Exception as error:
                error.add_note(f"In the environment's process:\n{traceback.format_exc()}")
                parent.send(error)
    env.close()
