"""What changed between two runs: settings, versions and code."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from typing import Any

from lab import formatting
from lab.analysis.seeds import settings_of
from lab.errors import LabError
from lab.snapshots.store import CodeStore, Manifest
from lab.store.run import Run
from lab.store.workspace import Workspace


def between(workspace: Workspace, first: Run, second: Run) -> dict[str, Any]:
    """The document of `lab diff --json`. `files` is None where a run has no record of its code."""
    store, runs = CodeStore(workspace), (first, second)
    before, after = map(store.manifest_of, runs)
    starts = ({"parent checkpoint": run.resume["checkpoint"]} if run.resume else {} for run in runs)
    commits = ({"git commit": run.provenance.git["commit"]} if run.provenance.git else {} for run in runs)
    patches = ({"patch": code.patch} if code else {} for code in (before, after))
    settings = _differences(*map(settings_of, runs)) | _differences(*starts) | _differences(*patches)
    return {
        "runs": [run.id for run in runs],
        "settings": {name: pair for name, pair in settings.items() if not name.startswith("knobs.")},
        "versions": _differences(first.provenance.versions, second.provenance.versions)
        | _differences(*commits),
        "code": [run.provenance.code for run in runs],
        "files": _files(store, before, after) if before and after else None,
    }


def _differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, list[Any]]:
    pairs = {name: [before.get(name), after.get(name)] for name in {**before, **after}}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _files(store: CodeStore, before: Manifest, after: Manifest) -> list[dict[str, Any]]:
    files = []
    for path, (old, new) in sorted(_differences(before.files, after.files).items()):
        texts = [_text(store, manifest, path) for manifest in (before, after)]
        lines = None
        if texts[0] is not None and texts[1] is not None:
            lines = difflib.unified_diff(texts[0], texts[1], f"a/{path}", f"b/{path}", lineterm="")
        status = "added" if old is None else "removed" if new is None else "changed"
        files.append({"path": path, "status": status, "diff": lines and "\n".join(lines)})
    return files


def _text(store: CodeStore, manifest: Manifest, path: str) -> list[str] | None:
    try:
        content = store.read(path, manifest.files[path]) if path in manifest.files else b""
    except LabError:
        return None
    return None if b"\0" in content else content.decode(errors="replace").splitlines()


def describe(document: Mapping[str, Any]) -> str:
    rows = [["", *document["runs"]]]
    for name, pair in (document["settings"] | document["versions"]).items():
        rows.append([name, *map(formatting.setting, pair)])
    if document["code"][0] != document["code"][1]:
        rows.append(["code", *(digest or "not recorded" for digest in document["code"])])
    parts = [formatting.table(rows)] if len(rows) > 1 else []
    if document["files"] is None:
        parts.append("their code cannot be compared, since one of them has no record of it")
    for file in document["files"] or ():
        parts.append(file["diff"] or f"{file['path']}: {file['status']}, in a way that cannot be shown")
    return "\n\n".join(parts) or "they have the same settings, versions and code"
