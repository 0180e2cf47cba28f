"""What must hold after the faults. It uses the lab's commands and files, and none of its code."""

from __future__ import annotations

import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import psutil
import trainer
from scene import ACTIVE, CAMPAIGN_RUNS, GIT, SCRIPT, SECRET, Scene, read_json, until

Runs = list[dict[str, Any]]
WHOLE_LINE = re.compile(r"- \d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ( \| (?:[^|]|\\\|)*){4}")
# A run that begins just after a move or a full disk may have been launched during it.
AFTERSHOCK = timedelta(seconds=2)
BY_CAMPAIGN = ("stopped early", "a brief look", "its campaign was stopped")


def audit(scene: Scene) -> tuple[Runs, list[str]]:
    """Does what a user would do afterwards, and returns the runs and all that is wrong."""
    scene.lab("wait", "--timeout", 240, may_refuse=True)
    wrong = [*campaigns_finish(scene), *best_and_latest_load(scene)]
    runs = scene.lab("ls") or []
    for check in (none_lost, none_doubled, all_ended, labbook_whole, secret_kept):
        wrong += check(scene, runs)
    return runs, [*wrong, *no_orphans(scene), *scene.findings]


def campaigns_finish(scene: Scene) -> Iterator[str]:
    for folder in scene.campaigns():
        for _ in range(2):  # the first may only find that the baseline was killed, and halt
            scene.lab("autopilot", "--continue", folder.name, "--detach", may_refuse=True)
            until(lambda: not scene.processes("autopilot.driver"), 240, pause=0.5)
        report = scene.lab("campaign", "show", folder.name) or {}
        if report.get("state") != "finished" or len(set(report["runs"])) != CAMPAIGN_RUNS:
            yield f"campaign {folder.name} is {report.get('state')}: {report.get('reason')}"


def best_and_latest_load(scene: Scene) -> Iterator[str]:
    for baseline in filter(None, (SCRIPT, scene.engine)):
        for role in ("best", "latest"):
            needed = _has_spared_run(scene, baseline)
            run = scene.lab("run", *scene.arguments(baseline), "--resume", role, may_refuse=not needed)
            if run and not run["resumed_from"]:
                yield f"{baseline} started afresh instead of from {role}"
    for link in (*scene.root.glob("models/*.pt"), *scene.root.glob("models/*/*.pt")):
        try:
            _load(link.resolve(strict=True), scene)
        except Exception as error:
            yield f"{link} does not load: {error!r}"


def _has_spared_run(scene: Scene, baseline: str) -> bool:
    return any(
        (record.get("state"), record.get("baseline")) == ("finished", baseline) and run not in scene.harmed
        for run, record in scene.records().items()
    )


def _load(path: Path, scene: Scene) -> None:
    if scene.relative(path) in scene.corrupted:
        raise ValueError("it leads to a corrupted file")
    if path.suffix == ".json":
        trainer.load(path)
    elif path.suffix == ".pt":
        import torch

        torch.load(path, weights_only=True)
    else:
        from engines.mlx_baselines import PPO

        PPO.load(path)


def none_lost(scene: Scene, runs: Runs) -> Iterator[str]:
    listed = {run["run_id"]: run["name"] for run in runs}
    for name, run in scene.queued.items():
        if run not in scene.deleted and listed.get(run) != name:
            yield f"run {run} ({name}) was queued and is not listed"
    if missing := {folder.name for folder in scene.folders()} - listed.keys():
        yield f"{missing} are hidden"
    if risen := scene.deleted & listed.keys():
        yield f"{risen} were deleted and came back"


def none_doubled(scene: Scene, runs: Runs) -> Iterator[str]:
    names = [run["name"] for run in runs if run["name"]]
    for name, times in Counter([*names, *scene.starts.read_text().split()]).items():
        if times > 1:
            yield f"{name} ran {times} times"
    for run in runs:
        steps = []
        for line in Path(run["dir"], "metrics.jsonl").read_text().splitlines() if run["steps"] else ():
            with suppress(ValueError):
                steps.append(json.loads(line)["step"])
        if steps != sorted(steps):
            yield f"run {run['run_id']} trained twice"


def all_ended(scene: Scene, runs: Runs) -> Iterator[str]:
    """A run that no fault touched has finished, and any other says why it did not."""
    for run in runs:
        described = f"run {run['run_id']} is {run['state']}: {run['reason']}"
        if run["state"] in ACTIVE or (run["state"] != "finished" and not run["reason"]):
            yield described
        elif run["state"] != "finished" and not _excused(scene, run):
            yield f"though nothing struck it, {described}"


def _excused(scene: Scene, run: dict[str, Any]) -> bool:
    if run["run_id"] in scene.harmed or (run["reason"] or "").startswith(BY_CAMPAIGN):
        return True
    if any(f" matches {deleted};" in (run["reason"] or "") for deleted in scene.deleted):  # its parent
        return True
    if not (run["started_at"] and run["ended_at"]):
        return False
    started, ended = (datetime.fromisoformat(run[moment]) for moment in ("started_at", "ended_at"))
    return any(started <= over + AFTERSHOCK and began <= ended for began, over in scene.outages)


def labbook_whole(scene: Scene, runs: Runs) -> Iterator[str]:
    text = (scene.root / "journal" / "labbook.md").read_text()
    for torn in scene.torn:
        text = re.sub(rf"^(?:- \S+ \| torn \d+)*{re.escape(torn)}(?=$|- )", "", text, flags=re.MULTILINE)
    for line in text.splitlines():
        if line and not line.startswith(("#", ">", "  > ")) and not WHOLE_LINE.fullmatch(line):
            yield f"a labbook line is not whole: {line}"
    for note in scene.notes:
        if (times := text.count(f"| note | {note} |")) != 1:
            yield f"{note} is in the labbook {times} times"
    if scene.site == GIT:  # the entries of runs that ended on another branch are not in this one's file
        text = "\n".join(f"| {entry['action']} | {entry['observation']}" for entry in scene.lab("labbook"))
    for run in runs:
        endings = re.findall(rf"\| run (\w+) \| Run {run['run_id']} ", text)
        if endings != [run["state"]]:
            yield f"run {run['run_id']} is {run['state']}, and the labbook says {endings}"


def secret_kept(scene: Scene, _: Runs) -> Iterator[str]:
    for path in scene.disk.rglob("*"):
        with suppress(OSError):
            if SECRET.encode() in path.read_bytes():
                yield f"the secret is in {path}"
    history = subprocess.run(["git", "log", "--all", "--patch"], cwd=scene.root, capture_output=True).stdout
    if SECRET.encode() in history:
        yield "the secret was committed"


def no_orphans(scene: Scene) -> Iterator[str]:
    for bystander in scene.bystanders:
        if bystander.poll() is not None:
            yield f"pid {bystander.pid}, which a stranger reused, was signalled"
        bystander.kill()
        bystander.wait()

    def left() -> list[psutil.Process]:
        found = psutil.process_iter(["cmdline"])
        return [one for one in found if one.info["cmdline"] and one.pid not in (1, psutil.Process().pid)]

    until(lambda: not left(), 20)
    for process in left():
        yield f"orphaned: {process.info['cmdline']}"
        with suppress(psutil.Error):
            process.kill()
    for stray in set(scene.disk.iterdir()) - {scene.root, scene.scratch}:
        yield f"{stray} was written after the workspace had left it"
    for record in scene.root.glob("runs/*/run.json"):
        if not read_json(record) and record.relative_to(scene.root) not in scene.corrupted:
            yield f"{record} is not whole"
