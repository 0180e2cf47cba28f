"""A campaign's patches. Each is kept as the edited files, which runs use, and as a diff, which people do."""

from __future__ import annotations

import difflib
import io
import os
from collections.abc import Mapping
from pathlib import Path

from autopilot.campaign import Campaign
from autopilot.proposals import Halt, ProposalValidator
from engines.util.files import atomic_write
from lab.config.editable import editable_files
from lab.scheduling.submit import kept_code
from lab.snapshots.packs import version_of
from lab.snapshots.store import CodeStore, Manifest, patch_name
from lab.store.catalog import read_run

Files = Mapping[str, bytes]
"""Contents, by their paths from the project's folder."""
LITTER = frozenset({"__pycache__", ".DS_Store", ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"})


def baseline_code(validator: ProposalValidator) -> Manifest:
    workspace, baseline = validator.workspace, validator.campaign.ledger.trials[0]
    # An id without a folder was recorded just before a crash.
    ids = [*baseline.interrupted, baseline.run_id or ""]
    run_id = next((one for one in reversed(ids) if one and (workspace.runs / one).is_dir()), ids[0])
    if (code := kept_code(workspace, read_run(workspace.runs / run_id))) is None:
        raise Halt(f"the snapshot of its baseline, run {run_id}, is gone; start a new campaign")
    return code


def baseline_files(validator: ProposalValidator) -> Files:
    """The editable files as the baseline ran them."""
    store, code = CodeStore(validator.workspace), baseline_code(validator)
    names = editable_files(validator.baseline.values)
    for name in names:
        if name not in code.files or name in code.unkept:
            raise Halt(f"the snapshot of its baseline has no copy of {name}; start a new campaign")
    return {name: store.read(name, code.files[name]) for name in names}


def patch_file(campaign: Campaign, patch: str) -> Path:
    """The unified diff that a trial's `patch` names. Its paths start from the project's folder."""
    return campaign.dir / "patches" / f"{patch}.patch"


def name_of(edits: Files) -> str | None:
    return patch_name({path: version_of(content) for path, content in edits.items()}) if edits else None


def save(campaign: Campaign, baseline: Files, edits: Files) -> None:
    if patch := name_of(edits):
        file = patch_file(campaign, patch)
        write_files(file.with_suffix(""), edits)
        write_files(file.parent, {file.name: unified_diff(baseline, edits)})


def edits_of(campaign: Campaign, patch: str) -> Files:
    folder = patch_file(campaign, patch).with_suffix("")
    found = {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and not is_litter(path.relative_to(folder))
    }
    if name_of(found) != patch:
        raise Halt(f"{folder} is missing or was changed; restore it and continue, or start a new campaign")
    return found


def is_litter(path: Path) -> bool:
    """What Python, its checkers or the Finder leave behind when someone only looks."""
    return not LITTER.isdisjoint(path.parts)


def write_files(folder: Path, files: Files) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(folder / name) as scratch:
            scratch.write_bytes(content)


def unified_diff(before: Files, after: Files) -> bytes:
    """Without git's own header, with which `git apply` in a subfolder would silently skip every file."""
    lines: list[bytes] = []
    for name in sorted(after):
        path = os.fsencode(name) + b"\t" * (
            " " in name
        )  # `patch` ends a name at a space, unless a tab follows
        old, new = (io.BytesIO(files[name]).readlines() for files in (before, after))
        lines += difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + path, b"b/" + path)
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
    )
