"""Each run as a row of fields, settings and metrics, small enough to hold ten thousand.

Like the index, the rows are cached outside the workspace, and one counts only while its run is unchanged.
"""

from __future__ import annotations

import hashlib
import math
from array import array
from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any

from msgspec import Struct

from lab import formatting
from lab.analysis import lineage, seeds
from lab.analysis.seeds import SCORING_KEYS, SEED, Training
from lab.store import run_index, secrets
from lab.store.catalog import REINDEX_AFTER, Catalog, read_run
from lab.store.run import Run
from lab.store.run_index import Entry, Stamp

LAST, FINAL = "metrics.", "final."
"""Before a metric's name: its last value in training, and its value in the final evaluation."""
SHOWN_OF_WHY = 200


class Shape(Struct):
    """What the runs with the same keys share, so that a row holds only what is its own."""

    settings: dict[str, Any]
    metrics: dict[str, int]
    """The place of each among a row's `numbers`."""


class Facts(Struct, array_like=True, gc=False):
    stamp: Stamp
    shape: str
    settings: dict[str, Any]
    """Those that differ from its shape's."""
    numbers: bytes
    training: Training
    kind: str
    engine: str
    parent: str | None
    reason: str | None
    ended_at: str | None
    steps: int
    seconds: float | None
    sign: int
    interval: Any
    source: str | None
    text: str
    """What a list of runs shows of it, in lower case, for a filter to match."""


class Cache(Struct):
    shapes: dict[str, Shape] = {}
    facts: dict[str, Facts] = {}


class Row(Struct, gc=False):
    entry: Entry
    facts: Facts
    shape: Shape
    runs_folder: Any
    task: str

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def training(self) -> Training:
        return self.facts.training

    @property
    def sign(self) -> int:
        """-1 where a lower score is better."""
        return self.facts.sign

    @property
    def source(self) -> str | None:
        """Where its score came from."""
        return self.facts.source

    @property
    def settings(self) -> dict[str, Any]:
        return self.shape.settings | self.facts.settings

    def get(self, key: str) -> Any:
        """By a key's full name. None for what the run lacks."""
        if field := FIELDS.get(key):
            return field(self)
        if key in self.shape.settings:
            return self.facts.settings.get(key, self.shape.settings[key])
        place = self.shape.metrics.get(key)
        return None if place is None else memoryview(self.facts.numbers).cast("d")[place]

    def flat(self) -> dict[str, Any]:
        metrics = zip(self.shape.metrics, array("d", self.facts.numbers), strict=True)
        fields = {name: field(self) for name, field in FIELDS.items()}
        return fields | self.settings | dict(metrics) | fields


FIELDS: dict[str, Callable[[Row], Any]] = {
    "run_id": attrgetter("entry.id"),
    "name": attrgetter("entry.name"),
    "state": attrgetter("entry.state"),
    "group": attrgetter("entry.group"),
    "tags": lambda row: list(row.entry.tags),
    # Read when asked for, since anyone may edit its file.
    "why": lambda row: Run(row.runs_folder / row.id).why,
    "reason": attrgetter("facts.reason"),
    "kind": attrgetter("facts.kind"),
    "engine": attrgetter("facts.engine"),
    "task": attrgetter("task"),
    "baseline": attrgetter("entry.baseline"),
    "parent": attrgetter("facts.parent"),
    "score": attrgetter("entry.score"),
    "score_source": attrgetter("facts.source"),
    "steps": attrgetter("facts.steps"),
    "time": attrgetter("facts.seconds"),
    "sps": attrgetter("entry.sps"),
    "created_at": attrgetter("entry.created_at"),
    "started_at": lambda row: row.entry.started_at or None,
    "ended_at": attrgetter("facts.ended_at"),
}


