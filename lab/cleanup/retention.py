"""Which runs and checkpoints are still needed, and why. Removal spares them."""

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
from lab.config.recipes import RECIPE, baselines
from lab.errors import LabError
from lab.lifecycle import resume
from lab.parsing import documents
from lab.store import legacy_import, queue
from lab.store.catalog import Catalog
from lab.store.run import FINISHED, Run
from lab.store.workspace import FORMAT

RESUME_FROM = "autopilot.resume_from"
SHORT_ID = re.compile(r"[\d-]*T?\d{6}Z(-\d+)?")


@dataclass
class Need:
    """`paths` lie inside the run's folder. Its best and last checkpoints are needed in any case."""

    reason: str
    paths: set[tuple[str, ...]] = field(default_factory=set)


class Needs:
    """What must stay if the `leaving` runs are to lose their checkpoints, by run id."""

    def __init__(self, catalog: Catalog, leaving: Iterable[Run]) -> None:
        self.catalog, self.workspace = catalog, catalog.workspace
        self.by_run: dict[str, Need] = {}
        self._unread: list[Run] = []
        self._spellings = cache(_spellings)
        self._note_active()
        self._note_champions()
        self._note_campaigns()
        self._note_configs()
        leaving_ids = {run.id for run in leaving}
        self._unread += [run for run in catalog.runs if run.id not in leaving_ids and run.last_checkpoint]
        read = set()
        while self._unread:
            if (run := self._unread.pop()).id not in read:
                read.add(run.id)
                self._note_named_by(run)

    def _note(self, run: Run | None, reason: str, path: tuple[str, ...] | None = None) -> None:
        if run is not None:
            need = self.by_run.setdefault(run.id, Need(reason))
            need.paths.update([] if path is None else [path])
            self._unread.append(run)

    def _note_active(self) -> None:
        listed = set(queue.read(self.workspace, self.catalog).order)
        for run in self.catalog.runs:
            if run.active:
                self._note(run, f"it is {run.state}; `lab stop {run.id}` ends it", ())
            elif not run.task and is_newer(read_object(run.dir / "run.json") or {}, FORMAT):
                self._note(run, "a newer lab wrote it; upgrade lab-cockpit", ())
            elif not run.task and run.id in listed:
                self._note(run, "its record is damaged, and it may still be running", ())

    def _note_champions(self) -> None:
        catalog = self.catalog
        for role, champion in legacy_import.champions(self.workspace, catalog.runs).items():
            self._note(champion.run, f"it is the imported {role}")
        for task in catalog.tasks:
            latest = catalog.latest(task)
            self._note(catalog.best(task), f"it is the best of {task}")
            self._note(latest, f"it is the latest of {task}")
            saved = latest and catalog.latest_saved(task, latest.request.env_name)
            self._note(saved, f"it has the latest checkpoint of {task}")
        models = self.workspace.models
        for link in (*models.glob("*/*"), *models.glob("*")):
            if link.is_symlink():
                self._note_paths([str(link)], models, f"{link.relative_to(self.workspace.root)} links to it")

    def _note_campaigns(self) -> None:
        for folder in self.workspace.root.glob("campaigns/*/"):
            record = read_object(folder / "campaign.json") or {}
            if record.get("state") != FINISHED and not folder.name.startswith("."):
                reason = f"campaign {folder.name} has not finished"
                self._note_texts(_texts([record, read_object(folder / RECIPE)]), folder, reason)
                for run in self.catalog.runs:
                    if run.request.campaign == folder.name:
                        self._note(run, reason)

    def _note_configs(self) -> None:
        own = [path for path in baselines(self.workspace).values() if path.parent == self.workspace.configs]
        for path in (self.workspace.inbox, *own):
            reason = f"{path.relative_to(self.workspace.root)} names it"
            with suppress(LabError):
                values = documents.read(path).values
                in_tables = [value for name, value in values.items() if "." in name]
                self._note_paths(_texts(values), path.parent, reason)
                self._note_texts(_texts(in_tables), path.parent, reason)
                if isinstance(source := values.get(RESUME_FROM), str) and not resume.is_path(source):
                    self._note(self.catalog.find(source), reason)

    def _note_named_by(self, run: Run) -> None:
        config = read_object(run.dir / "config.json") or {}
        # Where a run began is history once it has ended.
        config.pop("autopilot", None)
        texts = [*_texts(config), *([run.request.resume_from or ""] if run.active else [])]
        texts += [run.resume["checkpoint"]] if run.active and run.resume else []
        saved = [run.dir / path for path in {run.checkpoint, run.last_checkpoint} if path]
        texts += [str(path) for path in saved if run.dir / "checkpoints" != path.parent or path.is_symlink()]
        reason = f"{run.state + ' ' if run.active else ''}run {run.id} needs its checkpoint"
        self._note_paths(texts, Path(str(config.get("cwd") or run.launch.folder or run.dir)), reason, run)

    def _note_texts(self, texts: Iterable[str], folder: Path, reason: str) -> None:
        """Texts that people wrote, which may also give a run by its name or its time."""
        texts = list(texts)
        self._note_paths(texts, folder, reason)
        for text in texts:
            self._note(self.catalog.named(text), reason)
            if SHORT_ID.fullmatch(text):
                with suppress(LabError):
                    self._note(self.catalog.find(text), reason)

    def _note_paths(self, texts: Iterable[str], folder: Path, reason: str, own: Run | None = None) -> None:
        """Looks for run ids, so a path counts inside an argument, and from before the workspace moved."""
        for text in dict.fromkeys(texts):
            if os.sep not in text:
                self._note(None if own and text == own.id else self.catalog.get(text), reason)
                continue
            for parts in self._spellings(text, folder):
                for place, part in enumerate(parts):
                    run = self.catalog.get(part)
                    if run and run is not own:
                        self._note(run, reason, parts[place + 1 :])


def _spellings(text: str, folder: Path) -> set[tuple[str, ...]]:
    """The parts of a path as it is written, and with its links followed. It may be a flag's value."""
    spellings = {text}
    for path in {text, text.partition("=")[2] or text}:
        with suppress(ValueError):
            spellings.add(os.path.realpath(folder / user_path(path)))
    return {Path(spelling).parts for spelling in spellings}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
