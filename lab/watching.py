"""Wakes a reader when files change, and now and then regardless, because NFS sends no events."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from pathlib import Path

from watchfiles import watch


def wakeups(
    folders: list[Path], stop: threading.Event, poll: float, step_ms: int = 20
) -> Iterator[set[Path]]:
    """Yields the paths that changed directly in the folders; none at the start and every `poll` seconds."""

    def existing() -> list[Path]:
        return [folder for folder in folders if folder.is_dir()]

    while not stop.is_set():
        yield set()
        watched = existing()
        try:
            if not watched:
                stop.wait(poll)
                continue
            for changes in watch(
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
                yield {Path(path) for _, path in changes}
                if existing() != watched:
                    break
        except (OSError, RuntimeError):
            stop.wait(poll)  # no watches are to be had, so polling is all there is