class Rows(dict[str, Row]):
    """By id, oldest first. Those of `earlier` are kept where their runs have not changed."""

    def __init__(self, catalog: Catalog, earlier: Rows | None = None) -> None:
        workspace, folder = catalog.workspace, catalog.workspace.runs
        cache = Cache() if earlier is not None else run_index.load_cache(workspace, _LAYOUT, Cache) or Cache()
        self._shapes: dict[str, Shape] = cache.shapes if earlier is None else earlier._shapes
        unsaved = 0
        for entry in catalog.entries:
            row = earlier.get(entry.id) if earlier else None
            task = catalog.task_of(entry)
            if row is None or row.entry is not entry or row.task != task:
                facts = row.facts if row else cache.facts.get(entry.id)
                if facts is None or facts.stamp != entry.stamp:
                    facts = self._read(read_run(folder / entry.id), entry.stamp)
                    unsaved += entry.settled
                row = Row(entry, facts, self._shapes[facts.shape], folder, task)
            self[entry.id] = row
        if unsaved >= REINDEX_AFTER:
            # A resume's facts also depend on the runs that it went on from.
            kept = {r.id: r.facts for r in self.values() if r.entry.settled and not r.training.resumed}
            shapes = {facts.shape: self._shapes[facts.shape] for facts in kept.values()}
            run_index.save_cache(workspace, _LAYOUT, Cache(shapes, kept))

    def _read(self, run: Run, stamp: Stamp) -> Facts:
        parts = lineage.parts_of(run)
        config = seeds.with_history(parts)
        settings = {name: config[name] for name in config if not name.startswith("knobs.")}
        metrics = _numbers(LAST, run.progress.metrics) | _numbers(
            FINAL, run.eval["metrics"] if run.eval else {}
        )
        key = hashlib.sha256(ascii([*settings, *metrics]).encode()).hexdigest()[:12]
        if key not in self._shapes:
            self._shapes[key] = Shape(_without_secrets(settings), {name: n for n, name in enumerate(metrics)})
        usual, objective = self._shapes[key].settings, run.request.objective
        own = {name: value for name, value in settings.items() if not _same(value, usual[name])}
        lasted = [part.seconds for part in parts if part.seconds is not None]
        return Facts(
            stamp=stamp,
            shape=key,
            settings=_without_secrets(own),
            numbers=array("d", metrics.values()).tobytes(),
            training=seeds.training_of(parts, config),
            kind=run.kind,
            engine=run.request.engine,
            parent=run.request.parent,
            reason=run.reason,
            ended_at=run.ended_at,
            steps=run.progress.steps,
            seconds=sum(lasted) if lasted else None,
            sign=objective.sign if objective else 1,
            interval=run.interval,
            source=run.eval["source"] if run.eval else None,
            text=_searchable(run),
        )


_LAYOUT = Facts.__struct_fields__, Training.__struct_fields__


def _same(first: Any, second: Any) -> bool:
    return type(first) is type(second) and bool(first == second)


def _without_secrets(settings: dict[str, Any]) -> dict[str, Any]:
    """Rows end up in spreadsheets and on shared screens."""
    texts = {name: value for name, value in settings.items() if isinstance(value, str | list)}
    return settings | dict.fromkeys(secrets.in_config(texts), "(secret)")


def _numbers(prefix: str, metrics: Mapping[str, Any]) -> dict[str, float]:
    numbers = {}
    for name, value in metrics.items():
        try:
            numbers[prefix + name] = float(value)  # a record spells NaN as text
        except (TypeError, ValueError, OverflowError):
            continue
    return numbers


def _searchable(run: Run) -> str:
    words = [run.id, run.name, run.request.baseline, run.task, run.state, run.reason, run.summary, run.group]
    words += [run.short_score(), run.describe_origin(), *run.request.changes]
    words += [formatting.one_line((run.why or "")[:SHOWN_OF_WHY])]
    words += [f"tag:{tag} #{tag}" for tag in run.labels.tags]
    return " ".join(filter(None, words)).lower()


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and not math.isnan(value)


def varied(rows: Iterable[Row], seed: bool = False) -> list[str]:
    """The settings that differ among the rows: training's first, and those with the most values."""
    by_shape: dict[str, list[Row]] = {}
    for row in rows:
        by_shape.setdefault(row.facts.shape, []).append(row)
    values: dict[str, list[Any]] = {}
    for members in by_shape.values():
        usual = members[0].shape.settings
        own: dict[str, list[Any]] = {name: [] for name in usual}
        for row in members:
            for name, value in row.facts.settings.items():
                own[name].append(value)
        for name, found in own.items():
            values.setdefault(name, []).extend(found + [usual[name]] * (len(found) < len(members)))
    shapes = [members[0].shape for members in by_shape.values()]
    counts = {
        name: len(_hashable(found + [None] * any(name not in shape.settings for shape in shapes)))
        for name, found in values.items()
    }
    names = [name for name, count in counts.items() if count > 1 and name not in (*FIELDS, *SCORING_KEYS)]
    names.sort(key=lambda name: (name == SEED, not name.startswith("train."), -counts[name]))
    return [name for name in names if seed or name != SEED]


def _hashable(values: list[Any]) -> set[Any]:
    try:
        return set(values)
    except TypeError:
        return set(map(formatting.setting, values))
