"""What is worth telling someone who is away: that a run or campaign has ended, or needs them."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lab import formatting
from lab.lifecycle import hook
from lab.store import secrets
from lab.store.catalog import read_run
from lab.store.run import Run
from lab.store.workspace import Workspace
from lab.system.file_system import create_once

STALL = "stall"
DETAIL_CHARACTERS = 200


class Event(NamedTuple):
    subject: str
    """`run` or `campaign`."""
    outcome: str
    text: str

    @classmethod
    def about(
        cls, subject: str, outcome: str, opening: str, details: Sequence[str | None], id_: str
    ) -> Event:
        """One line for a phone, with what matters most in front."""
        detail = secrets.masked(formatting.one_line("; ".join(filter(None, details))))
        detail = textwrap.shorten(detail, DETAIL_CHARACTERS, placeholder=" ...", break_on_hyphens=False)
        line = f"{opening}{detail and ': '}{detail} ({subject} {formatting.short_id(id_)})"
        return cls(subject, outcome, formatting.one_line(line))


def of_run(run: Run) -> Event | None:
    """None while all is well with an active run."""
    stall = next((alert.message for alert in run.progress.alerts if alert.name == STALL), None)
    if run.active and not stall:
        return None
    outcome = "stalled" if run.active else run.state
    changed = secrets.without(run.request.changes)
    order = sorted(changed, key=lambda name: (not name.startswith("train."), name == "train.seed"))
    changes = formatting.changes({name: changed[name] for name in order}, 60)
    details = [stall] if run.active else [run.summary or run.describe_score(), run.reason]
    opening = f"{run.name or run.request.baseline or 'a run'} {outcome}"
    return Event.about("run", outcome, opening, [*details, changes], run.id)


def summary(events: Sequence[Event]) -> str:
    """One line for several. A campaign's news is rarer, so it is spelled out."""
    runs = [event for event in events if event.subject == "run"]
    if len(runs) < 2:
        return "; ".join(event.text for event in events)
    counts = Counter(event.outcome for event in runs).most_common()
    tally = ", ".join(f"{count} {outcome}" for outcome, count in counts)
    return "; ".join(
        [*(event.text for event in events if event.subject != "run"), f"{len(runs)} runs: {tally}"]
    )


def post(workspace: Workspace, event: Event, document: dict[str, Any], log: Path) -> None:
    fields = {"event": f"{event.subject}_{event.outcome}", "text": event.text, event.subject: document}
    with suppress(OSError):
        hook.post(workspace, fields, log)


def post_for_run(workspace: Workspace, folder: Path) -> None:
    """From its saved record and labels. Each attempt tells of an outcome once, whoever closes it."""
    if workspace.last_valid_settings().on_event:
        run = read_run(folder)
        with suppress(OSError):
            if (event := of_run(run)) and create_once(run.claim_file.with_suffix(f".{event.outcome}"), ""):
                post(workspace, event, run.document(), run.log)
