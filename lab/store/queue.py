"""The durable queue: the order of the active runs, and whether launching is paused."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from engines.util.files import read_object, write_json
from lab.errors import LabError
from lab.store.catalog import Catalog, read_run
from lab.store.run import QUEUED, Run
from lab.store.workspace import Workspace


@dataclass
class Queue:
    order: list[str] = field(default_factory=list)
    paused: bool = False
    waits: dict[str, str] = field(default_factory=dict)
    """By run, what the supervisor says that it waits for. Those behind it simply wait their turn."""

    def why_waiting(self, run: Run) -> str:
        waits = run.state == QUEUED and not self.paused and self.waits.get(run.id)
        return f"waits for {waits}" if waits else ""


def queue_file(workspace: Workspace) -> Path:
    return workspace.internals / "queue.json"


def read(workspace: Workspace, catalog: Catalog | None = None) -> Queue:
    """Run folders are the source of truth: a damaged queue file loses only the order and the pause."""
    stored = read_object(queue_file(workspace)) or {}
    order = stored.get("order")
    if isinstance(order, list) and all(isinstance(run_id, str) for run_id in order):
        waits = stored.get("waits")
        return Queue(order, bool(stored.get("paused")), waits if isinstance(waits, dict) else {})
    return Queue([entry.id for entry in (catalog or Catalog(workspace)).entries if entry.active])


def active_runs(workspace: Workspace, queue: Queue) -> list[Run]:
    return [run for run_id in queue.order if (run := read_run(workspace.runs / run_id)).active]


@contextmanager
def editing(workspace: Workspace) -> Iterator[Queue]:
    with workspace.lock("queue"):
        queue = read(workspace)
        before = replace(queue, order=list(queue.order), waits=dict(queue.waits))
        yield queue
        if queue != before or read_object(queue_file(workspace)) is None:
            write_json(queue_file(workspace), asdict(queue))


def add(workspace: Workspace, prepared: Path, run_id: str) -> None:
    """Lists a run, then moves its finished folder into place. A crash between the two loses nothing."""
    with workspace.lock("queue"):
        queue = read(workspace)
        queue.order = [*(listed for listed in queue.order if listed != run_id), run_id]
        write_json(queue_file(workspace), asdict(queue))
        prepared.rename(workspace.runs / run_id)


def restore(workspace: Workspace, runs: list[Run]) -> None:
    """Re-adds active runs that were dropped while the queue file or their folder was damaged or missing."""
    with editing(workspace) as queue:
        queue.order += [run.id for run in runs if run.id not in queue.order and read_run(run.dir).active]


def remove(workspace: Workspace, run_id: str) -> None:
    with editing(workspace) as queue:
        queue.order = [listed for listed in queue.order if listed != run_id]


def move(workspace: Workspace, run: Run, position: int) -> None:
    """Makes a waiting run the `position`th to start, from 1."""
    with editing(workspace) as queue:
        waiting = [other.id for other in active_runs(workspace, queue) if other.state == QUEUED]
        if run.id not in waiting:
            raise LabError(f"run {run.id} is not waiting, so it has no place in the queue")
        waiting.remove(run.id)
        waiting.insert(max(0, position - 1), run.id)
        queue.order = [listed for listed in queue.order if listed not in waiting] + waiting
