"""Where a workspace is, what it holds, and its settings."""

from __future__ import annotations

import os
import sys
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from msgspec import ValidationError, convert

from engines.util.files import is_newer, read_object, user_path, write_json, write_text
from lab.errors import LabError, suggestion
from lab.parsing import documents
from lab.system import desktop, file_system

FORMAT = 1
LOCAL, SLURM = "local", "slurm"
AUTO = "auto"
# String settings that may also be written as bare numbers.
NUMERIC_STRING_SETTINGS = ("slurm_gpus", "slurm_cpus", "slurm_time", "slurm_memory")
SETTINGS_TEMPLATE = f"""\
format = {FORMAT}

max_parallel = {{parallel:<14}} # runs at a time on one machine: a number, or "{AUTO}" for as many as fit
# stall_warn_seconds = 60     # without a heartbeat, a run is flagged,
# stall_fail_seconds = 300    # and then failed
# startup_seconds = 900       # allowed for imports and compilation before either applies
# stop_grace_seconds = 30     # between asking a run to stop and killing it
# python = "/path/to/python"  # for environments that are installed elsewhere
# git.commit = false          # commit each run's records to the repository around the workspace

# on_event = ["python3", "notify.py"]  # gets JSON when a run or campaign ends or needs you
# on_event_seconds = 20       # after which it is killed
# notify = "auto"             # a desktop notification through the terminal; "off" for none

# on = "slurm"                # where runs go without --on
# slurm.partition = "gpu"
# slurm.gpus = 1
# slurm.cpus = 8
# slurm.time = "4:00:00"      # a longer run saves, and is requeued
# slurm.memory = "16G"
# slurm.setup = "module load cuda"
"""


class NewerFormat(LabError):
    pass


@dataclass(frozen=True)
class LabSettings:
    """The contents of `lab.toml`. An underscore here can be a table's dot there."""

    format: int = FORMAT
    max_parallel: int | Literal["auto"] = 1
    stall_warn_seconds: float = 60.0
    stall_fail_seconds: float = 300.0
    startup_seconds: float = 900.0
    stop_grace_seconds: float = 30.0
    python: str = ""
    git_commit: bool = False
    on_event: tuple[str, ...] = ()
    on_event_seconds: float = 20.0
    notify: str = desktop.AUTO
    on: str = LOCAL
    slurm_partition: str = ""
    slurm_gpus: str = ""
    slurm_cpus: str = ""
    slurm_time: str = ""
    slurm_memory: str = ""
    slurm_setup: str = ""
    slurm_options: str = ""
    slurm_max_parallel: int = 8
    slurm_save_seconds: float = 120.0
    slurm_poll_seconds: float = 10.0

    def slots(self, on: str) -> int | None:
        """None where it depends on the runs and the machine."""
        count = self.slurm_max_parallel if on == SLURM else self.max_parallel
        return count if isinstance(count, int) else None


