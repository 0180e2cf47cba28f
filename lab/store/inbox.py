"""`proposals/next_config.json`, where anyone may stage the next run."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from engines.util.files import read_object, write_json, write_text
from lab import formatting
from lab.errors import LabError
from lab.parsing import documents
from lab.parsing.documents import Document
from lab.parsing.text import decode
from lab.store import labbook, rejections
from lab.store.rejections import NO_REASON, Rejection
from lab.store.workspace import Workspace
from lab.system.processes import Identity

BRIEFING = "briefing.json"
# A briefing that nobody answered must not claim a proposal that is written by hand weeks later.
BRIEFING_SECONDS = 24 * 3600
KEPT_NOTES = ".notes.txt"
GONE = "that proposal has left the inbox; it was taken or withdrawn meanwhile"


@dataclass
class Briefing:
    """That a proposer was briefed. Its folder also holds the baseline's recipe."""

    folder: Path
    time: float
    staged: str = ""
    """What the inbox held already, which therefore does not answer it."""
    answered: bool = False
    driver: dict[str, Any] | None = None
    """The process of a campaign that watches the inbox, and expects proposals for as long as it lives."""

    @property
    def is_open(self) -> bool:
        if driver := Identity.from_record(self.driver):
            return not driver.is_gone()
        return not self.answered and time.time() - self.time < BRIEFING_SECONDS

    def awaits(self, text: str) -> bool:
        return self.is_open and text != self.staged

    def save(self) -> None:
        write_json(self.folder / BRIEFING, {k: v for k, v in asdict(self).items() if k != "folder"})


def briefings(workspace: Workspace) -> list[Briefing]:
    """Newest first."""
    found = []
    for record in workspace.internals.glob(f"briefed-*/{BRIEFING}"):
        with suppress(TypeError):
            found.append(Briefing(record.parent, **read_object(record) or {}))
    return sorted(found, key=lambda one: one.time, reverse=True)


@contextmanager
def briefing(workspace: Workspace, name: str, by_campaign: bool) -> Iterator[Path]:
    """Opens or renews a briefing, once the block has written its recipe into the folder."""
    folder, staged = workspace.internals / f"briefed-{name}", ""
    with workspace.lock("inbox"):
        with suppress(LabError):
            staged = staged_text(workspace)
        if is_blank(staged) or any(
            one.folder == folder and one.awaits(staged) for one in briefings(workspace)
        ):
            staged = ""
        folder.mkdir(exist_ok=True)
        yield folder
        Briefing(folder, time.time(), staged, driver=asdict(Identity.own()) if by_campaign else None).save()


def close_briefings(workspace: Workspace, answer: str) -> None:
    """Closes those that a proposal may have answered. A campaign's stays open for its next."""
    for one in briefings(workspace):
        if one.is_open:
            one.answered, one.staged = one.awaits(answer) and not one.driver, ""
            one.save()


def staged_text(workspace: Workspace) -> str:
    """Empty where there is no proposal. Blank lines at the top stay, as errors count them."""
    text = documents.read_text(workspace.inbox) if workspace.inbox.exists() else ""
    return "" if documents.is_empty(text) else text.rstrip()


def staged_notes(workspace: Workspace) -> str:
    return _notes_in(workspace.inbox_notes)


def _notes_in(path: Path) -> str:
    try:
        return decode(path.read_bytes()).strip()
    except FileNotFoundError:
        return ""


def holds(workspace: Workspace, text: str) -> bool:
    try:
        return staged_text(workspace) == text
    except LabError:
        return False


def is_blank(text: str) -> bool:
    """`{}` is the usual way to empty the inbox, though whoever takes it on purpose gets the baseline."""
    return "".join(text.split()) in ("", "{}")


def parse(workspace: Workspace, text: str) -> Document:
    return documents.parse_json(text, str(workspace.inbox.relative_to(workspace.root)))


def clear(workspace: Workspace, taken: str) -> None:
    """Removes the proposal that was taken, and leaves one that has replaced it."""
    if holds(workspace, taken):
        workspace.inbox.unlink(missing_ok=True)


def _clear_with_notes(workspace: Workspace, text: str, notes: str) -> None:
    """Notes stay if they have been rewritten, or lie beside a newer proposal."""
    if holds(workspace, text) and staged_notes(workspace) == notes:
        workspace.inbox_notes.unlink(missing_ok=True)
    clear(workspace, text)


def set_aside(workspace: Workspace, text: str, reason: str) -> Path:
    """Takes a proposal and its notes out of the inbox, and keeps them beside it. Returns where."""
    kept = workspace.inbox.parent / "rejected" / f"{formatting.now().replace(':', '')}.json"
    with workspace.lock("inbox"):
        if not workspace.inbox.exists():
            raise LabError(GONE)
        notes = staged_notes(workspace) if holds(workspace, text) else ""
        kept.parent.mkdir(exist_ok=True)
        write_text(kept, text + "\n")
        if notes:
            write_text(kept.with_suffix(KEPT_NOTES), notes + "\n")
        where = f"kept as {kept.relative_to(workspace.root)}"
        labbook.append(workspace, "proposal rejected", reason or NO_REASON, where)
        _clear_with_notes(workspace, text, notes)
    return kept


def reject(workspace: Workspace, text: str, reason: str) -> Path:
    """Sets a proposal aside, so that the next briefing names it with the reason, which may be empty."""
    reason = formatting.plain(reason).strip()
    answered = [one.folder.name for one in briefings(workspace) if one.awaits(text)]
    kept = set_aside(workspace, text, reason)
    notes = _notes_in(kept.with_suffix(KEPT_NOTES))
    rejections.record(workspace, Rejection(text, reason, notes, briefings=answered))
    return kept


@contextmanager
def taking(workspace: Workspace, text: str | None) -> Iterator[None]:
    """Clears a proposal and its notes after the block queues it. Raises if it has been taken already."""
    with workspace.lock("inbox"):
        if text and not staged_text(workspace):
            raise LabError(GONE)
        notes = staged_notes(workspace) if text else ""
        yield
        if text:
            _clear_with_notes(workspace, text, notes)
            close_briefings(workspace, text)
