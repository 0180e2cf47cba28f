"""The key `editable`: which files it means, and what is wrong with it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engines.spec import Problem
from lab.snapshots.store import MAX_FILE_BYTES, project_folder
from lab.store import secrets

if TYPE_CHECKING:
    from lab.config.resolve import Config

KEY = "editable"


def editable_files(values: Mapping[str, Any]) -> list[str]:
    """From the project's folder, as a snapshot names them."""
    folder = project_folder(values) or ""
    paths = (os.path.relpath(Path(folder, name), folder or None) for name in values.get(KEY) or ())
    return list(dict.fromkeys(paths))


def problems(config: Config) -> Iterator[Problem]:
    values = config.values
    if not values[KEY]:
        return
    if (folder := project_folder(values)) is None:
        remedy = "name your own file in env_name or wrappers, or leave this out"
        yield Problem(KEY, f"{values['env_name']} is trained here with no code of yours; {remedy}")
        return
    for name in editable_files(values):
        if fault := _fault(Path(folder), name, config.host.anywhere):
            yield Problem(KEY, f"{name} {fault}")
        elif name.endswith(".py") and not config.host.anywhere and _is_unused(config, Path(folder, name)):
            message = f"nothing seems to import {name}, so editing it may change nothing"
            yield Problem(KEY, message, "warning")


def _fault(folder: Path, name: str, anywhere: bool) -> str | None:
    path = folder / name
    if name.partition(os.sep)[0] == os.pardir:
        return f"is outside the project, {folder}; list files in it, or set cwd or module_folder higher up"
    if not name.isprintable() or '"' in name or "\\" in name:
        return "has a name that a patch cannot hold; rename it, and write folders with /"
    if anywhere:
        return None
    if os.path.isdir(path):  # noqa: PTH112 (Path raises on a name that is too long)
        return "is a folder; list each file"
    if not os.path.isfile(path):  # noqa: PTH113
        if any(mark in name for mark in "*?["):
            return "is a pattern; list each file"
        return f"is not a file in {folder}; give its path from there, and create it if it is new"
    if path.resolve() != folder.resolve() / name:
        return "is behind a symbolic link; list the file itself"
    if not os.access(path, os.R_OK):
        return "cannot be read; check its permissions"
    with path.open("rb") as file:
        return unfit(name, file.read(MAX_FILE_BYTES + 1))


def unfit(name: str, content: bytes) -> str | None:
    """Why a snapshot could not keep this version of a file, or a patch not show it."""
    if len(content) > MAX_FILE_BYTES:
        return "is larger than 1 MB; keep what may change in a smaller file"
    if b"\0" in content:
        return "is not text, or is UTF-16; save it as UTF-8"
    if secrets.holds_secret(Path(name).name, content):
        return "seems to hold a secret, which the lab never stores; keep that in the environment"
    return None


def _is_unused(config: Config, path: Path) -> bool:
    project = config.engine.project(config.host)
    # Without any, the environment failed to load, which is reported by itself.
    return bool(project.imported) and path not in project.imported