@dataclass(frozen=True)
class Workspace:
    root: Path
    unattended: bool = field(default=False, compare=False)
    """For processes that nobody watches: a slip in `lab.toml` leaves the last valid settings in force."""

    @classmethod
    def find(cls, named: str | Path | None = None) -> Workspace:
        named = named or os.environ.get("LAB_WORKSPACE")
        if named:
            root = user_path(named).resolve()
            if root.exists() and not root.is_dir():
                raise LabError(f"workspace {root} is a file; name a folder")
            return cls(root)
        for folder in (Path.cwd(), *Path.cwd().parents):
            for inner, marker in (("", "lab.toml"), ("workspace", "lab.toml"), ("autopilot", "journal")):
                if (folder / inner / marker).exists():
                    return cls(folder / inner)
        return cls(Path.cwd() / "workspace")

    @property
    def settings_file(self) -> Path:
        return self.root / "lab.toml"

    @property
    def configs(self) -> Path:
        return self.root / "configs"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def inbox(self) -> Path:
        return self.root / "proposals" / "next_config.json"

    @property
    def inbox_notes(self) -> Path:
        """The reasons for the proposal in the inbox."""
        return self.root / "proposals" / "notes.txt"

    @property
    def labbook(self) -> Path:
        return self.root / "journal" / "labbook.md"

    @property
    def notes(self) -> Path:
        return self.root / "journal" / "notes.md"

    @property
    def internals(self) -> Path:
        """The queue, locks and the supervisor's log."""
        return self.root / ".lab"

    def check_format(self) -> None:
        """Raises only for a newer format: listing and stopping runs must work with an invalid `lab.toml`."""
        if warning := self.settings_warning():
            print(f"warning: {warning}", file=sys.stderr)

    def settings_warning(self) -> str | None:
        try:
            self._read_settings()
        except LabError as error:
            if isinstance(error, NewerFormat) and not self.unattended:
                raise
            kept = "its last valid settings" if self._remembered() else "the defaults"
            return f"{error} (runs that are queued or running go by {kept})"
        return None

    def settings(self) -> LabSettings:
        return self.last_valid_settings() if self.unattended else self._read_settings()

    def last_valid_settings(self) -> LabSettings:
        try:
            settings = self._read_settings()
        except LabError:
            return self._remembered() or LabSettings()
        with suppress(OSError):
            # An editor may empty the file for a moment as it saves.
            if settings != self._remembered() and self.settings_file.stat().st_size:
                write_json(self.internals / "settings.json", asdict(settings))
        return settings

    def _remembered(self) -> LabSettings | None:
        try:
            return convert(read_object(self.internals / "settings.json"), LabSettings)
        except ValidationError:
            return None

    def _read_settings(self) -> LabSettings:
        if not self.settings_file.exists():
            return LabSettings()
        values = documents.read(self.settings_file).values
        if is_newer(values, FORMAT):
            raise NewerFormat(
                f"{self.settings_file}: the workspace has format {values['format']} and this lab reads up "
                f"to {FORMAT}; upgrade lab-cockpit"
            )
        return LabSettings(**dict(self._setting(name, value) for name, value in values.items()))

    def _setting(self, written: str, value: Any) -> tuple[str, Any]:
        kinds = {each.name: type(each.default) for each in fields(LabSettings)}
        name = written.replace(".", "_")
        if name not in kinds:
            remedy = suggestion(name, kinds, f"the settings are {', '.join(kinds)}")
            raise LabError(f"{self.settings_file}: {written} is not a setting; {remedy}")
        kind = kinds[name]
        if name == "on_event":
            return name, self._command(value)
        if name == "max_parallel":
            if value != AUTO and not (type(value) is int and value > 0):
                remedy = f'give "{AUTO}", or a whole number from 1 without quotes'
                raise LabError(f"{self.settings_file}: {written} is {value!r}; {remedy}")
            return name, value
        if name == "notify":
            value = (desktop.AUTO if value else desktop.OFF) if type(value) is bool else value
            if value not in desktop.METHODS:
                methods = ", ".join(desktop.METHODS)
                raise LabError(f"{self.settings_file}: notify is {value!r}; give one of {methods}")
        if name in NUMERIC_STRING_SETTINGS and type(value) is int and value >= 0:
            value = str(value)
        if name == "on" and value not in (LOCAL, SLURM):
            raise LabError(f'{self.settings_file}: on is {value!r}; give "{LOCAL}" or "{SLURM}"')
        fits = type(value) is kind or (kind is float and type(value) is int)
        if not fits or (kind in (int, float) and not value > 0):
            wanted = {int: "a whole number from 1", float: "a number above 0", bool: "true or false"}
            raise LabError(f"{self.settings_file}: {written} is {value!r}; give {wanted.get(kind, 'text')}")
        return name, value

    def _command(self, value: Any) -> tuple[str, ...]:
        """The error does not quote it, since it may hold a secret address."""
        if not isinstance(value, list) or not all(isinstance(word, str) for word in value) or "" in value[:1]:
            raise LabError(
                f"{self.settings_file}: on_event must be a list of words in quotes, since no shell splits "
                'it; write on_event = ["program", "argument"]'
            )
        return tuple(value)

    def create(self) -> None:
        """Creates missing folders and `lab.toml`. Called before every write, and never for a read."""
        try:
            # Asked first: by the time another command has made it look used, that one has written lab.toml.
            parallel = "1" if self._has_been_used() else f'"{AUTO}"'
            for folder in (self.internals, self.runs, self.configs, self.inbox.parent, self.labbook.parent):
                folder.mkdir(parents=True, exist_ok=True)
            if self.models.is_symlink():
                self.models.mkdir(exist_ok=True)
            if not self.settings_file.exists():
                write_text(self.settings_file, SETTINGS_TEMPLATE.format(parallel=parallel))
        except FileExistsError as error:
            remedy = "if it is a link, mount or make what it leads to"
            raise LabError(f"{error.filename} is not a folder; {remedy}") from None
        except OSError as error:
            raise LabError(f"cannot write to {self.root}: {error.strerror}; choose another with -w") from None

    def _has_been_used(self) -> bool:
        """Its user may count on runs going one at a time, as they did without a setting."""
        folders = (self.runs, self.models, self.labbook.parent)
        return (self.internals / "queue.json").exists() or any(
            folder.is_dir() and any(folder.iterdir()) for folder in folders
        )

    def lock(self, name: str, wait: bool = True) -> AbstractContextManager[bool]:
        self.internals.mkdir(exist_ok=True)
        return file_system.lock(self.internals / f"{name}.lock", wait)
