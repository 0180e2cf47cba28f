"""Finds a project's code and settings, in bounded time however much data lies beside them."""

from __future__ import annotations

import heapq
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from engines.util.files import CODE_SUFFIXES, SETTINGS_SUFFIXES
from lab.store.provenance import RECORDS
from lab.store.workspace import Workspace

if TYPE_CHECKING:
    from engines.spec import Project

MAX_FILES, MAX_ENTRIES = 20_000, 60_000
# A folder with more entries than this is data: the first without any code in it, the second even with.
DATA_ENTRIES, CROWDED_ENTRIES = 200, 10_000
SOURCE_SUFFIXES = (*CODE_SUFFIXES, ".pyx", ".pxd", ".cu", ".cc", ".hpp", ".rs", ".go", ".java", ".m", ".ts")
# These are read without being named, as Hydra reads its groups.
UNNAMED_SETTINGS = (".yaml", ".yml", ".gin", ".xml", ".urdf")
DATA_NAME = re.compile(r"(?i)(?<![a-z])(data(set)?s?|corpus|assets|cache)(?![a-z])")
OUTPUT_NAME = re.compile(
    r"(?i)(?<![a-z])(runs?|multirun|logs?|out(put)?s?|results?|checkpoints?|ckpts?|saved?|saves|models|videos?"
    r"|frames|plots|figures|te?mp|experiments|tb|tensorboard|wandb|mlruns)(?![a-z])"
)
SETTINGS_FOLDER = re.compile(r"(^|/)(conf|configs?|cfgs?|hyperparams)/")
SETTINGS_TEXT = re.compile(r"(?i).*(param(eter)?s|config|settings|args|options)\.txt")
SETTINGS_FILE = "lab.toml"
NEVER_SEARCHED = ("__pycache__", "node_modules", "site-packages", "wandb", "mlruns")


@dataclass
class Selection:
    files: dict[str, bool] = field(default_factory=dict)
    """Absolute paths, each with whether it counts towards the digest."""
    trees: list[Path] = field(default_factory=list)
    incomplete: bool = False


def select(workspace: Workspace, project: Project) -> Selection:
    records = {str(workspace.root / name) for name in RECORDS} | {str(workspace.settings_file)}
    named = [path for path in project.files if not path.is_relative_to(workspace.runs)]
    selection = Selection(dict.fromkeys(map(str, named), True))
    if project.folder is None:
        return selection
    selection.trees = _trees(project.folder, named, project.snapshot)
    selection.files |= dict.fromkeys(map(str, project.imported), True)
    for tree, path in _search(selection, records, {os.path.dirname(path) for path in selection.files}):  # noqa: PTH120
        name, inner = os.path.basename(path), path[len(tree) + 1 :]  # noqa: PTH119 (a Path each is slow)
        top = inner.partition(os.sep)[0] if os.sep in inner else ""
        if name.endswith(SOURCE_SUFFIXES):
            selection.files[path] = True
        elif not (OUTPUT_NAME.search(top) or DATA_NAME.search(top)) or inner in project.mentions:
            if project.snapshot:
                selection.files.setdefault(path, _may_be_read(inner, project.mentions))
            # In a folder that its runs write in, any other file may be an output.
            elif SETTINGS_FOLDER.search(inner) and name.endswith(UNNAMED_SETTINGS):
                selection.files[path] = True
    return selection


def _may_be_read(path: str, mentions: str) -> bool:
    """Settings that the script names, or whose name it may put together, as in f"{algo}.json"."""
    _, name = os.path.split(path)
    suffix = name[name.rfind(".") :]
    spellings = (name, f"}}{suffix}", f"%s{suffix}", f'"{suffix}"', f"'{suffix}'")
    return bool(suffix in UNNAMED_SETTINGS or SETTINGS_FOLDER.search(path)) or any(
        spelling in mentions for spelling in spellings
    )


def _trees(folder: Path, named: list[Path], snapshot: bool) -> list[Path]:
    """The working folder, the git repository around a snapshot's, and the folders of scripts elsewhere."""
    around = [parent for parent in folder.parents if snapshot and parent != Path.home()]
    trees = [folder, *islice((parent for parent in around if (parent / ".git").exists()), 1)]
    trees = trees[:1] if (folder / ".git").exists() else trees
    for path in named:
        trees += [] if any(map(path.is_relative_to, trees)) else [path.parent]
    return trees


def _search(selection: Selection, skipped: set[str], imported_from: set[str]) -> Iterator[tuple[str, str]]:
    """Each file with its tree. Folders near code come first, so that data cannot use up the limits."""
    trees = [str(tree) for tree in selection.trees]
    folders = [(0, place, tree) for place, tree in enumerate(trees)]
    entries_left, skipped = MAX_ENTRIES, skipped | set(trees)
    while folders:
        distance, place, folder = heapq.heappop(folders)
        if entries_left <= 0 or len(selection.files) >= MAX_FILES:
            selection.incomplete = distance < 2
            return
        entries = entries_of(folder, MAX_ENTRIES if folder in trees else CROWDED_ENTRIES + 1)
        entries_left -= len(entries) + 1
        if folder not in trees and _is_data_or_environment(entries):
            continue
        has_code = any(entry.name.endswith(SOURCE_SUFFIXES) for entry in entries)
        if (
            has_code
            and folder not in trees
            and folder not in imported_from
            and _only_prepares_data(folder, entries)
        ):
            continue
        never = (*NEVER_SEARCHED, *RECORDS, SETTINGS_FILE) if _is_workspace(entries) else NEVER_SEARCHED
        for entry in entries:
            if entry.name[0] == "." or entry.name in never or entry.path in skipped:
                continue
            if entry.is_dir(follow_symlinks=False):
                heapq.heappush(folders, (0 if has_code else distance + 1, place, entry.path))
            elif _is_code_or_settings(entry.name) and entry.is_file():
                yield trees[place], entry.path


def _is_workspace(entries: list[os.DirEntry[str]]) -> bool:
    """Any workspace, and not only the run's own, changes with every run in it."""
    return {SETTINGS_FILE, ".lab"} <= {entry.name for entry in entries}


def _is_code_or_settings(name: str) -> bool:
    return name.endswith(SOURCE_SUFFIXES + SETTINGS_SUFFIXES) or bool(SETTINGS_TEXT.fullmatch(name))


def _only_prepares_data(folder: str, entries: list[os.DirEntry[str]]) -> bool:
    """A folder of data stays one, though a `download.sh` lies in it."""
    is_package = any(entry.name == "__init__.py" for entry in entries)
    named = DATA_NAME.fullmatch(folder.rpartition(os.sep)[2]) is not None
    return named and not is_package and any(entry.is_dir() and entry.name[0] not in "._" for entry in entries)


def entries_of(folder: str | Path, limit: int) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return list(islice(listing, limit))
    except OSError:
        return []


def _is_data_or_environment(entries: list[os.DirEntry[str]]) -> bool:
    has_code = any(entry.name.endswith(SOURCE_SUFFIXES + UNNAMED_SETTINGS) for entry in entries)
    crowded = len(entries) > (CROWDED_ENTRIES if has_code else DATA_ENTRIES)
    return crowded or any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries)
