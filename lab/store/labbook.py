"""The labbook: `- time | action | observation | outcome | next`, with indented lines of details below."""

from __future__ import annotations

import errno
import heapq
import os
import re
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from lab import formatting
from lab.parsing.text import decode, encoding_of, unix_lines
from lab.store.workspace import Workspace

HEADING = "# Labbook\n\n> - time | action | observation | outcome | next\n\n"
# Entries written by hand come indented, without the dash or the seconds, or with a dash for the first bar.
ENTRY = re.compile(
    r" ?(?:[-*] +)?(\d{4}-\d\d-\d\dT\d\d:\d\d[\d:.]*(?:Z|[+-][\d:]+)?) *(?:[|\u2014-] *|$)(.*)"
)
INDENTED_ENTRY = re.compile(r"[ \t]+(?=[-*] +\d{4}-\d\d-\d\dT[^ ]+ \|)")
# Pasted logs also start lines with a time that has a space in it, so this form needs its dash and its bar.
SPACED_TIME = re.compile(r"^( ?[-*] +\d{4}-\d\d-\d\d) (?=\d\d:\d\d[\d:.]*Z? *\|)", re.MULTILINE)
# An entry that a script added in UTF-8 to a file that an editor had saved in UTF-16.
UTF8_ENTRY = re.compile(rb"((?:\x1b\[[0-9;]*m)*+(?:[-*] )?(?:\x1b\[[0-9;]*m)*+\d{4}-\d\d-\d\dT[^\0\n]*+\n)")
SEPARATOR = re.compile(r"(?<!\\)\|")
DETAIL_INDENT = "  > "
ELSEWHERE = "labbook-of-other-branches.md"
_TIME = attrgetter("time")
# The file's own title and legend, as the lab writes them or an imported workspace has them.
TITLE = re.compile(
    r"(?i)\A\s*(# (\w+ ){0,2}\w*(book|journal) *$)?\s*(> - \S+ \| action \| observation\b.*)?", re.MULTILINE
)


@dataclass
class Entry:
    time: str
    action: str = ""
    observation: str = ""
    outcome: str = ""
    next: str = ""
    details: str = ""

    @property
    def fields(self) -> list[str]:
        return [self.action, self.observation, self.outcome, self.next]

    def line(self) -> str:
        fields = (formatting.one_line(text).replace("|", "\\|") for text in self.fields)
        details = [DETAIL_INDENT + line for line in formatting.plain(self.details).splitlines()]
        return "\n".join([" | ".join([f"- {self.time or 'undated'}", *fields]), *details]) + "\n"


def append(
    workspace: Workspace,
    action: str,
    observation: str,
    outcome: str = "",
    next_step: str = "",
    details: str = "",
) -> Entry:
    entry = Entry(formatting.now()[:19] + "Z", action, observation, outcome, next_step, details)
    workspace.labbook.parent.mkdir(exist_ok=True)
    with workspace.lock("labbook"), workspace.labbook.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        encoding = _encoding(os.pread(file.fileno(), 4, 0))
        newline = "\n".encode(encoding)
        start = max(0, size - 1) if encoding == "utf-8" else 0
        ending = UTF8_ENTRY.split(os.pread(file.fileno(), size - start, start))[-1]
        # Half a character at the end would garble every entry after it.
        data = b"\0" * (-len(ending) % len(newline))
        data += newline if data or (ending and not ending.endswith(newline)) else b""
        data += (("" if size else HEADING) + entry.line()).encode(encoding)
        if file.write(data) != len(data):
            file.truncate(size)
            raise OSError(errno.ENOSPC, f"no room left for {workspace.labbook}")
    return entry


def add_note(workspace: Workspace, text: str, about: str = "") -> Entry:
    first, *rest = text.strip().splitlines() or [""]
    return append(workspace, "note", first, about, details="\n".join(rest))


def read(workspace: Workspace) -> list[Entry]:
    """With the entries that a switch of git branch took out of the file."""
    entries = _read(workspace.labbook)
    if elsewhere := _not_among(entries, _read(workspace.internals / ELSEWHERE)):
        return list(heapq.merge(entries, sorted(elsewhere, key=_TIME), key=_TIME))
    return entries


def keep_from_elsewhere(workspace: Workspace, other_labbook: bytes) -> None:
    """Not in the labbook itself, since a change to that would keep git from switching back."""
    with workspace.lock("labbook"), (workspace.internals / ELSEWHERE).open("a", encoding="utf-8") as file:
        missing = _not_among(read(workspace), parse(_decode(other_labbook)))
        file.writelines(entry.line() for entry in missing if entry.time)


def _read(path: Path) -> list[Entry]:
    try:
        return parse(_decode(path.read_bytes()))
    except FileNotFoundError:
        return []


def _not_among(known: list[Entry], others: list[Entry]) -> list[Entry]:
    def key(entry: Entry) -> tuple[str, ...]:
        return entry.time, entry.action, *entry.observation.split()[:2]

    keys = set(map(key, known)) if others else set()
    return [entry for entry in others if key(entry) not in keys]


def _encoding(head: bytes) -> str:
    """What entries are added in: UTF-8, unless an editor has saved the file in UTF-16 or UTF-32."""
    found = encoding_of(head)
    return found if found.startswith(("utf-16", "utf-32")) else "utf-8"


def _decode(data: bytes) -> str:
    encoding = _encoding(data[:4])
    if encoding == "utf-8":
        # PowerShell's >> adds UTF-16 to any file, which without its zeros is the same text.
        return decode(data.replace(b"\0", b""))
    pieces = enumerate(UTF8_ENTRY.split(data))
    return "".join(
        decode(piece) if place % 2 else unix_lines(piece.decode(encoding, "replace"))
        for place, piece in pieces
    )


def parse(text: str) -> list[Entry]:
    """Text above the first entry comes first, as a note with no time."""
    opening: list[str] = []
    entries: list[tuple[Entry, list[str]]] = []
    # Scripts that colour their output colour what they add to the labbook too.
    text = formatting.plain(text).replace("\ufeff", "").replace("\u00a0", " ")
    for line in SPACED_TIME.sub(r"\1T", text).split("\n"):
        if match := ENTRY.match(line.lstrip() if INDENTED_ENTRY.match(line) else line):
            fields = [part.strip().replace("\\|", "|") for part in SEPARATOR.split(match[2], maxsplit=3)]
            entries.append((Entry(match[1], *fields), []))
        else:
            (entries[-1][1] if entries else opening).append(line.removeprefix(DETAIL_INDENT))
    if written := TITLE.sub("", "\n".join(opening)).strip():
        entries.insert(0, (Entry("", "note", "written above the first entry"), [written]))
    for entry, lines in entries:
        entry.details = "\n".join(lines).strip()
    return [entry for entry, _ in entries]
