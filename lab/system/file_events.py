"""Wakes a reader when files change, and now and then regardless, because NFS sends no events."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from pathlib import Path

from watchfiles import watch


def wakeups(folders: list[Path], stop: threading.Event, poll: float, step_ms: int = 20) -> Iterator[None]:
    """Yields at the start, whenever something directly in the folders changes, and every `poll` seconds."""

    def existing() -> list[Path]:
        return [folder for folder in folders if folder.is_dir()]

    while not stop.is_set():
        yield
        watched = existing()
        try:
            if not watched:
                stop.wait(poll)
                continue
            for _ in watch(
                *watched,
                watch_filter=lambda _, path: not path.endswith((".tmp", ".lock")),
                debounce=step_ms,
                step=step_ms,
                stop_event=stop,
                rust_timeout=int(poll * 1000),
                yield_on_timeout=True,
                recursive=False,
                raise_interrupt=False,
            ):
                yield
                if existing() != watched:
                    break
        except (OSError, RuntimeError):
            stop.wait(poll)  # file watching is unavailable, so fall back to polling
