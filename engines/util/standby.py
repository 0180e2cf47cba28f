"""A copy of this process as it is now, which waits to do one piece of work later."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

POLL_SECONDS = 0.1


class Standby:
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._pipe, theirs = Pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self._pipe.close()
                answer = work(theirs.recv())
                sys.stdout.flush()
                theirs.send(answer)
            finally:
                os._exit(0)
        theirs.close()

    def ask(self, request: Any, give_up: Callable[[], bool]) -> Any:
        """None if the work failed, or was given up."""
        with suppress(EOFError, OSError):
            self._pipe.send(request)
            while not self._pipe.poll(POLL_SECONDS):
                # Its own children would keep the pipe open after its death.
                if give_up() or (os.waitpid(self.pid, os.WNOHANG)[0] and not self._pipe.poll()):
                    return None
            return self._pipe.recv()
        return None
