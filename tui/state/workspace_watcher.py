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


class Latest(Message):
    """Only the newest of its kind is worth handling."""

    def can_replace(self, message: Message) -> bool:
        return type(message) is type(self)


@dataclass
class RunsChanged(Latest):
    snapshot: Snapshot


@dataclass
class MachineRead(Latest):
    reading: Reading


@dataclass
class InboxChanged(Latest):
    text: str


@dataclass
class WatcherFailed(Latest):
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
                self.look()
            except (LabError, OSError) as error:
                if str(error) != self._last_error:
                    self._last_error = str(error)
                    self.post(WatcherFailed(str(error)))

    def look(self) -> None:
        catalog, before = self._catalog, self.snapshot
        if self._touched(self.workspace.inbox):
            self.post(InboxChanged(self._staged()))
        listed = self._touched(self.workspace.runs) | self._touched(queue.queue_file(self.workspace))
        if self._due("gauges", GAUGE_SECONDS):
            self.post(MachineRead(self._machine.read()))
            control.recover_runs(self.workspace, catalog.runs)
        if listed or self._due("rescan", RESCAN_SECONDS):
            changed, order = catalog.refresh(), queue.read(self.workspace, catalog)
            if changed or order != before.queue:
                self.snapshot = replace(before, catalog=copy.copy(catalog), queue=order, best=self._best())
        elif catalog.refresh_active():
            self.snapshot = replace(before, catalog=copy.copy(catalog))
        if self._touched(self.workspace.labbook) | self._touched(self.workspace.notes):
            self.snapshot = replace(self.snapshot, labbook=before.labbook + 1)
        try:
            self._look_at_campaign()
        finally:
            if self.snapshot is not before:
                self.post(RunsChanged(self.snapshot))

    def _look_at_campaign(self) -> None:
        shown = self.snapshot.campaign
        if self._touched(campaigns_folder(self.workspace)) | self._due("campaigns", GAUGE_SECONDS):
            self._campaign = next(reversed(campaign_folders(self.workspace)), None)
        # Actions and the record are files in its folder, so each change touches that.
        died = (
            shown is not None
            and shown.state == "running"
            and not shown.alive
            and self._due("died", RESCAN_SECONDS)
        )
        if self._campaign and (self._touched(self._campaign) or died):
            self.snapshot = replace(self.snapshot, campaign=Campaign.read(self._campaign))

    def _staged(self) -> str:
        try:
            return inbox.staged_text(self.workspace)
        except LabError as error:
            self.post(WatcherFailed(str(error)))
            return ""

    def _best(self) -> frozenset[str]:
        return frozenset(self._catalog.best_ids())

    def _touched(self, path: Path) -> bool:
        try:
            status = path.stat()
            stamp: object = status.st_mtime_ns, status.st_size, status.st_ino
        except OSError:
            stamp = None
        touched, self._stamps[path] = stamp != self._stamps.get(path), stamp
        return touched

    def _due(self, chore: str, seconds: float) -> bool:
        due = time.monotonic() - self._done_at.get(chore, -math.inf) >= seconds
        if due:
            self._done_at[chore] = time.monotonic()
        return due
