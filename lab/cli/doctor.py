"""`lab doctor`."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from engines import registry
from engines.common import devices, requirements
from engines.host import Host, physical_cores, usable_cores
from engines.spec import Finding
from engines.util.gpus import present_devices
from lab import formatting, trackers
from lab.cli import common, doctor_train
from lab.cli.common import Json
from lab.cli.workspace_flag import current_workspace
from lab.errors import DONE, FAILED, LabError
from lab.scheduling.slurm import commands, request
from lab.store.workspace import SLURM, Workspace
from lab.system import file_system
from lab.system.gpu import read_gpu

MIN_FREE_BYTES = 1e9
TRAIN_SECONDS, TRAIN_TIMEOUT_SECONDS = 3.0, 180.0
Seconds = Annotated[float | None, Parameter(validator=validators.Number(gt=0))]


def doctor(
    *,
    train: bool = False,
    engine: list[str] | None = None,
    seconds: Seconds = None,
    timeout: Seconds = None,
    as_json: Json = False,
) -> int:
    """Say what works on this machine, and how to mend what does not.

    For example:

        lab doctor
        lab doctor --train

    Parameters
    ----------
    train
        Train each engine briefly on each device, and print a report to paste into a bug report.
    engine
        With --train, try only this engine. Repeat for more.
    seconds
        With --train, how long to time each training. The default is 3.
    timeout
        With --train, the seconds without progress after which one fails. The default is 180.
    """
    if train:
        return doctor_train.report(
            engine, seconds or TRAIN_SECONDS, timeout or TRAIN_TIMEOUT_SECONDS, as_json
        )
    if engine or seconds or timeout:
        raise LabError("--engine, --seconds and --timeout are for `lab doctor --train`; add --train")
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
    yield _gpu_gauge()
    yield Finding("git", shutil.which("git") or "not installed, so runs record no commit")


def _gpu_gauge() -> Finding:
    reading, parts = read_gpu(), []
    if reading.busy is not None:
        parts.append(f"{reading.busy:.0f}% busy")
    if reading.memory is not None:
        parts.append(f"{formatting.size(round(reading.memory))} in use")
    # Every Mac answers. NVIDIA's driver declines either question or both on some healthy GPUs.
    remedy = "check that ioreg runs" if not parts and "mps" in present_devices() else ""
    return Finding("GPU gauge", ", ".join(parts) or "n/a", remedy)


def _workspace(workspace: Workspace) -> Iterator[Finding]:
    yield from _folder("workspace", workspace.root, "choose another with -w")
    for link in filter(Path.is_symlink, (workspace.runs, workspace.models)):
        if link.is_dir():
            yield from _folder(link.name, link.resolve(), "link it elsewhere")
        else:
            yield Finding(link.name, f"leads to {link.readlink()}, which is no folder", "mount or make that")
    try:
        workspace.settings()
    except LabError as error:
        yield Finding("lab.toml", str(error), "edit the file as that says")


def _folder(subject: str, path: Path, or_else: str) -> Iterator[Finding]:
    existing = next(folder for folder in (path, *path.parents) if folder.exists())
    free = shutil.disk_usage(existing).free
    remedy = ""
    if not os.access(existing, os.W_OK):
        remedy = f"make {existing} writable, or {or_else}"
    elif free < MIN_FREE_BYTES:
        remedy = f"free some space, or {or_else}"
    try:
        lacks = [] if remedy else file_system.shortcomings(existing)
    except OSError as error:
        lacks, remedy = [], f"writing there fails ({error.strerror}); {or_else}"
    made = "" if existing == path else ", made on the first write"
    yield Finding(subject, f"{path}{made}, {formatting.count(free)}B free", remedy)
    yield from (Finding(f"{subject} note", lack) for lack in lacks)


def _slurm(workspace: Workspace) -> Iterator[Finding]:
    needed = workspace.last_valid_settings().on == SLURM
    if commands.cluster_name() is None:
        yield Finding("slurm", "not installed", 'use a login node, or set on = "local"' if needed else "")
        return
    if not (needed or commands.cluster_name()):
        yield Finding("slurm", "installed, with no slurm.conf here")
        return
    for cluster in _asked_clusters(workspace) or [None]:
        subject = f"slurm {cluster}" if cluster else "slurm"
        try:
            yield Finding(subject, commands.ping(cluster))
        except commands.SlurmError as error:
            yield Finding(subject, f"does not answer: {error}", "check that squeue works" if needed else "")


def _asked_clusters(workspace: Workspace) -> list[str | None]:
    try:
        asked = request.asked_clusters(request.from_settings(workspace)["options"], os.environ)
    except LabError:
        return []
    return [*asked.split(",")] if asked and asked != "all" else []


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
