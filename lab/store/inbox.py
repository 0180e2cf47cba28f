"""`proposals/next_config.json`, where anyone may stage the next run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from engines.util.files import write_text
from lab import formatting
from lab.errors import LabError
from lab.parsing import documents
from lab.parsing.documents import Document
from lab.store import labbook
from lab.store.workspace import Workspace


def staged_text(workspace: Workspace) -> str:
    """Empty where there is no proposal. Blank lines at the top stay, as errors count them."""
    text = documents.read_text(workspace.inbox) if workspace.inbox.exists() else ""
    return "" if documents.is_empty(text) else text.rstrip()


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
