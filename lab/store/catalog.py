"""All runs of a workspace: reading them, naming them, and which is best or latest."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from engines.util.files import read_object
from lab.errors import LabError
from lab.store import git_history, labels, legacy_import, run_index
from lab.store.run import LOST, SPARE, Run
from lab.store.run_index import Entry, Stamp
from lab.store.workspace import Workspace

# In a task's model folder: how the imported best scored on that task.
IMPORTED_SCORE = "imported.json"
# Fewer records than this are read sooner than the index is written.
REINDEX_AFTER = 50
# Building the index of a large workspace must not leave every record in memory.
MAX_KEPT_BY_SCAN = 1000
WHOLE_ID = re.compile(r"\d{4}-\d\d-\d\dT\d{6}Z(-\d+)?")
_DAMAGE = (AttributeError, KeyError, OSError, TypeError, ValueError)


def read_run(folder: Path) -> Run:
    """Never raises: a damaged run is read from its backup record, or else shown as lost."""
    run = _read_record(folder)
    if found := labels.read(folder):
        run.labels, run.name = found, found.name or run.name
    return run


def _read_record(folder: Path) -> Run:
    record = read_object(f"{folder}/run.json")
    if run := Run.from_record(folder, record):
        return run
    if run := Run.from_record(folder, read_object(folder / SPARE)):
        run.from_spare = not git_history.bring_back(run)
        return run
    with suppress(*_DAMAGE):
        if not folder.exists():
            return Run(folder, LOST, "its folder was deleted or moved", created_at=folder.name)
        if "format" not in (record or {}) and not (folder / "attempts").exists():
            return legacy_import.read_run(folder, record or {})
    return Run(folder, LOST, "its run.json is missing or damaged", created_at=folder.name)


class _Listing:
    """The entries at one moment, indexed so that a query about one task does not go through them all."""

    def __init__(self, by_id: dict[str, Entry]) -> None:
        self.by_id = by_id
        self.entries = sorted(by_id.values(), key=attrgetter("created_at", "id"))
        trained = [entry for entry in self.entries if entry.trains]
        self.by_task: dict[str | None, list[Entry]] = {None: trained}
        for entry in trained:
            self.by_task.setdefault(entry.task, []).append(entry)
        self.by_name = {entry.name: entry for entry in self.entries if entry.name}
        self.imported = [entry for entry in trained if entry.imported]
        self.guessed = {entry.unguessed_task: entry.task for entry in trained if entry.unguessed_task}
        self.runs: list[Run] | None = None


class Catalog:
    """The runs, oldest first. A record is read when it is asked for, and again only once it has changed."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._read: dict[str, tuple[Stamp, Run]] = {}
        self._listing: _Listing | None = None

    @property
    def _listed(self) -> _Listing:
        if self._listing is None:
            self._listing = self._scan(run_index.load(self.workspace))
        return self._listing

    @property
    def entries(self) -> list[Entry]:
        """Far cheaper than `runs`."""
        return self._listed.entries

    @property
    def runs(self) -> list[Run]:
        listed = self._listed
        if listed.runs is None:
            listed.runs = list(map(self.run_of, listed.entries))
        return listed.runs

    @property
    def active(self) -> list[Run]:
        return [self.run_of(entry) for entry in self.entries if entry.active]

    def of_task(self, task: str) -> list[Run]:
        return [self.run_of(entry) for entry in self.entries if entry.task == task]

    def entry(self, run_id: str) -> Entry:
        return self._listed.by_id[run_id]

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._listed.by_id

    def run_of(self, entry: Entry) -> Run:
        return self._load(entry.id, entry.stamp)

    def _load(self, run_id: str, stamp: Stamp) -> Run:
        if run_id not in self._read or self._read[run_id][0] != stamp:
            self._read[run_id] = stamp, read_run(self.workspace.runs / run_id)
        return self._read[run_id][1]

    def _scan(self, known: dict[str, Entry]) -> _Listing:
        entries, unindexed, folder = {}, 0, self.workspace.runs
        for found in os.scandir(folder) if folder.is_dir() else ():
            if found.name.startswith(".") or not found.is_dir():
                continue
            entry, stamp = known.get(found.name), run_index.stamp_of(found.path)
            if entry is None or entry.stamp != stamp:
                kept = len(self._read) < MAX_KEPT_BY_SCAN
                entry = Entry.of(self._load(found.name, stamp) if kept else read_run(Path(found)), stamp)
                unindexed += entry.settled
            entries[found.name] = entry
        if unindexed >= REINDEX_AFTER:
            run_index.save(self.workspace, entries.values())
        return self._listing if self._listing and entries == known else _Listing(entries)

    def refresh(self) -> bool:
        """True if anything changed. A copy that was made before stays as it was."""
        before, self._read = self._listing, dict(self._read)
        self._listing = self._scan(before.by_id if before else run_index.load(self.workspace))
        return self._listing is not before

    def refresh_active(self) -> bool:
        """The cheap refresh: only runs that are queued or running can change by themselves."""
        stamps = {run.id: run_index.stamp_of(str(run.dir)) for run in self.active}
        stale = {name: stamp for name, stamp in stamps.items() if stamp != self._listed.by_id[name].stamp}
        if stale:
            self._replace([(stamp, read_run(self.workspace.runs / name)) for name, stamp in stale.items()])
        return bool(stale)

    def substitute(self, run: Run) -> None:
        """Lists `run` in place of the run with its id, without waiting for it to be saved."""
        self._replace([((), run)])

    def _replace(self, stamped: list[tuple[Stamp, Run]]) -> None:
        by_id = self._listed.by_id
        self._read = self._read | {run.id: (stamp, run) for stamp, run in stamped}
        fresh = {run.id: Entry.of(run, stamp) for stamp, run in stamped if run.id in by_id}
        self._listing = _Listing(by_id | fresh)

    @property
    def tasks(self) -> list[str]:
        return sorted({entry.task for entry in self.entries if entry.task})

    def task_of(self, entry: Entry) -> str:
        """For a run whose objective is not guessed yet, the task that the last such run came to."""
        return self._listed.guessed.get(entry.task, entry.task)

    def named(self, name: str) -> Run | None:
        """The newest run with this `--name`."""
        entry = self._listed.by_name.get(name)
        return self.run_of(entry) if entry else None

    def get(self, run_id: str) -> Run | None:
        if self._listing:
            return self.run_of(self._listing.by_id[run_id]) if run_id in self._listing.by_id else None
        folder = f"{self.workspace.runs}/{run_id}"
        is_run = run_id[:1] not in ("", ".") and os.sep not in run_id and os.path.isdir(folder)  # noqa: PTH112 (any text)
        return self._load(run_id, run_index.stamp_of(folder)) if is_run else None

    def run_containing(self, path: Path) -> Run | None:
        """The run in whose folder a resolved path lies."""
        for run in filter(None, map(self.get, path.parts)):
            if run.dir.resolve() in path.parents:
                return run
        linked = (self.workspace.runs / entry.id for entry in self.entries)
        found = next((dir for dir in linked if dir.is_symlink() and dir.resolve() in path.parents), None)
        return self.get(found.name) if found else None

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
        # The id of a removed run is part of the ids of those that were queued in the same second.
        is_part = name and not WHOLE_ID.fullmatch(name)
        matches = [entry for entry in self.entries if is_part and name in entry.id]
        # An exact id wins over the same id with a collision suffix, such as `-2`.
        matches = [entry for entry in matches if entry.id.endswith(name)] or matches
        if len(matches) > 1:
            listed = ", ".join(entry.id for entry in matches[-4:])
            raise LabError(f"{name} matches {len(matches)} runs, among them {listed}; give more of the id")
        if not matches:
            raise LabError(f"no run in {self.workspace.root} matches {name}; `lab ls` lists the runs")
        return self.run_of(matches[0])

    def task_named(self, name: str | None) -> str | None:
        """A task by a unique part of its name; without one, the task trained last."""
        if name is None:
            trained = self._trained(None)
            return max(trained, key=lambda entry: entry.started_at).task if trained else None
        tasks = self.tasks
        matches = [name] if name in tasks else [task for task in tasks if name in task]
        if len(matches) != 1:
            raise LabError(f"--task {name} must match one task; the tasks are {', '.join(tasks) or 'none'}")
        return matches[0]

    def _trained(self, task: str | None) -> list[Entry]:
        return self._listed.by_task.get(task, [])

    def latest(self, task: str | None) -> Run | None:
        trained = self._trained(task)
        return self.run_of(trained[-1]) if trained else None

    def latest_saved(self, task: str, env_name: str, ended: bool = False) -> Run | None:
        """The newest run of the task that has a checkpoint, else the imported latest of its environment."""
        saved = [entry for entry in self._trained(task) if entry.saved and not (ended and entry.active)]
        newest = max(saved, key=lambda entry: entry.started_at, default=None)
        return self.run_of(newest) if newest else self.imported("latest", env_name)

    def best(self, task: str | None, env_name: str | None = None) -> Run | None:
        """The run with the highest final score. An imported best stays best until evaluated on this task."""
        trained = self._trained(task)
        if task is None or not (trained or env_name):
            return None
        imported_best = self.imported("best", env_name or trained[-1].env_name)
        if imported_best and imported_best.task == task:
            return imported_best
        top = max((entry for entry in trained if entry.scored), key=lambda one: one.rank or (), default=None)
        ranked = [self.run_of(top)] if top else []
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
        leaders = (self.best(task) for task in {entry.task for entry in self.entries if entry.scored})
        return {run.id for run in leaders if run}

    def recent_sps(self, task: str) -> float | None:
        """Steps per second of the task's newest run that has one."""
        return next((entry.sps for entry in reversed(self._trained(task)) if entry.sps), None)

    def imported(self, role: str, env_name: str) -> Run | None:
        runs = [self.run_of(entry) for entry in self._listed.imported]
        champion = legacy_import.champions(self.workspace, runs).get(role)
        if champion is None or champion.run.request.env_name != env_name:
            return None
        weights = str(champion.weights) if champion.weights else champion.run.checkpoint
        return replace(champion.run, checkpoint=weights, last_checkpoint=weights)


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
