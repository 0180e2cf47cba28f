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
from lab.store import labbook
from lab.store.workspace import Workspace
from lab.system.processes import Identity

BRIEFING = "briefing.json"
# A briefing that nobody answered must not claim a proposal that is written by hand weeks later.
BRIEFING_SECONDS = 24 * 3600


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
    try:
        return decode(workspace.inbox_notes.read_bytes()).strip()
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


def reject(workspace: Workspace, text: str, reason: str) -> None:
    """Takes a proposal out of the inbox, and keeps it beside it."""
    kept = workspace.inbox.parent / "rejected" / f"{formatting.now().replace(':', '')}.json"
    kept.parent.mkdir(exist_ok=True)
    write_text(kept, text + "\n")
    labbook.append(workspace, "proposal rejected", reason, f"kept as {kept.relative_to(workspace.root)}")
    clear(workspace, text)


@contextmanager
def taking(workspace: Workspace, text: str | None) -> Iterator[None]:
    """Clears a proposal after the block queues it. Raises if another process has already taken it."""
    with workspace.lock("inbox"):
        if text and not staged_text(workspace):
            raise LabError("that proposal has left the inbox; it was taken or withdrawn meanwhile")
        yield
        if text:
            clear(workspace, text)
            close_briefings(workspace, text)
