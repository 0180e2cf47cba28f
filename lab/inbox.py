"""`proposals/next_config.json`, where anyone may stage the next run."""

from __future__ import annotations

from lab import documents
from lab.documents import Document
from lab.workspace import Workspace


def staged_text(workspace: Workspace) -> str:
    """Empty where there is no proposal."""
    return documents.read_text(workspace.inbox).strip() if workspace.inbox.exists() else ""


def parse(workspace: Workspace, text: str) -> Document:
    return documents.parse_json(text, str(workspace.inbox.relative_to(workspace.root)))


def clear(workspace: Workspace, taken: str) -> None:
    """Removes the proposal that was taken, and leaves one that has replaced it."""
    if staged_text(workspace) == taken:
        workspace.inbox.unlink(missing_ok=True)
