"""Runs side by side: seeds of one config taken together, what differs, and which differences are clear."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import Any, NamedTuple

from engines.scores import Interval, Objective, finite, mean_interval
from lab import formatting
from lab.analysis import lineage, seeds, welch
from lab.analysis.seeds import SEED, Training
from lab.store.run import Run
from lab.store.run_index import Entry

MAX_LABEL_SETTINGS, LABEL_WIDTH = 3, 48
MAX_RIVALS = 3
ALL_PAIRS_UP_TO = 10
"""Among more configs than this, only the verdicts against the leader are listed."""


class Kind(NamedTuple):
    """Scores compare only if all of this is the same."""

    task: str
    job: str
    objective: Objective | None
    sources: frozenset[str]


@dataclass(frozen=True)
class Group:
    """Runs of one config and code. The interval is over training seeds, or over a single run's episodes."""

    seeds: list[Run] = field(default_factory=list)
    interrupted: list[Run] = field(default_factory=list)
    """Runs that one of the seeds resumed or replaced. They count for nothing themselves."""
    config: str = ""
    """A digest. Two groups have the same if a seed was repeated."""

    @property
    def runs(self) -> list[Run]:
        return self.seeds + self.interrupted

    @cached_property
    def scored(self) -> list[Run]:
        return [run for run in self.seeds if run.score is not None]

    @property
    def waiting(self) -> list[Run]:
        return [run for run in self.seeds if run.score is None and run.active]

    @property
    def unscored(self) -> list[Run]:
        """The seeds that ended without a score."""
        return [run for run in self.seeds if run.score is None and not run.active]

    @cached_property
    def scores(self) -> list[float]:
        return [run.score for run in self.seeds if run.score is not None]

    @property
    def mean(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    @property
    def interval(self) -> list[float] | None:
        scored = self.scored
        return list(mean_interval(self.scores)) if len(scored) > 1 else scored[0].interval if scored else None

    @property
    def first(self) -> Run:
        """With a score if any has one, since a script's run may have no objective until then."""
        return (self.scored or self.seeds)[0]

    @cached_property
    def kind(self) -> Kind:
        first = self.first
        sources = frozenset(run.eval["source"] for run in self.scored if run.eval)
        return Kind(first.task, first.kind, first.request.objective, sources)

    @property
    def sign(self) -> int:
        return self.kind.objective.sign if self.kind.objective else 1

    @cached_property
    def secondary(self) -> dict[str, float]:
        """Means over its seeds: the rest of the evaluation, then the last values of the headline metrics."""
        values: dict[str, list[Any]] = {}
        for run in self.scored or self.seeds:
            final = run.eval["metrics"] if run.eval else {}
            last = {
                name: run.progress.metrics.get(name) for name in run.request.headline if name not in final
            }
            for name, value in (final | {f"last {name}": value for name, value in last.items()}).items():
                if not (self.kind.objective and name == self.kind.objective.metric):
                    values.setdefault(name, []).append(value)
        means = {name: _mean(found) for name, found in values.items()}
        return {name: mean for name, mean in means.items() if mean is not None}

    @property
    def steps(self) -> float | None:
        return _mean(run.progress.steps or None for run in self.scored or self.seeds)

    @cached_property
    def seconds(self) -> float | None:
        started = [run for run in self.scored or self.seeds if run.seconds is not None]
        return _mean(sum(part.seconds or 0 for part in lineage.parts_of(run)) for run in started)

    def describe(self) -> str:
        return "no score" if self.mean is None else formatting.with_interval(self.mean, self.interval)

    def document(self) -> dict[str, Any]:
        document = {"runs": [run.id for run in self.seeds], "mean": self.mean, "interval": self.interval}
        return document | ({"interrupted": [run.id for run in self.interrupted]} if self.interrupted else {})


@dataclass(frozen=True)
class Verdict:
    """`a` and `b` are places among the groups, the better first."""

    a: int
    b: int
    difference: float
    interval: Interval | None
    clear: bool
    more_seeds: tuple[int, int] | None
    """For each side, beyond those under way. None if it is clear, or if no reasonable number would tell."""


class LeftOut(NamedTuple):
    """The configs that were compared but not read."""

    configs: int = 0
    with_seeds: int = 0


class Comparison:
    def __init__(self, runs: list[Run], left_out: LeftOut | None = None) -> None:
        self.runs, self.left_out = runs, left_out or LeftOut()
        self.differences: dict[str, list[Any]] = {}
        self._places = {run.id: place for place, run in enumerate(runs)}
        self._verdicts: dict[tuple[int, int], Verdict] = {}
        trainings = self._read_settings()
        self.groups = [
            Group(self._runs_of(ids), self._runs_of(interrupted), _config_of([trainings[one] for one in ids]))
            for ids, interrupted in seeds.fold(trainings)
        ]
        kinds: dict[Kind, list[int]] = {}
        for place, group in enumerate(self.groups):
            if group.scores:
                kinds.setdefault(group.kind, []).append(place)
        self.leagues = [
            sorted(places, key=lambda place: -self.groups[place].sign * fmean(self.groups[place].scores))
            for places in sorted(kinds.values(), key=len, reverse=True)
        ]
        """The places of groups whose scores compare, each best first. The largest comes first."""
        unscored = [place for place, group in enumerate(self.groups) if not group.scores]
        unscored.sort(key=lambda place: not self.groups[place].waiting)
        self.ranked = [place for league in self.leagues for place in league] + unscored

    def _runs_of(self, ids: list[str]) -> list[Run]:
        return [self.runs[self._places[run_id]] for run_id in ids]

    def _read_settings(self) -> dict[str, Training]:
        """One config at a time, keeping only what differs from the first."""
        trainings, first, differences = {}, dict[str, Any](), dict[str, list[Any]]()
        for place, run in enumerate(self.runs):
            parts = lineage.parts_of(run)
            config = seeds.with_history(parts)
            trainings[run.id] = seeds.training_of(parts, config)
            first = first if place else config
            for name in first | config:
                if config.get(name) != first.get(name) and not name.startswith("knobs."):
                    if name not in differences:
                        differences[name] = [first.get(name)] * len(self.runs)
                    differences[name][place] = config.get(name)
        for name in differences.keys() & seeds.SCORING_KEYS:
            given = zip(self.runs, differences[name], strict=True)
            if len({str(value) for run, value in given if run.request.objective}) < 2:
                del differences[name]  # the others have yet to have theirs guessed
        self.differences = {name: differences[name] for name in first | differences if name in differences}
        return trainings

    def setting(self, name: str, run: Run) -> Any:
        """One of the `differences`."""
        return self.differences[name][self._places[run.id]]

    @cached_property
    def varied(self) -> list[str]:
        """The settings that differ between groups."""
        firsts = [group.seeds[0] for group in self.groups]
        return [
            name
            for name in self.differences
            if name != SEED
            and any(self.setting(name, run) != self.setting(name, firsts[0]) for run in firsts)
        ]

    def settings_label(self, place: int) -> str | None:
        """Its settings that differ, if they are few enough to name it."""
        if not 0 < len(self.varied) <= MAX_LABEL_SETTINGS:
            return None
        text = formatting.assignments(
            {name: self.setting(name, self.groups[place].seeds[0]) for name in self.varied}
        )
        return text if len(text) <= LABEL_WIDTH else None

    @cached_property
    def labels(self) -> list[str]:
        """A distinct name for each group: the one that a person gave it, or else its settings."""
        sweeps = Counter(name for group in self.groups for name in {run.group for run in group.seeds})
        labels = []
        for place, group in enumerate(self.groups):
            first = group.seeds[0]
            numbered = first.group and re.fullmatch(rf"{re.escape(first.group)}-\d+", first.name or "")
            names = {run.name for run in group.seeds if run.name}
            given = first.name if len(names) == 1 and not numbered else None
            given = given or (first.group if numbered and sweeps[first.group] == 1 else None)
            whole = first.request.baseline if len(self.groups) == 1 and len(group.seeds) > 1 else None
            label = given or self.settings_label(place) or whole or first.name
            labels.append(formatting.one_line(label or formatting.short_id(first.id)))
        counts = Counter(labels)
        return [
            label if counts[label] == 1 else f"{label} ({formatting.short_id(group.seeds[0].id)})"
            for label, group in zip(labels, self.groups, strict=True)
        ]

    @cached_property
    def comparisons(self) -> int:
        """Every pair that could be clear counts, since any config could have come out as the leader."""
        counts = [sum(len(self.groups[place].scores) > 1 for place in league) for league in self.leagues]
        counts[:1] = [sum(counts[:1]) + self.left_out.with_seeds]
        return max(1, sum(count * (count - 1) // 2 for count in counts))

    def verdict(self, a: int, b: int) -> Verdict:
        """Of two groups of one league."""
        if (a, b) not in self._verdicts:
            groups = self.groups[a], self.groups[b]
            first, second = (welch.Sample.of(group.scores) for group in groups)
            bounds = welch.interval(first, second, self.comparisons)
            repeated = groups[0].config == groups[1].config
            clear = welch.excludes_zero(bounds) and not repeated
            more = None if clear or repeated else welch.seeds_needed(first, second, self.comparisons)
            if more:
                more = max(0, more[0] - len(groups[0].waiting)), max(0, more[1] - len(groups[1].waiting))
            self._verdicts[a, b] = Verdict(a, b, first.mean - second.mean, bounds, clear, more)
        return self._verdicts[a, b]

    def against_leader(self) -> list[Verdict]:
        """In the largest league, from the runner-up down."""
        return [self.verdict(league[0], rival) for league in self.leagues[:1] for rival in league[1:]]

    def closest_rivals(self) -> list[Verdict]:
        return [verdict for verdict in self.against_leader() if not verdict.clear][:MAX_RIVALS]

    def seeds_wanted(self) -> dict[int, int]:
        """By the group's place: for the leader and its closest rivals, if seeds could tell them apart."""
        counts: dict[int, int] = {}
        for verdict in self.closest_rivals():
            for place, more in zip((verdict.a, verdict.b), verdict.more_seeds or (), strict=False):
                counts[place] = max(counts.get(place, 0), more)
        return counts

    def seeds_to_queue(self) -> int:
        """Imported runs cannot be given more."""
        wanted = self.seeds_wanted().items()
        return sum(more for place, more in wanted if not self.groups[place].seeds[0].imported)

    def verdicts(self) -> list[Verdict]:
        pairs: list[tuple[int, int]] = []
        for league in self.leagues:
            few = len(league) <= ALL_PAIRS_UP_TO
            pairs += combinations(league, 2) if few else ((league[0], rival) for rival in league[1:])
        return [self.verdict(*pair) for pair in pairs]

    def document(self) -> dict[str, Any]:
        names = dict.fromkeys(name for group in self.groups for name in group.secondary)
        guessed = {run.request.unguessed_task: run.task for run in self.runs}
        return {
            "runs": [run.id for run in self.runs],
            "groups": [group.document() for group in self.groups],
            "differences": self.differences,
            "comparable": len({guessed.get(run.task, run.task) for run in self.runs}) == 1,
            "verdicts": [dict(vars(verdict)) for verdict in self.verdicts()],
            "comparisons": self.comparisons,
            "labels": self.labels,
            "unscored": [run.id for group in self.groups for run in group.unscored],
            "secondary": {name: [group.secondary.get(name) for group in self.groups] for name in names},
            "seconds": [group.seconds for group in self.groups],
        }


def shortlist(
    entries: Sequence[Entry], trainings: Mapping[str, Training], most: int
) -> tuple[list[Entry], LeftOut]:
    """The runs of the best configs, about `most` in all. Each is kept whole, or its mean would be wrong."""
    by_id, sizes = {entry.id: entry for entry in entries}, Counter(entry.task for entry in entries)

    def ranks(config: seeds.Seeds) -> list[float]:
        return [rank[0] for run_id in config.seeds if (rank := by_id[run_id].rank)]

    def standing(config: seeds.Seeds) -> tuple[bool, int, str, float]:
        task, found = by_id[config.seeds[0]].task, ranks(config)
        return not found, -sizes[task], task, -fmean(found or [0])

    configs = sorted(seeds.fold({run_id: trainings[run_id] for run_id in by_id}), key=standing)
    kept: set[str] = set()
    for count, config in enumerate(configs):
        if len(kept) >= most and count > 1:
            rest = configs[count:]
            left_out = LeftOut(len(rest), sum(len(ranks(each)) > 1 for each in rest))
            return [entry for entry in entries if entry.id in kept], left_out
        kept.update(*config)
    return list(entries), LeftOut()


def _config_of(trainings: list[Training]) -> str:
    return min(trainings, key=lambda training: training.awaits_objective).config


def _mean(values: Iterable[Any]) -> float | None:
    numbers = [number for number in map(finite, values) if number is not None]
    return fmean(numbers) if numbers else None
