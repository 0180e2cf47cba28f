"""Reads the workspace in a thread, and hands the cockpit what has changed."""

from __future__ import annotations

import copy
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from textual.message import Message

from autopilot.campaign import Campaign, campaign_folders, campaigns_folder
from lab.errors import LabError
from lab.scheduling import control
from lab.store import inbox, queue
from lab.store.catalog import Catalog
from lab.store.queue import Queue
from lab.store.workspace import Workspace
from lab.system.file_events import wakeups
from lab.system.gauges import MachineGauges, Reading

POLL_SECONDS, EVENT_MS = 1.0, 100
GAUGE_SECONDS = 4.9
RESCAN_SECONDS = 30.0


@dataclass(frozen=True)
class Snapshot:
    catalog: Catalog
    queue: Queue
    best: frozenset[str]
    labbook: int = 0
    """Counts changes to the labbook and the notes."""
    campaign: Campaign | None = None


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


@dataclass
class WatcherFailed(CoalescedMessage):
    error: str


class WorkspaceWatcher:
    def __init__(self, workspace: Workspace, post: Callable[[Message], object]) -> None:
        self.workspace = workspace
        self.post = post
        self.stopped = threading.Event()
        self._catalog = Catalog(workspace)
        self._stamps: dict[Path, object] = {}
        self._done_at: dict[str, float] = {"rescan": time.monotonic()}
        self._machine = MachineGauges()
        self._last_error = ""
        self._campaign: Path | None = None
        self.snapshot = Snapshot(copy.copy(self._catalog), queue.read(workspace, self._catalog), self._best())

    def run(self) -> None:
        workspace = self.workspace
        folders = [workspace.root, workspace.runs, workspace.internals, workspace.inbox.parent]
        for _ in wakeups([*folders, workspace.labbook.parent], self.stopped, POLL_SECONDS, EVENT_MS):
            try:
                self.poll()
            except (LabError, OSError) as error:
                if str(error) != self._last_error:
                    self._last_error = str(error)
                    self.post(WatcherFailed(str(error)))

    def poll(self) -> None:
        catalog, before = self._catalog, self.snapshot
        if self._has_changed(self.workspace.inbox):
            self.post(InboxChanged(self._staged()))
        listed = self._has_changed(self.workspace.runs) | self._has_changed(queue.queue_file(self.workspace))
        if self._due("gauges", GAUGE_SECONDS):
            self.post(MachineRead(self._machine.read()))
            control.recover_runs(self.workspace, catalog.runs)
        if listed or self._due("rescan", RESCAN_SECONDS):
            changed, order = catalog.refresh(), queue.read(self.workspace, catalog)
            if changed or order != before.queue:
                self.snapshot = replace(before, catalog=copy.copy(catalog), queue=order, best=self._best())
        elif catalog.refresh_active():
            self.snapshot = replace(before, catalog=copy.copy(catalog))
        if self._has_changed(self.workspace.labbook) | self._has_changed(self.workspace.notes):
            self.snapshot = replace(self.snapshot, labbook=before.labbook + 1)
        try:
            self._poll_campaign()
        finally:
            if self.snapshot is not before:
                self.post(RunsChanged(self.snapshot))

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

    def _staged(self) -> str:
        try:
            return inbox.staged_text(self.workspace)
        except LabError as error:
            self.post(WatcherFailed(str(error)))
            return ""

    def _best(self) -> frozenset[str]:
        return frozenset(self._catalog.best_ids())

    def _has_changed(self, path: Path) -> bool:
        try:
            status = path.stat()
            stamp: object = status.st_mtime_ns, status.st_size, status.st_ino
        except OSError:
            stamp = None
        touched, self._stamps[path] = stamp != self._stamps.get(path), stamp
        return touched

    def _due(self, task: str, seconds: float) -> bool:
        due = time.monotonic() - self._done_at.get(task, -math.inf) >= seconds
        if due:
            self._done_at[task] = time.monotonic()
        return due
