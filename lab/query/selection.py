"""Which runs a command means, wherever it takes several."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from lab import formatting
from lab.errors import LabError, suggestion
from lab.store.catalog import Catalog
from lab.store.labels import GROUP_PREFIX, ROLES, TAG_PREFIX
from lab.store.run_index import Entry

if TYPE_CHECKING:
    from lab.query.rows import Rows

LIKE_AN_ID = re.compile(r"\dT|T\d|^\d{4}-")


def select(
    catalog: Catalog,
    names: Sequence[str],
    where: str | None = None,
    task: str | None = None,
    rows: Rows | None = None,
) -> list[Entry]:
    """The runs that are named, or all if none is, as far as they meet `where`.

    `task` narrows all but single runs. They come as named, and those of one name oldest first.
    """
    within = task and catalog.task_named(task)
    pool = (
        [entry for entry in catalog.entries if within in (entry.task, catalog.task_of(entry))]
        if within
        else catalog.entries
    )
    found = {entry.id: entry for name in names for entry in _named(catalog, pool, name, task)}
    entries = list(found.values()) if names else pool
    if where is None or not catalog.entries:
        return entries
    from lab.query.rows import Rows
    from lab.query.where import parse

    rows = rows or Rows(catalog)
    test = parse(where, rows)
    return [entry for entry in entries if test(rows[entry.id])]


def select_some(
    catalog: Catalog, names: Sequence[str], where: str | None, task: str | None, example: str
) -> list[Entry]:
    """For a command that has nothing to do without runs, and must not take all of them unasked."""
    if not names and where is None:
        raise LabError(f"name the runs, as in `{example}`; a group, tag:T, a glob or --where names several")
    if not (entries := select(catalog, names, where, task)):
        raise LabError(f"no run meets --where '{where}'; `lab ls --table` shows their values")
    return entries


def is_single(catalog: Catalog, name: str) -> bool:
    """Whether it names one run. A run's own id or name comes first, whatever else it looks like."""
    if name in ROLES or catalog.get(name) or catalog.named(name):
        return True
    return not (_is_pattern(name) or any(entry.group == name for entry in catalog.entries))


def _is_pattern(name: str) -> bool:
    return name.startswith((TAG_PREFIX, GROUP_PREFIX)) or any(sign in name for sign in "*?[")


def _named(catalog: Catalog, pool: list[Entry], name: str, task: str | None) -> list[Entry]:
    groups = {entry.group for entry in catalog.entries if entry.group}
    if is_single(catalog, name):
        try:
            run_id = catalog.find(name, task).id
        except LabError as error:
            if close := suggestion(name, groups, ""):
                raise LabError(f"{str(error).partition(';')[0]}; {close}") from None
            raise
        if any(entry.group == name and entry.id != run_id for entry in pool):
            print(f"warning: {name} is taken as a run; {GROUP_PREFIX}{name} is the group", file=sys.stderr)
        return [catalog.entry(run_id)]
    if name not in groups and name.startswith(TAG_PREFIX):
        wanted, known = name.removeprefix(TAG_PREFIX), {tag for entry in pool for tag in entry.tags}
        found, kind = [entry for entry in pool if wanted in entry.tags], "tag"
    elif name in groups or name.startswith(GROUP_PREFIX):
        wanted = name if name in groups else name.removeprefix(GROUP_PREFIX)
        found, kind = [entry for entry in pool if entry.group == wanted], "group"
        known = {entry.group for entry in pool if entry.group}
    else:
        wanted, known = name, {entry.name for entry in pool if entry.name}
        found = [entry for entry in pool if _matches(entry, name)]
        kind = "name"
    if not found:
        listed = f"the {kind}s are {formatting.listed(sorted(known), 200)}" if known else "none has any"
        whose = f" of task {task}" if task else ""
        raise LabError(f"no run{whose} has the {kind} {wanted}; {suggestion(wanted, known, listed)}")
    return found


def _matches(entry: Entry, pattern: str) -> bool:
    """`*64*` is meant for names, and must not take in a run that began at such a second."""
    by_id = pattern == "*" or LIKE_AN_ID.search(pattern) or not LIKE_AN_ID.match(entry.id)
    return any(text and fnmatchcase(text, pattern) for text in (entry.name, entry.id if by_id else None))
