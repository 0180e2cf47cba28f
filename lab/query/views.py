"""How a person last looked at a workspace's runs. It is kept among their own files, not the workspace's."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, ValidationError, convert, field, to_builtins

from engines.util.files import read_object, write_json
from engines.util.user_folders import USER_FOLDERS
from lab.store.workspace import Workspace


class Layout(Struct):
    """Of a table. Its columns are the default ones, but for those that were added or hidden."""

    sort: str | None = None
    fold: str = "runs"
    added: list[str] = []
    hidden: list[str] = []

    def columns(self, default: list[str]) -> list[str]:
        return [key for key in dict.fromkeys([*default, *self.added]) if key not in self.hidden]


class View(Struct):
    task: str | None = None
    """None for all of them."""
    filter: str = ""
    order: str = "newest"
    """Of the list of runs."""
    layouts: dict[str, Layout] = field(default_factory=dict)
    """By task, since each has its own settings and metrics."""

    @property
    def layout(self) -> Layout:
        return self.layouts.setdefault(self.task or "", Layout())


def _file(workspace: Workspace) -> Path:
    key = hashlib.sha256(os.fsencode(workspace.root)).hexdigest()[:16]
    return USER_FOLDERS.user_state_path / "views" / f"{key}.json"


def load(workspace: Workspace) -> View:
    try:
        return convert(read_object(_file(workspace)), View)
    except (ValidationError, UnicodeError):
        return View()


def save(workspace: Workspace, view: View) -> None:
    with suppress(OSError):
        _file(workspace).parent.mkdir(parents=True, exist_ok=True)
        write_json(_file(workspace), to_builtins(view))
