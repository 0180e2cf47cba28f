"""`lab tag`."""

from __future__ import annotations

from lab import formatting
from lab.cli import common
from lab.cli.common import Json, RunNames, Task, Where
from lab.cli.workspace_flag import current_workspace
from lab.errors import LabError
from lab.lifecycle import labelling
from lab.parsing.text import decode_argument
from lab.query.selection import select_some
from lab.scheduling import control
from lab.store import labels
from lab.store.catalog import read_run


def tag(
    *runs: RunNames,
    add: list[str] | None = None,
    remove: list[str] | None = None,
    name: str | None = None,
    group: str | None = None,
    where: Where = None,
    task: Task = None,
    as_json: Json = False,
) -> None:
    """Tag, rename or group runs.

    Without a change, it shows how they are labelled.

    For example:

        lab tag best --add paper --name final

    Parameters
    ----------
    add
        A tag to give them; repeat for more.
    remove
        A tag to take from them.
    name
        A new name, for one run.
    group
        The group to put them in. With '', they leave theirs.
    """
    workspace = current_workspace()
    catalog = control.open_catalog(workspace)
    entries = select_some(catalog, runs, where, task, "lab tag best --add keep")
    run_ids = [entry.id for entry in entries]
    added, removed = (labels.checked_tags(map(decode_argument, tags or ())) for tags in (add, remove))
    if absent := [one for one in removed if not any(one in entry.tags for entry in entries)]:
        common.say(f"warning: none of these runs has the tag {absent[0]}", as_json=True)
    if group:
        labels.checked_name(group, "--group")  # before anything has changed
    if both := [one for one in added if one in removed]:
        raise LabError(f"{both[0]} is both added and removed; give it once")
    if added or removed or name is not None or group is not None:
        control.prepare(workspace)
    if name is not None:
        labelling.rename(workspace, run_ids, decode_argument(name))
    if group is not None:
        labelling.regroup(workspace, run_ids, decode_argument(group))
    if added or removed:
        labelling.tag(workspace, run_ids, added, removed)
    found = [read_run(workspace.runs / run_id) for run_id in run_ids]
    rows = [[run.id, run.name or "", run.group or "", ", ".join(run.labels.tags)] for run in found]
    documents = [run.document() for run in found] if as_json else None
    common.print_result(documents, formatting.table([["RUN", "NAME", "GROUP", "TAGS"], *rows]), as_json)
