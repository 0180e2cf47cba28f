"""Tells the desktop, through the terminal, when a run or campaign ends or needs a person."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from textual.app import App

from lab.lifecycle import events
from lab.lifecycle.events import Event
from lab.store.workspace import Workspace
from lab.system import desktop
from tui.state.workspace_watcher import Snapshot

GATHER_SECONDS, APART_SECONDS = 1.0, 10.0


@dataclass
class _Burst:
    events: list[Event] = field(default_factory=list)
    last_sent: float = -math.inf


_bursts: WeakKeyDictionary[App[Any], _Burst] = WeakKeyDictionary()


def announce(app: App[Any], before: Snapshot, after: Snapshot) -> None:
    """What happens close together makes one notification."""
    if news := [*_of_campaign(before, after), *_of_runs(before, after)]:
        burst = _bursts.setdefault(app, _Burst())
        if not burst.events:
            delay = max(GATHER_SECONDS, burst.last_sent + APART_SECONDS - time.monotonic())
            app.set_timer(delay, lambda: _send(app, after.catalog.workspace, burst))
        burst.events += news


def _send(app: App[Any], workspace: Workspace, burst: _Burst) -> None:
    text, burst.events, burst.last_sent = events.summary(burst.events), [], time.monotonic()
    # Textual has no public way to write a sequence; its own bell does the same.
    if app._driver and (written := desktop.sequence(text, workspace.last_valid_settings().notify)):
        app._driver.write(written)


def _of_runs(before: Snapshot, after: Snapshot) -> Iterator[Event]:
    """Only active runs can have news, and the watcher has read their records already."""
    if before.catalog is after.catalog:
        return
    for earlier in before.catalog.active:
        run = after.catalog.get(earlier.id)
        if run is None or run is earlier or not (event := events.of_run(run)):
            continue
        if run.active:
            if not events.of_run(earlier):
                yield event
        # A campaign speaks for its runs, and whoever cancels a run knows of it.
        elif not run.request.campaign and (run.started_at or not run.stop_request.exists()):
            yield event


def _of_campaign(before: Snapshot, after: Snapshot) -> Iterator[Event]:
    earlier, campaign = before.campaign, after.campaign
    # The first that the watcher reads may have ended long ago.
    if not earlier or not campaign or earlier is campaign or earlier.id != campaign.id:
        return
    if (event := campaign.event()) and event != earlier.event():
        yield event
