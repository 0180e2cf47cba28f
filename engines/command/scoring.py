"""Scores a run from the metrics that its script reported, and says when that score may be stale."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from engines.command import guessing, names
from engines.command.lines import ANY_NAME, Form, LineReader
from engines.command.metrics_file import read_rows
from engines.health import Alert
from engines.scores import Report, usual_goal
from engines.util.files import read_object, write_json

NOTES = "readings.json"
MAX_LISTED = 20
# A table or a bar prints three digits.
ROUNDING = 0.006


class Doubt(msgspec.Struct):
    """A value that was not taken, before this row of metrics. `numbers` are those on its line."""

    row: int
    evidence: str
    numbers: list[float] = []


class Notes(msgspec.Struct):
    """What scoring needs to know beyond `metrics.jsonl`."""

    forms: dict[str, Form] = {}
    writers: dict[str, list[str]] = {}
    """The series of each tag that several TensorBoard writers share."""
    doubts: dict[str, Doubt] = {}
    broken_events: str | None = None
    contested_events: str | None = None

    @classmethod
    def read(cls, run_dir: Path) -> Notes:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(read_object(run_dir / NOTES) or {}, cls, strict=False)
        return cls()

    def save(self, run_dir: Path) -> None:
        write_json(run_dir / NOTES, msgspec.to_builtins(self))

    def guess(self, metrics: Iterable[str]) -> str | None:
        """Several writers of one tag count as that tag."""
        tags = {series: tag for tag, shared in self.writers.items() for series in shared}
        forms = {tags.get(name, name): self.forms.get(name, Form.JSON) for name in metrics}
        return guessing.guess(forms, self.doubts)


@dataclass
class Tail:
    """A metric's last values, each with its row."""

    first_row: int
    values: deque[tuple[int, float]] = field(default_factory=deque)


def score(run_dir: Path, config: Mapping[str, Any]) -> Report:
    notes, objective, window = Notes.read(run_dir), config["objective"], config["objective_window"]
    tails = _tails(read_rows(run_dir / "metrics.jsonl"), max(window, guessing.EPISODE_WINDOW))
    report = Report()
    if notes.contested_events:
        message = f"{notes.contested_events} was closed too soon to tell whether this run or another wrote it"
        report.alerts.append(Alert("stale score", message, "keep the writer open, or write under {run_dir}"))
    if objective is None:
        if (objective := notes.guess(tails)) is None:
            report.reason = f"no metric has a well-known name; {_choices(run_dir, tails, '')}"
            return report
        goal = "min" if config["goal"] == "min" else usual_goal(objective)
        window = guessing.usual_window(objective) if window == 1 else window
        report.guessed = {"objective": objective, "goal": goal, "objective_window": window}
        last = "its last value" if window == 1 else f"the mean of up to {window} last values"
        report.remarks.append(
            f"objective {objective} ({goal}, {last}), guessed from its name; --objective chooses another"
        )
    name = _series_of(objective, tails, notes, report)
    if name is None:
        return report if report.reason else _score_from_log(run_dir, objective, window, tails, notes, report)
    last_values = list(tails[name].values)[-window:]
    report.evaluation = _evaluation(objective, [value for _, value in last_values])
    report.series = name
    report.alerts += [*_mixed_alerts(name, tails, last_values), *stale_alerts(name, notes, last_values)]
    return report


def _tails(rows: Iterable[dict[str, Any]], length: int) -> dict[str, Tail]:
    tails: dict[str, Tail] = {}
    for place, row in enumerate(rows):
        for name, value in row.items():
            tail = tails.get(name) or tails.setdefault(name, Tail(place, deque(maxlen=length)))
            tail.values.append((place, value))
    return tails


def _evaluation(objective: str, values: list[float]) -> dict[str, Any]:
    return {"episodes": 0, "metrics": {objective: sum(map(float, values)) / len(values)}, "intervals": {}}


