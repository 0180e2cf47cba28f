"""Runs side by side: their scores, with seeds of one config taken together, and the settings that differ."""

from __future__ import annotations

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from engines.scores import mean_interval
from lab import formatting
from lab.analysis import lineage, seeds
from lab.store.run import Run

CELL_WIDTH = 40


@dataclass(frozen=True)
class Group:
    """Runs of one config and code. The interval is over training seeds, or over a single run's episodes."""

    seeds: list[Run] = field(default_factory=list)
    interrupted: list[Run] = field(default_factory=list)
    """Runs that one of the seeds resumed. They are part of that seed, and count for nothing themselves."""

    @property
    def runs(self) -> list[Run]:
        return self.seeds + self.interrupted

    @property
    def scores(self) -> list[float]:
        return [run.score for run in self.seeds if run.score is not None]

    @property
    def mean(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    @property
    def interval(self) -> list[float] | None:
        scored = [run for run in self.seeds if run.score is not None]
        return list(mean_interval(self.scores)) if len(scored) > 1 else scored[0].interval if scored else None

    def describe(self) -> str:
        return "no score" if self.mean is None else formatting.with_interval(self.mean, self.interval)

    def document(self) -> dict[str, Any]:
        document = {"runs": [run.id for run in self.seeds], "mean": self.mean, "interval": self.interval}
        return document | ({"interrupted": [run.id for run in self.interrupted]} if self.interrupted else {})


class Comparison:
    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        parts = {run.id: lineage.parts_of(run) for run in runs}
        configs = [seeds.with_history(parts[run.id]) for run in runs]
        names = dict.fromkeys(name for config in configs for name in config if not name.startswith("knobs."))
        settings = {name: [config.get(name) for config in configs] for name in names}
        self.differences = {
            name: values for name, values in settings.items() if any(value != values[0] for value in values)
        }
        by_id = {run.id: run for run in runs}
        trainings = {
            run.id: seeds.training_of(parts[run.id], config)
            for run, config in zip(runs, configs, strict=True)
        }
        self.groups = [
            Group(*([by_id[run_id] for run_id in ids] for ids in config)) for config in seeds.fold(trainings)
        ]

    def rows(self) -> list[list[str]]:
        """One column for each group."""
        indices = [[self.runs.index(run) for run in group.seeds] for group in self.groups]
        sources = {run.eval["source"] for run in self.runs if run.eval}
        rows = [
            ["", *(_title(group) for group in self.groups)],
            ["score", *(group.describe() for group in self.groups)],
            ["basis", *(_basis(group) for group in self.groups)],
            ["state", *(", ".join(dict.fromkeys(run.state for run in group.seeds)) for group in self.groups)],
        ]
        if len({run.task for run in self.runs}) > 1 or len(sources) > 1:
            rows.insert(1, ["not comparable", *(group.runs[0].task for group in self.groups)])
        for name, values in self.differences.items():
            cells = (dict.fromkeys(formatting.setting(values[index]) for index in group) for group in indices)
            rows.append(
                [name.removeprefix("train."), *(formatting.listed(cell, CELL_WIDTH) for cell in cells)]
            )
        return rows

    def document(self) -> dict[str, Any]:
        return {
            "runs": [run.id for run in self.runs],
            "groups": [group.document() for group in self.groups],
            "differences": self.differences,
            "comparable": len({run.task for run in self.runs}) == 1,
        }


def _title(group: Group) -> str:
    first = group.runs[0].name or formatting.short_id(group.runs[0].id)
    return first if len(group.seeds) == 1 else f"{first} +{len(group.seeds) - 1}"


def _basis(group: Group) -> str:
    if len(group.scores) > 1:
        return f"{len(group.scores)} seeds"
    evaluation = next((run.eval for run in group.seeds if run.eval), None)
    return "1 seed" if group.interval else evaluation["source"] if evaluation else ""
