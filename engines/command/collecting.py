"""Where one run's script saves: in `checkpoints/`, in its own working folder, or where `checkpoints` says."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from engines.command import saves
from engines.health import Alert
from engines.util.files import WORK_FOLDER, atomic_write, read_object, write_json

RECORD = "attempts/saves.json"


@dataclass
class Saving:
    """The job records this in the run's folder, so that the runner can find the checkpoint without it."""

    since: int = 0
    """When the script started, in nanoseconds and by the file system's clock."""
    pattern: str | None = None
    ended_well: bool = False
    folder: str = ""
    """Where the script works, from the run's folder."""
    parent: str | None = None
    """The checkpoint that it resumed from."""

    @classmethod
    def read(cls, run_dir: Path) -> Saving:
        with suppress(TypeError):
            return cls(**read_object(run_dir / RECORD) or {})
        return cls()

    @classmethod
    def begin(cls, run_dir: Path, folder: Path, pattern: str | None, parent: str | None) -> Saving:
        (run_dir / RECORD).parent.mkdir(exist_ok=True)
        saving = cls(cls.read(run_dir).since, pattern, False, os.path.relpath(folder, run_dir), parent)
        if not saving.since:
            (run_dir / RECORD).touch()
            saving.since = (run_dir / RECORD).stat().st_mtime_ns
        saving.save(run_dir)
        return saving

    def save(self, run_dir: Path) -> None:
        write_json(run_dir / RECORD, asdict(self))

    def matches(self) -> list[Path]:
        """The files that the script has written where `checkpoints` says."""
        found: list[Path] = []
        for match in map(Path, glob.glob(self.pattern or "", recursive=True)):  # noqa: PTH207 (it is absolute)
            with suppress(OSError):
                if match.is_dir():
                    found += (
                        [] if saves.UNFINISHED.search(match.name) else saves.files_under(match, self.since)
                    )
                elif match.stat().st_mtime_ns >= self.since and not saves.UNFINISHED.search(match.name):
                    found.append(match)
        return found

    def in_work_folder(self, run_dir: Path) -> list[Path]:
        work = run_dir / WORK_FOLDER
        written = saves.files_under(work, self.since, links=False) if self.since else ()
        named = set(self.matches())
        return sorted(
            path
            for path in written
            if path in named or saves.is_part_of_a_save(Path(os.path.relpath(path, run_dir / self.folder)))
        )

    def removable(self, run_dir: Path) -> list[Path]:
        model, named = self.checkpoint(run_dir), set(self.matches())
        found = self.in_work_folder(run_dir)
        return [path for path in found if path in named or saves.is_surely_saved(path, model)]

    def _newest(self, files: Iterable[Path]) -> Path | None:
        return saves.newest_model(files, self.ended_well, Path(self.parent) if self.parent else None)

    def checkpoint(self, run_dir: Path) -> Path | None:
        named = [path for path in self.matches() if path.resolve().is_relative_to(run_dir.resolve())]
        for files in (named, saves.files_under(run_dir / "checkpoints")):
            if model := self._newest(files):
                return model
        return self._newest(self.in_work_folder(run_dir))

    def to_resume_from(self, model: Path) -> Path | None:
        """A `best` file often holds weights alone, and is saved just after another that holds all else."""
        if not saves.BEST_NAME.search(model.name):
            return None
        written = model.stat().st_mtime_ns
        recent = saves.files_under(model.parent, written - (written - self.since) // 10)
        return self._newest(filter(saves.is_for_resuming, recent))

    def collect(self, run_dir: Path) -> Alert | None:
        """Copies the last save in from outside the run's folder, where the next run would overwrite it."""
        files = self.matches()
        model = self._newest(files)
        if self.pattern and model is None:
            return Alert("checkpoint", f"it wrote no whole model at {self.pattern}", "check `checkpoints`")
        if model is None or model.resolve().is_relative_to(run_dir.resolve()):
            return None
        if rival := self._rival(run_dir):
            message = f"run {rival} saved at {self.pattern} meanwhile, so whose model is there is unknown"
            return Alert("checkpoint", message, "set snapshot = true, or put {train.seed} in the path")
        folder = saves.save_folder(model)
        in_own_folder = saves.SAVE_FOLDER.fullmatch(folder.name)
        for path in files:
            if path == model or (
                path.is_relative_to(folder) and (in_own_folder or saves.accompanies(path, model))
            ):
                copy = run_dir / "checkpoints" / path.relative_to(folder.parent if in_own_folder else folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(copy) as scratch:
                    shutil.copy2(path, scratch)
        return None

    def _rival(self, run_dir: Path) -> str | None:
        """Another run that had the same pattern at the same time."""
        others = others_since(run_dir, self.since)
        return next((other.name for other in others if self.read(other).pattern == self.pattern), None)


def others_since(run_dir: Path, since: int) -> Iterator[Path]:
    """The folders of the other runs whose scripts have been under way since then, in nanoseconds."""
    for record in run_dir.parent.glob(f"*/{RECORD}"):
        with suppress(OSError, ValueError):
            last_beat = max(path.stat().st_mtime_ns for path in record.parent.glob("*-train.heartbeat"))
            if record.parents[1] != run_dir and last_beat > since:
                yield record.parents[1]
