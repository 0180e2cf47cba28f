"""Reads the workspace in a thread, and hands the cockpit what has changed."""

from __future__ import annotations

import copy
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from stat import S_ISDIR

from textual.message import Message

from autopilot.campaign import Campaign, campaign_folders, campaigns_folder
from lab.query.rows import Rows
from lab.scheduling import control
from lab.store import inbox, queue
from lab.store.catalog import Catalog
from lab.store.queue import Queue
from lab.store.workspace import Workspace
from lab.system.file_events import wakeups
from lab.system.gauges import MachineGauges, Reading
from tui.state.failures import Failures

POLL_SECONDS, EVENT_MS = 1.0, 100
GAUGE_SECONDS = 4.9
RESCAN_SECONDS = 30.0
# The coarsest step of a file system's clock.
MTIME_SECONDS = 2.0


@dataclass(frozen=True)
class Snapshot:
    catalog: Catalog
    queue: Queue
    best: frozenset[str]
    labbook: int = 0
    """Counts changes to the labbook and the notes."""
    campaign: Campaign | None = None
    rows: Rows | None = None
    """None until they are read, which the first paint does not wait for."""
    revision: int = 0
    """Counts changes to the runs, other than the progress of active ones."""


class CoalescedMessage(Message):
    """A newer message of the same type replaces it in the queue."""

    def can_replace(self, message: Message) -> bool:
        return type(message) is type(self)


@dataclass
class RunsChanged(CoalescedMessage):
    snapshot: Snapshot


@dataclass
class MachineRead(CoalescedMessage):
    reading: Reading


@dataclass
class InboxChanged(CoalescedMessage):
    text: str
    catalog: Catalog


class WorkspaceWatcher:
    def __init__(self, workspace: Workspace, post: Callable[[Message], object]) -> None:
        self.workspace = workspace
        self.post = post
        self.stopped = threading.Event()
        self._catalog = Catalog(workspace)
        self._stamps: dict[Path, object] = {}
        self._done_at: dict[str, float] = {"rescan": time.monotonic()}
        self._machine = MachineGauges()
        self._failures = Failures(post)
        self._polling = threading.Lock()
        self._campaign: Path | None = None
        self.snapshot = Snapshot(copy.copy(self._catalog), queue.read(workspace, self._catalog), self._best())

    def run(self) -> None:
        while not self.stopped.is_set():
            with self._failures.reading("file events"):
                self._watch()
            self.stopped.wait(POLL_SECONDS)

    def _watch(self) -> None:
        workspace = self.workspace
        folders = [workspace.root, workspace.runs, workspace.internals, workspace.inbox.parent]
        for _ in wakeups([*folders, workspace.labbook.parent], self.stopped, POLL_SECONDS, EVENT_MS):
            if self._due("gauges", GAUGE_SECONDS):
                with self._failures.reading("gauges"):
                    self.post(MachineRead(self._machine.read()))
                with self._failures.reading("runners"):
                    control.recover_runs(workspace, self._catalog.active)
            self.poll()

    def poll(self) -> None:
        """Posts what has changed. Any thread may call it. A part that fails does not stop the others."""
        parts = {
            "runs": self._poll_runs,
            "labbook": self._poll_labbook,
            "campaign": self._poll_campaign,
            "proposal": self._poll_inbox,
            "settings": self.read_rows,
        }
        with self._polling:
            before = self.snapshot
            for subject, read in parts.items():
                stamps = dict(self._stamps)
                with self._failures.reading(subject):
                    read()
                if subject in self._failures.errors:
                    self._stamps = stamps  # so that the next poll tries again
            if self.snapshot is not before:
                self.post(RunsChanged(self.snapshot))

    def _poll_runs(self) -> None:
        catalog, before = self._catalog, self.snapshot
        # The catalog may hold changes that a failed poll never handed on.
        behind = "runs" in self._failures.errors
        listed = self._has_changed(self.workspace.runs) | self._has_changed(queue.queue_file(self.workspace))
        if listed or behind or self._due("rescan", RESCAN_SECONDS):
            changed, order = catalog.refresh(), queue.read(self.workspace, catalog)
            if changed or behind or order != before.queue:
                self._hand_on(replace(before, queue=order, best=self._best(), revision=before.revision + 1))
        elif catalog.refresh_active():
            active = (entry for entry in before.catalog.entries if entry.active)
            moved_on = any(catalog.entry(entry.id).state != entry.state for entry in active)
            self._hand_on(replace(before, revision=before.revision + moved_on))

    def _hand_on(self, snapshot: Snapshot) -> None:
        catalog = copy.copy(self._catalog)
        rows = None if snapshot.rows is None else Rows(catalog, snapshot.rows)
        self.snapshot = replace(snapshot, catalog=catalog, rows=rows)

    def read_rows(self) -> None:
        if (before := self.snapshot).rows is None:
            self.snapshot = replace(before, rows=Rows(before.catalog), revision=before.revision + 1)

    def _poll_labbook(self) -> None:
        if self._has_changed(self.workspace.labbook) | self._has_changed(self.workspace.notes):
            self.snapshot = replace(self.snapshot, labbook=self.snapshot.labbook + 1)

    def _poll_inbox(self) -> None:
        if self._has_changed(self.workspace.inbox) | self._has_changed(self.workspace.inbox_notes):
            text = ""
            try:
                text = inbox.staged_text(self.workspace)
            finally:
                self.post(InboxChanged(text, self.snapshot.catalog))

    def _poll_campaign(self) -> None:
        shown = self.snapshot.campaign
        if self._has_changed(campaigns_folder(self.workspace)) | self._due("campaigns", GAUGE_SECONDS):
            self._campaign = next(reversed(campaign_folders(self.workspace)), None)
        # Requests and the record are files in its folder, so every change updates the folder's mtime.
        died = (
            shown is not None
            and shown.state == "running"
            and not shown.alive
            and self._due("died", RESCAN_SECONDS)
        )
        if self._campaign and (self._has_changed(self._campaign) or died):
            self.snapshot = replace(self.snapshot, campaign=Campaign.read(self._campaign))

    def _best(self) -> frozenset[str]:
        return frozenset(self._catalog.best_ids())

    def _has_changed(self, path: Path) -> bool:
        try:
            status = path.stat()
            # Two changes to a folder can leave the same stamp, so it is read once more when it has aged.
            recent = S_ISDIR(status.st_mode) and abs(time.time() - status.st_mtime) < MTIME_SECONDS
            stamp: object = status.st_mtime_ns, status.st_size, status.st_ino, recent
        except OSError:
            stamp = None
        touched, self._stamps[path] = stamp != self._stamps.get(path), stamp
        return touched

    def _due(self, task: str, seconds: float) -> bool:
        due = time.monotonic() - self._done_at.get(task, -math.inf) >= seconds
        if due:
            self._done_at[task] = time.monotonic()
        return due
