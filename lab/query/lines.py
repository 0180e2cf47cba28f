"""The lines of a list of runs: one for each run, or for each group or config, which unfolds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from lab.store.run import QUEUED, RUNNING, STATES
from lab.store.run_index import Entry

RUN, GROUP, CONFIG = "run", "group", "config"


class Line(Struct, gc=False):
    key: str
    """A run's id, or else a name that no run has."""
    entries: Sequence[Entry]
    kind: str = RUN
    nested: bool = False
    """It is one of the runs of the unfolded line above."""
    interrupted: int = 0
    """How many of a config's runs, at the end of `entries`, are earlier parts of its seeds."""

    @property
    def counted(self) -> Sequence[Entry]:
        return self.entries[: len(self.entries) - self.interrupted]

    @property
    def best(self) -> Entry | None:
        """None where its runs are of several tasks, whose scores do not compare."""
        ranked = [entry for entry in self.counted if entry.rank]
        if len({entry.task for entry in ranked}) != 1:
            return None
        return max(ranked, key=lambda entry: entry.rank or ())

    @property
    def leader(self) -> Entry:
        """The run that stands for the others: one that is training or next, else the best, else the first."""
        for state in (RUNNING, QUEUED):
            if found := next((entry for entry in self.entries if entry.state == state), None):
                return found
        return self.best or self.entries[0]

    def states(self) -> dict[str, int]:
        counts = Counter(entry.state for entry in self.counted)
        return {state: counts[state] for state in STATES if counts[state]}


def by_run(entries: Iterable[Entry], nested: bool = False) -> list[Line]:
    return [Line(entry.id, (entry,), RUN, nested) for entry in entries]


def by_group(entries: Iterable[Entry]) -> list[Line]:
    """A group takes the place of its first run."""
    lines: list[Line] = []
    members: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.group in members:
            members[entry.group].append(entry)
            continue
        lines.append(Line(entry.id, found := [entry]))
        if entry.group:
            members[entry.group] = found
    return [
        Line(f"{GROUP}/{line.entries[0].group}", line.entries, GROUP) if len(line.entries) > 1 else line
        for line in lines
    ]


def whole_groups(entries: Iterable[Entry], run_ids: Collection[str]) -> set[str]:
    """The groups that have all their runs among these."""
    inside: dict[str, bool] = {}
    for entry in entries:
        if entry.group:
            inside[entry.group] = inside.get(entry.group, True) and entry.id in run_ids
    return {group for group, whole in inside.items() if whole}


def unfolded(lines: list[Line], keys: Collection[str]) -> list[Line]:
    if not keys:
        return lines
    shown = []
    for line in lines:
        shown.append(line)
        if line.key in keys:
            shown += by_run(line.entries, nested=True)
    return shown
