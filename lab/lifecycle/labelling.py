"""Tags, renames and annotates runs, whatever their state."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from engines.util.files import read_object
from lab import formatting
from lab.errors import LabError
from lab.store import labbook, labels
from lab.store.catalog import read_run
from lab.store.labels import Labels, Note
from lab.store.workspace import Workspace


def tag(workspace: Workspace, run_ids: Sequence[str], add: Sequence[str], remove: Collection[str]) -> None:
    def tagged(old: Labels) -> Labels:
        return replace(
            old, tags=tuple(name for name in dict.fromkeys([*old.tags, *add]) if name not in remove)
        )

    _edit(workspace, run_ids, tagged)


def rename(workspace: Workspace, run_ids: Sequence[str], name: str) -> None:
    if len(run_ids) > 1:
        raise LabError(f"a name is for one run, and {len(run_ids)} are named; --group names them together")
    checked = labels.checked_name(name, "the name")
    _edit(workspace, run_ids, lambda old: replace(old, name=checked))


def regroup(workspace: Workspace, run_ids: Sequence[str], group: str) -> None:
    """An empty name takes them out of their group, or back into their campaign's."""
    checked = labels.checked_name(group, "the group") if group else None
    for campaign in {read_run(workspace.runs / run_id).request.campaign for run_id in run_ids} - {None}:
        record = read_object(workspace.root / "campaigns" / str(campaign) / "campaign.json") or {}
        if checked and record.get("state") == "running":
            raise LabError(
                f"campaign {campaign} would go on in its old group; tag its runs, or wait for its end"
            )
    _edit(workspace, run_ids, lambda old: replace(old, group=checked))


def add_note(workspace: Workspace, text: str, run_ids: Sequence[str] = ()) -> labbook.Entry:
    """To the labbook, and to these runs."""
    note = Note(formatting.now()[:19] + "Z", formatting.plain(text).strip())
    remaining = [run_id for run_id in run_ids if (workspace.runs / run_id).is_dir()]
    _edit(workspace, remaining, lambda old: replace(old, notes=(*old.notes, note)))
    return labbook.add_note(workspace, text, f"on {formatting.listed(run_ids, 200)}" if run_ids else "")


def _edit(workspace: Workspace, run_ids: Sequence[str], change: Callable[[Labels], Labels]) -> None:
    with workspace.lock("labels"):
        found = {folder: labels.read(folder) for folder in (workspace.runs / run_id for run_id in run_ids)}
        for folder, old in found.items():
            if not folder.is_dir():
                raise LabError(f"run {folder.name} has been removed; nothing was changed")
            if old is None and (folder / labels.FILE).exists():
                raise LabError(f"{folder / labels.FILE} is damaged; mend or delete it, and try again")
        for folder, old in found.items():
            if (new := change(old or Labels())) != (old or Labels()):
                new.save(folder)
    if run_ids:
        os.utime(workspace.runs)  # which cockpits watch
