"""The code of runs: for each a manifest of its files, and their versions."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

import engines
from engines.util.files import write_text
from lab.errors import LabError
from lab.snapshots.packs import Packs, version_of
from lab.snapshots.selection import MAX_FILES, select
from lab.store import secrets
from lab.store.run import Run
from lab.store.workspace import Workspace

if TYPE_CHECKING:
    from engines.spec import Project

MAX_FILE_BYTES, MAX_TOTAL_BYTES = 1_000_000, 200_000_000
SECRET, TOO_LARGE = "may hold a secret", "is too large"
MANIFEST, IGNORE = ".manifest", ".gitignore"


def has_snapshot(config: Mapping[str, Any]) -> bool:
    return bool(config.get("snapshot") or config.get("editable"))


def project_folder(config: Mapping[str, Any]) -> str | None:
    """The folder of the user's code, from which a snapshot's paths start."""
    return config.get("cwd") or config.get("module_folder")


def patch_name(versions: Mapping[str, str]) -> str:
    """From the versions of the edited files, so that equal edits have equal names."""
    return version_of(json.dumps(versions, sort_keys=True).encode())[:10]


class Manifest(msgspec.Struct):
    """Paths are relative to the folder that the run works in. Absolute ones are run from where they are."""

    files: dict[str, str] = {}
    """The hash of each."""
    uncounted: list[str] = []
    """Settings that the script does not seem to read, which stay out of the digest."""
    executable: list[str] = []
    unkept: dict[str, str] = {}
    """Those of which there is no copy, and why."""
    snapshot: bool = False
    trees: list[str] = []
    levels_up: int = 0
    incomplete: bool = False
    originals: dict[str, str] = {}
    """Of the files that a patch changed, the versions that score the run."""

    @property
    def patch(self) -> str | None:
        return patch_name({path: self.files[path] for path in self.originals}) if self.originals else None

    def unedited(self) -> Manifest:
        return msgspec.structs.replace(self, files=self.files | self.originals, originals={})

    @property
    def digest(self) -> str:
        # Where a package is installed is no part of its code.
        uncounted = set(self.uncounted)
        counted = sorted(
            (path.rpartition(os.sep)[2] if path[0] == os.sep else path, version)
            for path, version in self.files.items()
            if path not in uncounted
        )
        # Once a patch is applied to the project, the same files are scored by other code.
        counted += sorted(self.originals.items())
        return version_of(os.fsencode(repr(counted)))[:12]

    def warnings(self) -> list[str]:
        """What escapes a snapshot."""
        lines = []
        for reason in (SECRET, TOO_LARGE):
            paths = sorted(
                path
                for path in self.unkept.keys() - self.uncounted
                if self.unkept[path] == reason and path[0] != os.sep
            )
            more = f" (and {len(paths) - 1} more)" if len(paths) > 1 else ""
            lines += [f"{paths[0]} {reason}{more}, so the run reads it from the project"] if paths else []
        if self.incomplete:
            lines.append(
                f"the search for code stopped at its limits ({MAX_FILES:,} files); the rest is read live"
            )
        return lines if self.snapshot else []


class CodeStore:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.folder = workspace.internals / "code"
        self._packs = Packs(self.folder)

    def capture(self, project: Project) -> Manifest:
        selection, folder = select(self.workspace, project), project.folder
        inside = f"{folder}{os.sep}"

        def name(path: str) -> str:
            return (
                path
                if not folder
                else path[len(inside) :]
                if path.startswith(inside)
                else os.path.relpath(path, folder)
            )

        manifest = Manifest(
            uncounted=sorted(name(path) for path, counted in selection.files.items() if not counted),
            snapshot=project.snapshot,
            trees=[name(str(tree)) for tree in selection.trees],
            levels_up=project.levels_up,
            incomplete=selection.incomplete,
        )
        self._add_files(
            manifest, folder or Path(), [*map(name, selection.files), *map(str, project.installed)]
        )
        return manifest

    def patched(self, baseline: Manifest, edits: Mapping[str, bytes]) -> Manifest:
        versions = {path: version_of(content) for path, content in edits.items()}
        self._packs.add({versions[path]: edits[path] for path in edits if versions[path] not in self._packs})
        originals = {path: baseline.files[path] for path in edits}
        return msgspec.structs.replace(baseline, files=baseline.files | versions, originals=originals)

    def changed_unkept(self, manifest: Manifest, folder: Path) -> list[str]:
        """The code that a snapshot has to read from the project, where that is no longer what it was."""
        now = Manifest()
        paths = sorted(path for path in manifest.unkept.keys() - manifest.uncounted if path[0] != os.sep)
        self._add_files(now, folder, paths)
        return [path for path in paths if now.files.get(path) != manifest.files[path]]

    def edited_since(self, run: Run) -> str | None:
        """A file of the user's that the run read live, and that is no longer what it was."""
        manifest, ours = self.manifest_of(run), Path(engines.__file__).parent
        if manifest is None or manifest.snapshot:
            return None
        for path, version in manifest.files.items():
            file = Path(path)
            theirs = file.is_absolute() and not file.is_relative_to(ours) and path not in manifest.unkept
            if theirs and file.is_file() and version_of(file.read_bytes()) != version:
                return file.name
        return None

    def refresh(self, manifest: Manifest, folder: Path) -> Manifest:
        """With the files that a run reads live as they are now: all of them, unless it has a snapshot."""
        live = {
            path: None
            for path in manifest.files
            if not manifest.snapshot or path in manifest.unkept or path[0] == os.sep
        }
        fresh = msgspec.structs.replace(
            manifest,
            files={path: version for path, version in manifest.files.items() if path not in live},
            executable=[path for path in manifest.executable if path not in live],
            unkept={},
        )
        self._add_files(fresh, folder, live)
        return fresh

    def _add_files(self, manifest: Manifest, folder: Path, paths: Iterable[str]) -> None:
        room, base, new = MAX_TOTAL_BYTES, str(folder), dict[str, bytes]()
        for path in paths:
            try:
                with open(os.path.join(base, path), "rb", buffering=0) as file:  # noqa: PTH118, PTH123 (speed)
                    status = os.fstat(file.fileno())
                    content = file.read() if status.st_size <= min(room, MAX_FILE_BYTES) else None
            except OSError:
                continue  # gone, or not ours to read, and then not the script's either
            if content is None:
                manifest.files[path] = version_of(f"{status.st_size} {status.st_mtime_ns}".encode())
                manifest.unkept[path] = TOO_LARGE
                continue
            room -= len(content)
            manifest.files[path] = version = version_of(content)
            manifest.executable += [path] * bool(status.st_mode & stat.S_IXUSR)
            if version not in self._packs:
                if secrets.holds_secret(path.rpartition(os.sep)[2], content):
                    manifest.unkept[path] = SECRET
                else:
                    new[version] = content
        manifest.executable.sort()
        self._create()
        self._packs.add(new)

    def _create(self) -> None:
        if not (self.folder / IGNORE).exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / IGNORE).write_text("*\n")

    def attach(self, run: Run, manifest: Manifest) -> None:
        """Saves the manifest, and names it in the run's record."""
        text = json.dumps(msgspec.to_builtins(manifest), sort_keys=True)
        run.provenance.code, run.provenance.code_manifest = manifest.digest, version_of(text.encode())
        if self.manifest_of(run) is None:
            self._create()
            write_text(self.folder / f"{run.provenance.code_manifest}{MANIFEST}", text)
        (self.folder / f"{run.provenance.code_manifest}{MANIFEST}").touch()  # `unused` spares what is new

    def manifest_of(self, run: Run) -> Manifest | None:
        name = run.provenance.code_manifest
        return self._manifest(name) if name else None

    def _manifest(self, name: str) -> Manifest | None:
        with suppress(OSError, ValueError):
            if version_of(content := (self.folder / (name + MANIFEST)).read_bytes()) == name:
                return msgspec.convert(json.loads(content), Manifest)
        return None

    def read(self, path: str, version: str) -> bytes:
        if (content := self._packs.read(version)) is None:
            raise LabError(f"the kept copy of {path} is missing or damaged; queue a new run from the project")
        return content

    def unused(self, runs: list[Run], older_than: float) -> list[Path]:
        """What no run refers to. Anything younger may belong to a run that is being queued."""
        stored = {path: path.stat().st_mtime < older_than for path in self.folder.glob("*")}
        names = {run.provenance.code_manifest for run in runs if run.provenance.code_manifest}
        names |= {path.stem for path, old in stored.items() if path.suffix == MANIFEST and not old}
        used = {self.folder / IGNORE, *(self.folder / (name + MANIFEST) for name in names)}
        versions = {
            version
            for each in filter(None, map(self._manifest, names))
            for version in (*each.files.values(), *each.originals.values())
        }
        used |= {place.pack for version, place in self._packs.places.items() if version in versions}
        return sorted(path for path, old in stored.items() if old and path not in used)
