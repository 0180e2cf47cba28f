"""`-w DIR`, which every command takes, and the workspace that follows from it."""

from __future__ import annotations

from lab.errors import LabError
from lab.store.workspace import Workspace

_named_workspace: str | None = None


def take_workspace(arguments: list[str]) -> list[str]:
    """Removes `-w DIR`, wherever it stands."""
    global _named_workspace
    rest, words = [], iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if word == "--":
            rest += [word, *words]
        elif flag in ("-w", "--workspace"):
            _named_workspace = value if equals else next(words, "")
            if not _named_workspace:
                raise LabError(f"{flag} needs a folder, as in {flag} ~/experiments")
        else:
            rest.append(word)
    return rest


def current_workspace() -> Workspace:
    return Workspace.find(_named_workspace)
