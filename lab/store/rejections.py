"""`journal/rejections.jsonl`: the proposals that a person turned down and why, for later briefings."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import DecodeError, json

from lab import formatting
from lab.store.workspace import Workspace

NO_REASON = "no reason was given"


@dataclass
class Rejection:
    proposal: str
    reason: str
    notes: str = ""
    """The proposer's own reasons."""
    task: str = ""
    """Known for a campaign's proposal. One from the inbox has only its text and `briefings` to tell by."""
    briefings: list[str] = field(default_factory=list)
    """The folders of the briefings that it may have answered."""
    time: str = field(default_factory=formatting.now)


def _path(workspace: Workspace) -> Path:
    return workspace.labbook.with_name("rejections.jsonl")


def record(workspace: Workspace, rejection: Rejection) -> None:
    _path(workspace).parent.mkdir(exist_ok=True)
    line = json.encode(rejection)
    with workspace.lock("labbook"), _path(workspace).open("ab") as file:
        file.write(line + b"\n")


def read(workspace: Workspace) -> list[Rejection]:
    """Oldest first, without the lines that are damaged."""
    found = []
    for line in _path(workspace).read_bytes().splitlines() if _path(workspace).exists() else []:
        with suppress(DecodeError, UnicodeError):
            found.append(json.decode(line, type=Rejection))
    return found
