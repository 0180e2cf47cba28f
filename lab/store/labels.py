"""What people add to a run: its name, group, tags and notes.

They have a file of their own, since only its runner may write an active run's record.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct, ValidationError, convert, to_builtins

from engines.util.files import read_object, write_json
from lab import formatting
from lab.errors import LabError

FILE = "labels.json"
ROLES = ("best", "latest")
TAG_PREFIX, GROUP_PREFIX = "tag:", "group:"


class Note(Struct, frozen=True):
    time: str
    text: str


class Labels(Struct, frozen=True, omit_defaults=True):
    name: str | None = None
    """In place of the name that the run was queued with."""
    group: str | None = None
    tags: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()

    def save(self, folder: Path) -> None:
        write_json(folder / FILE, to_builtins(self))


def read(folder: Path) -> Labels | None:
    """None if the file is missing or damaged."""
    try:
        return convert(read_object(f"{folder}/{FILE}"), Labels)
    except (ValidationError, UnicodeError):
        return None


def checked_name(name: str | None, flag: str = "--name") -> str | None:
    """A run's or a group's name, which commands must be able to find it by."""
    if name is None:
        return None
    text = formatting.one_line(name)
    if not text or text in ROLES:
        raise LabError(f"{flag} {name!r} could never name this run; choose another")
    return text


def checked_tags(written: Iterable[str]) -> tuple[str, ...]:
    """Commas part tags too, as they do wherever tags are shown."""
    tags = [formatting.one_line(tag).removeprefix(TAG_PREFIX) for text in written for tag in text.split(",")]
    if not all(tags):
        raise LabError("a tag is empty; give a word, as in --tag ablation")
    return tuple(dict.fromkeys(tags))
