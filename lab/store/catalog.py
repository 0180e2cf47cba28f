"""All runs of a workspace: reading them, naming them, and which is best or latest."""

from __future__ import annotations

import os
from collections import defaultdict
from contextlib import suppress
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from engines.util.files import read_object
from lab.errors import LabError
from lab.store import legacy_import
from lab.store.run import FINISHED, LOST, SPARE, Run
from lab.store.workspace import Workspace

# In a task's model folder: how the imported best scored on that task.
IMPORTED_SCORE = "imported.json"
_DAMAGE = (AttributeError, KeyError, OSError, TypeError, ValueError)


def read_run(folder: Path) -> Run:
    """Never raises: a damaged run is read from its backup record, or else shown as lost."""
    record = read_object(f"{folder}/run.json")
    if run := Run.from_record(folder, record):
        return run
    if run := Run.from_record(folder, read_object(folder / SPARE)):
        run.from_spare = True
        return run
    with suppress(*_DAMAGE):
        if not folder.exists():
            return Run(folder, LOST, "its folder was deleted or moved", created_at=folder.name)
        if "format" not in (record or {}) and not (folder / "attempts").exists():
            return legacy_import.read_run(folder, record or {})
    return Run(folder, LOST, "its run.json is missing or damaged", created_at=folder.name)


