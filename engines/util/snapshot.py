"""Makes a job load the user's code from a snapshot, instead of from the project."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType


@dataclass(frozen=True)
class Snapshot:
    """`folder` stands in for `original`. `cwd` and `path` are the job's own, from before any snapshot."""

    original: Path
    folder: Path
    cwd: Path
    path: tuple[str, ...]

    @classmethod
    def of(cls, placement: Mapping[str, str]) -> Snapshot:
        active = in_use()
        cwd, path = (active.cwd, active.path) if active else (Path.cwd(), tuple(sys.path))
        return cls(Path(placement["original"]), Path(placement["folder"]).resolve(), cwd, path)

    def use(self) -> None:
        """For a process that has loaded none of the user's code."""
        sys.meta_path.insert(0, self)
        sys.path[:] = [str(self.copy_of(Path(entry))) for entry in self.path]
        os.chdir(self.copy_of(self.cwd))

    def copy_of(self, path: Path) -> Path:
        """The path itself where the snapshot has nothing, or only a link."""
        real = path.resolve()
        if not real.is_relative_to(self.original):
            return path
        copy = self.folder / real.relative_to(self.original)
        return copy if copy.exists() and copy.resolve() == copy else path

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """As an import finder, it catches what reaches the project anyway, as `pip install -e` does."""
        if name.partition(".")[0] == "engines":
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if not (spec and spec.has_location and spec.origin) or "-packages" in spec.origin:
            return spec
        copy = self.copy_of(Path(spec.origin))
        return spec if copy == Path(spec.origin) else importlib.util.spec_from_file_location(name, copy)


def in_use() -> Snapshot | None:
    return next((finder for finder in sys.meta_path if isinstance(finder, Snapshot)), None)


def in_snapshot(path: Path) -> Path:
    return snapshot.copy_of(path) if (snapshot := in_use()) else path
