"""Does a learner's tasks in the order given: at once, or in a second thread while the games go on."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import torch

T = TypeVar("T")
MAX_WAITING = 8


class Worker:
    def __init__(self, threaded: bool) -> None:
        threads = torch.get_num_threads()
        self._thread = ThreadPoolExecutor(1, "learner", _set_up, (threads,)) if threaded else None
        self._waiting: deque[Future[Any]] = deque()

    def submit(self, task: Callable[[], T]) -> Future[T]:
        if self._thread is None:
            done: Future[T] = Future()
            done.set_result(task())
            return done
        self.finish(leaving=MAX_WAITING)
        self._waiting.append(self._thread.submit(task))
        return self._waiting[-1]

    def finish(self, leaving: int = 0) -> None:
        """Waits for all but the last few tasks, and raises what any of them raised."""
        while len(self._waiting) > leaving:
            self._waiting.popleft().result()


def _set_up(threads: int) -> None:
    """Both are settings of a thread."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
