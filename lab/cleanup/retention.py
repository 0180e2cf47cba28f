"""Which runs and checkpoints `lab rm` and `lab gc` must keep, and why."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from engines.util.files import is_newer, read_object, user_path
from lab.config.recipes import baselines
from lab.errors import LabError
from lab.lifecycle import resume
from lab.parsing import documents
from lab.store import legacy_import, queue
from lab.store.catalog import Catalog
from lab.store.run import FINISHED, RECIPE, Run
from lab.store.workspace import FORMAT

RESUME_FROM = "autopilot.resume_from"
CHAMPION_POLICY = "champion-policy"
"""In a campaign's folder, before its suffix: a link to the checkpoint that its report offers."""
SHORT_ID = re.compile(r"[\d-]*T?\d{6}Z(-\d+)?")


@dataclass
class Retention:
    """Why a run is kept. `paths`, relative to its folder, are kept besides its best and last checkpoints."""

    reason: str
    paths: set[tuple[str, ...]] = field(default_factory=set)


class RetainedRuns:
    """The runs that must be kept if the `candidates` lose their checkpoints, by run id."""

    def __init__(self, catalog: Catalog, candidates: Iterable[Run]) -> None:
        self.catalog, self.workspace = catalog, catalog.workspace
        self.by_run: dict[str, Retention] = {}
        self._to_visit: list[Run] = []
        self._path_variants = cache(_path_variants)
        self._keep_active()
        self._keep_best_and_latest()
        self._keep_campaign_runs()
        self._keep_referenced_by_configs()
        candidate_ids = {run.id for run in candidates}
        self._to_visit += [run for run in catalog.runs if run.id not in candidate_ids and run.last_checkpoint]
        visited = set()
        while self._to_visit:
            if (run := self._to_visit.pop()).id not in visited:
                visited.add(run.id)
                self._keep_dependencies_of(run)

    def _keep(self, run: Run | None, reason: str, path: tuple[str, ...] | None = None) -> None:
        if run is not None:
            retention = self.by_run.setdefault(run.id, Retention(reason))
            retention.paths.update([] if path is None else [path])
            self._to_visit.append(run)

    def _keep_active(self) -> None:
        listed = set(queue.read(self.workspace, self.catalog).order)
        for run in self.catalog.runs:
            if run.active:
                self._keep(run, f"it is {run.state}; `lab stop {run.id}` ends it", ())
            elif not run.task and is_newer(read_object(run.dir / "run.json") or {}, FORMAT):
                self._keep(run, "a newer lab wrote it; upgrade lab-cockpit", ())
            elif not run.task and run.id in listed:
                self._keep(run, "its record is damaged, and it may still be running", ())

    def _keep_best_and_latest(self) -> None:
        catalog = self.catalog
        for role, champion in legacy_import.champions(self.workspace, catalog.runs).items():
            self._keep(champion.run, f"it is the imported {role}")
        for task in catalog.tasks:
            latest = catalog.latest(task)
            self._keep(catalog.best(task), f"it is the best of {task}")
            self._keep(latest, f"it is the latest of {task}")
            saved = latest and catalog.latest_saved(task, latest.request.env_name)
            self._keep(saved, f"it has the latest checkpoint of {task}")
        models = self.workspace.models
        champions = self.workspace.root.glob(f"campaigns/*/{CHAMPION_POLICY}*")
        for link in (*models.glob("*/*"), *models.glob("*"), *champions):
            if link.is_symlink():
                self._keep_referenced_by_path(
                    [str(link)], models, f"{link.relative_to(self.workspace.root)} links to it"
                )

    def _keep_campaign_runs(self) -> None:
        for folder in self.workspace.root.glob("campaigns/*/"):
            record = read_object(folder / "campaign.json") or {}
            if record.get("state") != FINISHED and not folder.name.startswith("."):
                reason = f"campaign {folder.name} has not finished"
                self._keep_referenced(_strings_in([record, read_object(folder / RECIPE)]), folder, reason)
                for run in self.catalog.runs:
                    if run.request.campaign == folder.name:
                        self._keep(run, reason)

    def _keep_referenced_by_configs(self) -> None:
        own = [path for path in baselines(self.workspace).values() if path.parent == self.workspace.configs]
        for path in (self.workspace.inbox, *own):
            reason = f"{path.relative_to(self.workspace.root)} names it"
            with suppress(LabError):
                values = documents.read(path).values
                in_tables = [value for name, value in values.items() if "." in name]
                self._keep_referenced_by_path(_strings_in(values), path.parent, reason)
                self._keep_referenced(_strings_in(in_tables), path.parent, reason)
                if isinstance(source := values.get(RESUME_FROM), str) and not resume.is_path(source):
                    self._keep(self.catalog.find(source), reason)

    def _keep_dependencies_of(self, run: Run) -> None:
        config = read_object(run.dir / "config.json") or {}
        # An ended run no longer needs the checkpoint that it resumed from.
        config.pop("autopilot", None)
        texts = [*_strings_in(config), *([run.request.resume_from or ""] if run.active else [])]
        texts += [run.resume["checkpoint"]] if run.active and run.resume else []
        saved = [run.dir / path for path in {run.checkpoint, run.last_checkpoint} if path]
        texts += [str(path) for path in saved if run.dir / "checkpoints" != path.parent or path.is_symlink()]
        reason = f"{run.state + ' ' if run.active else ''}run {run.id} needs its checkpoint"
        self._keep_referenced_by_path(
            texts, Path(str(config.get("cwd") or run.launch.folder or run.dir)), reason, run
        )

    def _keep_referenced(self, texts: Iterable[str], folder: Path, reason: str) -> None:
        """For user-written strings, which may also refer to a run by its name or short id."""
        texts = list(texts)
        self._keep_referenced_by_path(texts, folder, reason)
        for text in texts:
            self._keep(self.catalog.named(text), reason)
            if SHORT_ID.fullmatch(text):
                with suppress(LabError):
                    self._keep(self.catalog.find(text), reason)

    def _keep_referenced_by_path(
        self, texts: Iterable[str], folder: Path, reason: str, own: Run | None = None
    ) -> None:
        """Matches on run ids, which also finds paths inside arguments and from before a workspace move."""
        for text in dict.fromkeys(texts):
            if os.sep not in text:
                self._keep(None if own and text == own.id else self.catalog.get(text), reason)
                continue
            for parts in self._path_variants(text, folder):
                for index, part in enumerate(parts):
                    run = self.catalog.get(part)
                    if run and run is not own:
                        self._keep(run, reason, parts[index + 1 :])


def _path_variants(text: str, folder: Path) -> set[tuple[str, ...]]:
    """The parts of a path as it is written, and with its links followed. It may be a flag's value."""
    variants = {text}
    for path in {text, text.partition("=")[2] or text}:
        with suppress(ValueError):
            variants.add(os.path.realpath(folder / user_path(path)))
    return {Path(variant).parts for variant in variants}


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)