def _series_of(objective: str, tails: Mapping[str, Tail], notes: Notes, report: Report) -> str | None:
    """The metric that the objective means. A choice among several is an alert, and a toss-up no score."""
    shared = [name for name in notes.writers.get(objective, ()) if name in tails]
    if objective in tails and not (shared and notes.forms.get(objective, Form.JSON) > Form.EVENTS):
        return objective
    found = shared or [
        name for name in tails if names.refers_to(objective, name) and not name.startswith("bar/")
    ]
    found = [name for name in found if names.normal(name) == names.normal(objective)] or found
    if len(found) < 2:
        report.remarks += [f"{objective} is taken to mean {name}" for name in found]
        return next(iter(found), None)
    found.sort(key=lambda name: tails[name].first_row)
    held_out = [name for name in found if names.held_out(name.removesuffix(objective))]
    in_turn = all(tails[a].values[-1][0] < tails[b].first_row for a, b in pairwise(found))
    chosen = held_out[0] if len(held_out) == 1 else found[-1] if shared and in_turn else None
    several, remedy = f"{objective} could mean {_listed(found)}", "name one with --objective"
    if chosen is None:
        report.reason = f"{several}; {remedy}"
    else:
        report.alerts.append(Alert("objective", f"{several}; the score is that of {chosen}", remedy))
    return chosen


def _score_from_log(
    run_dir: Path, objective: str, window: int, tails: Mapping[str, Tail], notes: Notes, report: Report
) -> Report:
    """A name that looked like no metric while it trained is one now that it has been asked for."""
    reader, values = LineReader(objective), deque[float](maxlen=window)
    with suppress(OSError), (run_dir / "train.log").open(errors="replace") as log:
        for line in log:
            for reading in () if line.startswith("[lab] ") else reader.read(line.rstrip("\n")):
                read = reading.values() if reading.numbers else {}
                values.extend(read[name] for name in read if names.normal(name) == names.normal(objective))
    if values:
        report.evaluation = _evaluation(objective, list(values))
    elif doubt := notes.doubts.get(names.normal(objective)):
        report.reason = f"{objective} came in a form that cannot be read: {doubt.evidence}"
        report.reason += f"; print it as {objective}=1.2"
    else:
        report.reason = (
            f"{objective} was not reported as a finite number; {_choices(run_dir, tails, objective)}"
        )
    return report


def _mixed_alerts(
    name: str, tails: Mapping[str, Tail], last_values: list[tuple[int, float]]
) -> Iterator[Alert]:
    """Rows of JSON may use one name for two splits, or for a number and then for a table of them."""
    for other, tail in tails.items():
        if other.startswith(f"{name}.") and tail.values[-1][0] > last_values[-1][0]:
            yield Alert(
                "stale score",
                f"the score may be stale: {name} came later as {other}",
                "name that one with --objective",
            )
            return
        shares_rows = (
            names.held_out(other)
            and names.without_phase(other) == name
            and tail.values[-1] in tails[name].values
        )
        if shares_rows and not set(last_values) <= set(tail.values):
            yield Alert(
                "objective",
                f"{name} is of several splits, and the score is not all held out",
                f"--objective {other} is",
            )
            return


def stale_alerts(name: str, notes: Notes, last_values: list[tuple[int, float]]) -> list[Alert]:
    """Says so if a value that was not taken would have been among those that make the score."""
    last, alerts = float(last_values[-1][1]), []
    spellings = [names.normal(name), names.leaf(name), *[ANY_NAME] * (notes.forms.get(name) == Form.JSON)]
    for doubt in filter(None, map(notes.doubts.get, dict.fromkeys(spellings))):
        repeats = any(math.isclose(number, last, rel_tol=ROUNDING) for number in doubt.numbers)
        if doubt.row > last_values[0][0] and not repeats:
            message = f"the score may be stale: {name} also came as {doubt.evidence}"
            alerts.append(Alert("stale score", message, "report it as a number, in one form throughout"))
    if notes.broken_events and notes.forms.get(name) == Form.EVENTS:
        message = f"the score may be stale: {notes.broken_events} is damaged or cut short"
        alerts.append(Alert("stale score", message, "have the script close its writer"))
    return alerts[:1]


def _choices(run_dir: Path, tails: Mapping[str, Tail], objective: str) -> str:
    seen = [name for name in tails if name not in ("step", "time", "sps")]
    if not seen:
        return "it reported no metric; print one, as in `step=10 reward=1.2`"
    ordered = dict.fromkeys([*get_close_matches(objective, seen), *seen])
    return (
        f"it reported {_listed(list(ordered))}; `lab eval {run_dir.name} --objective NAME` scores it by one"
    )


def _listed(metrics: list[str]) -> str:
    more = f" and {len(metrics) - MAX_LISTED} more" if len(metrics) > MAX_LISTED else ""
    return ", ".join(metrics[:MAX_LISTED]) + more
