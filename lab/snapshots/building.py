"""Builds a run's working folder: its code as it was queued, and links to everything else in the project."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from engines.util.files import MODEL_SUFFIXES
from lab.snapshots import repository
from lab.snapshots.selection import (
    CROWDED_ENTRIES,
    DATA_ENTRIES,
    DATA_NAME,
    NEVER_SEARCHED,
    OUTPUT_NAME,
    SOURCE_SUFFIXES,
    entries_of,
)
from lab.snapshots.store import MAX_FILE_BYTES, SECRET, CodeStore, Manifest
from lab.store import secrets
from lab.store.workspace import Workspace

# A script writes through a link, so a file that it may overwrite is lent to it as a copy.
MAX_LENT_BYTES = 2_000_000_000
SAVED_NAME = re.compile(r"(?i)model|policy|agent|checkpoint|ckpt|best|last|final|weights|q_?table")
# Of data beside code. `os.walk` and `rglob` would not enter a link to a folder, so its files are linked.
MAX_MIRRORED_ENTRIES = 20_000
# Older than anything that the script writes. Zip files cannot hold a date before 1980.
CODE_TIME = 946_684_800

Placement = dict[str, str]
"""For a job: `folder` stands in for the `original` folder."""


class Builder:
    def __init__(self, workspace: Workspace, manifest: Manifest, project: Path, folder: Path) -> None:
        self.workspace, self.manifest, self.project, self.folder = workspace, manifest, project, folder
        self.trees = [Path(os.path.normpath(project / tree)) for tree in manifest.trees]
        above = Path(os.path.normpath(project.joinpath(*[os.pardir] * manifest.levels_up)))
        outside = (os.path.normpath(project / path) for path in manifest.files if path.startswith(os.pardir))
        self.original = Path(os.path.commonpath([above, *self.trees, *outside]))
        self.placed: list[str] = []
        self.linked_files: dict[str, int] = {}
        self.repositories: list[Path] = []
        self.unmirrored: list[str] = []
        self._searched: set[str] = set()
        self._room, self._entries_left = MAX_LENT_BYTES, MAX_MIRRORED_ENTRIES

    def build(self) -> Placement:
        store, inside = CodeStore(self.workspace), self.folder / self.project.relative_to(self.original)
        inside.mkdir(parents=True, exist_ok=True)
        executable = set(self.manifest.executable)
        for path, version in self.manifest.files.items():
            if path[0] == os.sep:
                continue
            target = Path(os.path.normpath(inside / path))
            if str(target.parent) not in self._searched:
                self._searched.add(str(target.parent))
                target.parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(target):
                continue
            unkept = self.manifest.unkept.get(path)
            if unkept is None:
                target.write_bytes(store.read(path, version))
                target.chmod(0o755) if path in executable else None
                os.utime(target, (CODE_TIME, CODE_TIME))
            # Python looks for a linked script's modules beside the original.
            elif unkept == SECRET and target.suffix == ".py" and not secrets.has_secret_name(target.name):
                shutil.copy2(self.project / path, target)
            else:
                target.symlink_to(os.path.normpath(self.project / path))
            self.placed.append(str(target))
        kept = set(self.placed)
        self._fill(self.original, self.folder, beside_code=False)
        for folder in self.repositories:
            repository.stand_in(self.original / folder.relative_to(self.folder), folder, kept)
        return {"original": str(self.original), "folder": str(self.folder)}

    def _fill(self, source: Path, target: Path, beside_code: bool) -> None:
        """Gives a folder the entries of its original that it lacks."""
        entries, present = entries_of(source, 6 * CROWDED_ENTRIES), set(os.listdir(target))  # noqa: PTH208
        tree = next((tree for tree in reversed(self.trees) if source.is_relative_to(tree)), None)
        if tree is None and len(entries) > CROWDED_ENTRIES:
            entries = [entry for entry in entries if entry.name in present]
        # Outside the project, and among data, there are only links.
        may_write = tree is not None and not DATA_NAME.search(str(source.relative_to(tree)))
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False) or (may_write and self._leads_to_outputs(entry))
            if entry.name in present and not is_folder:
                continue
            original, copy = Path(entry.path), target / entry.name
            if original == self.workspace.runs or entry.name == "__pycache__":
                continue
            if entry.name == ".git":
                self.repositories.append(target)
            elif is_folder and entry.name in present:
                if not copy.is_symlink() and not copy.is_file():
                    self._fill(original, copy, beside_code=tree is not None and original not in self.trees)
            elif original == self.workspace.root or (
                tree and is_folder and self._is_new_package(entry, target)
            ):
                continue
            elif is_folder and (original / ".lab").is_dir():  # another workspace
                self._lend_or_link(entry, copy, may_lend=False)
            elif is_folder and may_write and self._is_for_outputs(original):
                copy.mkdir()
                self._fill(original, copy, beside_code)
            elif is_folder and beside_code and self._is_mirrored(original):
                copy.mkdir()
                self._mirror(original, copy)
            elif not (tree and entry.name.endswith(SOURCE_SUFFIXES) and self._was_added_since(entry, target)):
                with suppress(FileNotFoundError):
                    self._lend_or_link(entry, copy, may_write and len(entries) <= DATA_ENTRIES)

    def _leads_to_outputs(self, entry: os.DirEntry[str]) -> bool:
        """A link such as `models`, to a cluster's scratch space."""
        if not (entry.is_symlink() and OUTPUT_NAME.search(entry.name) and entry.is_dir()):
            return False
        folder = Path(entry.path).resolve()
        inner = Path(entry.path).parent.resolve(), self.workspace.runs.resolve()
        return not any(path.is_relative_to(folder) for path in inner)

    def _is_mirrored(self, folder: Path) -> bool:
        if folder.name[0] == "." or folder.name in NEVER_SEARCHED or (folder / "pyvenv.cfg").exists():
            return False
        size = _size(folder, self._entries_left)
        if size > self._entries_left or self.workspace.root.is_relative_to(folder):
            self.unmirrored.append(os.path.relpath(folder, self.project))
            self._entries_left //= 2  # counting takes time too
            return False
        self._entries_left -= size
        return True

    def _mirror(self, source: Path, target: Path) -> None:
        for entry in entries_of(source, MAX_MIRRORED_ENTRIES):
            if entry.is_dir(follow_symlinks=False):
                (target / entry.name).mkdir()
                self._mirror(Path(entry.path), target / entry.name)
            else:
                self._lend_or_link(entry, target / entry.name, may_lend=False)

    def _was_added_since(self, entry: os.DirEntry[str], target: Path) -> bool:
        return str(target) in self._searched and entry.name[0] != "." and not self.manifest.incomplete

    def _is_new_package(self, entry: os.DirEntry[str], target: Path) -> bool:
        """One that was there when the run was queued is in the snapshot. A new one could shadow a module."""
        is_package = entry.name not in NEVER_SEARCHED and os.path.isfile(f"{entry.path}/__init__.py")  # noqa: PTH113
        return (
            is_package
            and not entry.is_symlink()
            and self._was_added_since(entry, target)
            and len(entries_of(entry.path, CROWDED_ENTRIES + 1)) <= CROWDED_ENTRIES
        )

    def _is_for_outputs(self, folder: Path) -> bool:
        """Such a folder is made anew, so that what the script adds to it is the run's own."""
        if (
            folder.name[0] == "."
            or DATA_NAME.search(folder.name)
            or self.workspace.root.is_relative_to(folder)
        ):
            return False
        named = OUTPUT_NAME.search(folder.name) or (
            OUTPUT_NAME.search(folder.parent.name) and folder.parent not in self.trees
        )
        return bool(named) or _size(folder, DATA_ENTRIES) <= DATA_ENTRIES

    def _lend_or_link(self, entry: os.DirEntry[str], copy: Path, may_lend: bool) -> None:
        self.placed.append(str(copy))
        if entry.is_file(follow_symlinks=False):
            name, status = entry.name, entry.stat()
            is_save = name.endswith((*MODEL_SUFFIXES, ".log")) and (
                SAVED_NAME.search(name) or OUTPUT_NAME.search(f"{copy.parent.name} {copy.suffix}")
            )
            private = name[0] == "." or secrets.has_secret_name(name) or not os.access(entry.path, os.R_OK)
            small = status.st_size <= (self._room if is_save else min(self._room, MAX_FILE_BYTES))
            if may_lend and small and not private and not DATA_NAME.search(name):
                self._room -= status.st_size
                shutil.copy2(entry.path, copy)
                return
            if any(map(Path(entry.path).is_relative_to, self.trees)):
                self.linked_files[entry.path] = status.st_mtime_ns
        copy.symlink_to(entry.path)


def _size(folder: Path, limit: int) -> int:
    """Its entries at any depth, counted up to just beyond the limit."""
    folders, left = [folder], limit
    while folders and left >= 0:
        entries = entries_of(folders.pop(), left + 1)
        left -= len(entries)
        folders += [Path(entry.path) for entry in entries if entry.is_dir(follow_symlinks=False)]
    return limit - left
