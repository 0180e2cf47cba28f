"""Hashes of the code that trains and scores, so that nobody can improve the score by editing it."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from lab.snapshots.store import has_snapshot
from lab.store.workspace import Workspace

if TYPE_CHECKING:
    from lab.config.resolve import Config


def fingerprint(workspace: Workspace, config: Config) -> dict[str, str]:
    """Not of what is in a snapshot, since all of a campaign's runs take that of its first."""
    hashes, engine, host = {}, config.engine, config.host
    for path in engine.project(host).installed if has_snapshot(config.values) else engine.sources(host):
        if path.is_file() and not path.is_relative_to(workspace.runs):
            with path.open("rb") as file:
                hashes[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def changed_files(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return sorted(path for path in {*before, *now} if before.get(path) != now.get(path))
