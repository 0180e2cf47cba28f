"""`lab doctor`."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import version

from engines import registry
from engines.common import devices, requirements
from engines.host import Host, physical_cores, usable_cores
from engines.spec import Finding
from engines.util.gpus import present_devices
from lab import formatting, trackers
from lab.cli import common
from lab.cli.common import Json
from lab.cli.workspace_flag import current_workspace
from lab.errors import DONE, FAILED, LabError
from lab.scheduling.slurm import commands
from lab.store.workspace import SLURM, Workspace
from lab.system.gpu import read_gpu

MIN_FREE_BYTES = 1e9


def doctor(*, as_json: Json = False) -> int:
    """Say what works on this machine, and how to mend what does not."""
    workspace = current_workspace()
    findings = [*_machine(), *_workspace(workspace), *_slurm(workspace), *_trackers(), *_engines(workspace)]
    rows = []
    for finding in findings:
        rows.append(["FAIL" if finding.remedy else "ok", finding.subject, finding.detail])
        rows += [["", "", f"to mend: {finding.remedy}"]] if finding.remedy else []
    ok = not any(finding.remedy for finding in findings)
    common.print_result({"ok": ok, "findings": [*map(asdict, findings)]}, formatting.table(rows), as_json)
    return DONE if ok else FAILED


def _machine() -> Iterator[Finding]:
    yield Finding("python", f"{platform.python_version()} at {sys.executable}")
    yield Finding("cores", f"{usable_cores()} usable, {physical_cores()} physical")
    yield Finding("devices", ", ".join(present_devices()))
    yield from () if requirements.missing("torch") else devices.diagnose(sys.executable)
    busy = read_gpu().busy
    remedy = "check that nvidia-smi or ioreg runs" if busy is None and len(present_devices()) > 1 else ""
    yield Finding("GPU gauge", "n/a" if busy is None else f"{busy:.0f}% busy", remedy)
    yield Finding("git", shutil.which("git") or "not installed, so runs record no commit")


def _workspace(workspace: Workspace) -> Iterator[Finding]:
    existing = next(folder for folder in (workspace.root, *workspace.root.parents) if folder.exists())
    free = shutil.disk_usage(existing).free
    remedy = ""
    if not os.access(existing, os.W_OK):
        remedy = f"make {existing} writable, or choose another with -w"
    elif free < MIN_FREE_BYTES:
        remedy = "free some space, or choose another with -w"
    made = "" if existing == workspace.root else ", made on the first write"
    yield Finding("workspace", f"{workspace.root}{made}, {formatting.count(free)}B free", remedy)
    try:
        workspace.settings()
    except LabError as error:
        yield Finding("lab.toml", str(error), "edit the file as that says")


def _slurm(workspace: Workspace) -> Iterator[Finding]:
    needed = workspace.settings_or_defaults().on == SLURM
    if commands.cluster_name() is None:
        yield Finding("slurm", "not installed", 'use a login node, or set on = "local"' if needed else "")
        return
    if not (needed or commands.cluster_name()):
        yield Finding("slurm", "installed, with no slurm.conf here")
        return
    try:
        yield Finding("slurm", commands.ping())
    except commands.SlurmError as error:
        yield Finding("slurm", f"does not answer: {error}", "check that squeue works" if needed else "")


def _trackers() -> Iterator[Finding]:
    for name in trackers.NAMES:
        absent = f"not installed; optional, with {trackers.how_to_install(name)}"
        yield Finding(name, version(name) if trackers.is_installed(name) else absent)


def _engines(workspace: Workspace) -> Iterator[Finding]:
    try:
        host = Host(workspace.root, workspace.settings().python or None)
    except LabError:
        host = Host(workspace.root)
    for name in registry.names():
        try:
            found = list(registry.load(name).diagnose(host)) or [Finding("", "ready")]
        except Exception as error:
            found = [Finding("", f"{type(error).__name__}: {error}", "reinstall the package that ships it")]
        for finding in found:
            yield Finding(f"{name} {finding.subject}".strip(), finding.detail, finding.remedy)