class Catalog:
    """The runs, oldest first. `refresh` rereads only the records that changed."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._known: dict[str, tuple[tuple[int, int], Run]] = {}
        self._index([])
        self.refresh()

    def refresh(self) -> bool:
        """True if anything changed."""
        known, folder = {}, self.workspace.runs
        for entry in os.scandir(folder) if folder.is_dir() else ():
            if entry.name.startswith(".") or not entry.is_dir():
                continue
            stamp, before = _stamp(entry.path), self._known.get(entry.name)
            known[entry.name] = (
                before if before and before[0] == stamp else (stamp, read_run(folder / entry.name))
            )
        return self._update(known)

    def refresh_active(self) -> bool:
        """The cheap refresh: only runs that are queued or running can change by themselves."""
        stamps = {run.dir: _stamp(str(run.dir)) for run in self.runs if run.active}
        stale = {folder: stamp for folder, stamp in stamps.items() if stamp != self._known[folder.name][0]}
        fresh = {folder.name: (stamp, read_run(folder)) for folder, stamp in stale.items()}
        return bool(fresh) and self._update(self._known | fresh)

    def _update(self, known: dict[str, tuple[tuple[int, int], Run]]) -> bool:
        changed = known.keys() != self._known.keys() or any(known[n] is not self._known[n] for n in known)
        self._known = known
        if changed:
            self._index(sorted((run for _, run in known.values()), key=lambda run: (run.created_at, run.id)))
        return changed

    def _index(self, runs: list[Run]) -> None:
        """Indexes the runs once, so that per-task queries do not scan them all."""
        by_task: dict[str | None, list[Run]] = defaultdict(list)
        for run in runs:
            if run.kind == "train" and run.task:
                by_task[None].append(run)
                by_task[run.task].append(run)
        self.runs, self._by_task = runs, dict(by_task)
        self._by_name = {run.name: run for run in runs if run.name}
        self._imported = [run for run in by_task[None] if run.imported]

    @property
    def tasks(self) -> list[str]:
        return sorted({run.task for run in self.runs if run.task})

    def named(self, name: str) -> Run | None:
        """The newest run with this `--name`."""
        return self._by_name.get(name)

    def get(self, run_id: str) -> Run | None:
        return self._known[run_id][1] if run_id in self._known else None

    def run_containing(self, path: Path) -> Run | None:
        """The run in whose folder a resolved path lies."""
        likely = filter(None, map(self.get, path.parts))
        linked = (run for run in self.runs if run.dir.is_symlink())
        return next((run for run in chain(likely, linked) if run.dir.resolve() in path.parents), None)

    def find(self, name: str, task: str | None = None) -> Run:
        """The run that RUN means: an id, a unique part of one, a name, `latest` or `best`."""
        if name in ("latest", "best"):
            task = self.task_named(task)
            run = self.best(task) if name == "best" else self.latest(task)
            if run is None:
                which = f"task {task}" if task else f"workspace {self.workspace.root}"
                raise LabError(f"there is no {name} run in {which} yet; `lab ls` lists the runs")
            return run
        if run := self.get(name) or self.named(name):
            return run
        matches = [run for run in self.runs if name and name in run.id]
        # An exact id wins over the same id with a collision suffix, such as `-2`.
        matches = [run for run in matches if run.id.endswith(name)] or matches
        if len(matches) > 1:
            listed = ", ".join(run.id for run in matches[-4:])
            raise LabError(f"{name} matches {len(matches)} runs, among them {listed}; give more of the id")
        if not matches:
            raise LabError(f"no run in {self.workspace.root} matches {name}; `lab ls` lists the runs")
        return matches[0]

    def task_named(self, name: str | None) -> str | None:
        """A task by a unique part of its name; without one, the task trained last."""
        if name is None:
            trained = self._trained(None)
            return max(trained, key=lambda run: run.started_at or "").task if trained else None
        tasks = self.tasks
        matches = [name] if name in tasks else [task for task in tasks if name in task]
        if len(matches) != 1:
            raise LabError(f"--task {name} must match one task; the tasks are {', '.join(tasks) or 'none'}")
        return matches[0]

    def _trained(self, task: str | None) -> list[Run]:
        return self._by_task.get(task, [])

    def latest(self, task: str | None) -> Run | None:
        return next(reversed(self._trained(task)), None)

    def latest_saved(self, task: str, env_name: str, ended: bool = False) -> Run | None:
        """The newest run of the task that has a checkpoint, else the imported latest of its environment."""
        saved = [run for run in self._trained(task) if run.last_checkpoint and not (run.imported or run.void)]
        saved = [run for run in saved if not (ended and run.active)]
        return (
            max(saved, key=lambda run: run.started_at or "") if saved else self.imported("latest", env_name)
        )

    def best(self, task: str | None, env_name: str | None = None) -> Run | None:
        """The run with the highest final score. An imported best stays best until evaluated on this task."""
        trained = self._trained(task)
        if task is None or not (trained or env_name):
            return None
        imported_best = self.imported("best", env_name or trained[-1].request.env_name)
        if imported_best and imported_best.task == task:
            return imported_best
        ranked = [run for run in trained if run.state == FINISHED and run.eval]
        if (
            imported_best
            and imported_best.checkpoint
            and (imported_best.dir / imported_best.checkpoint).is_file()
        ):
            scored = read_object(self.workspace.models / task / IMPORTED_SCORE)
            if scored is None:
                return imported_best
            if ranked and scored.get("eval"):
                request = replace(imported_best.request, objective=ranked[0].request.objective)
                ranked.insert(0, replace(imported_best, eval=scored["eval"], request=request))
        leader = max(ranked, key=lambda run: run.rank or (), default=None)
        return leader if leader and leader.rank else None

    def best_ids(self) -> set[str]:
        leaders = (self.best(task) for task in {run.task for run in self.runs if run.eval})
        return {run.id for run in leaders if run}

    def recent_sps(self, task: str) -> float | None:
        """Steps per second of the task's newest run that has one."""
        return next(
            (
                run.progress.usage["sps"]
                for run in reversed(self._trained(task))
                if run.progress.usage.get("sps")
            ),
            None,
        )

    def imported(self, role: str, env_name: str) -> Run | None:
        champion = legacy_import.champions(self.workspace, self._imported).get(role)
        if champion is None or champion.run.request.env_name != env_name:
            return None
        weights = str(champion.weights) if champion.weights else champion.run.checkpoint
        return replace(champion.run, checkpoint=weights, last_checkpoint=weights)

    def substitute(self, run: Run) -> None:
        """Lists `run` in place of the run with its id, without waiting for it to be saved."""
        self._index([run if known.id == run.id else known for known in self.runs])


def checkpoint_of(workspace: Workspace, name: str, require_ended: bool = False) -> Path:
    """A run's best checkpoint, else its last, for engines whose configs can name a run."""
    try:
        run = Catalog(workspace).find(name)
    except LabError as error:
        raise LookupError(str(error)) from None
    if require_ended and run.active:
        remedy = "wait for it to end, or name a copy of its checkpoint"
        raise LookupError(f"run {run.id} is still {run.state}, and will replace its checkpoints; {remedy}")
    if run.checkpoint is None:
        raise LookupError(f"run {run.id} has no checkpoint; name another run, or a file")
    return (run.dir / run.checkpoint).resolve()


def _stamp(folder: str) -> tuple[int, int]:
    try:
        status = os.stat(folder + "/run.json")  # noqa: PTH116 (a Path each costs more than the call)
    except OSError:
        status = Path(folder).stat() if Path(folder).exists() else os.stat_result((0,) * 10)
    return status.st_mtime_ns, status.st_ino
