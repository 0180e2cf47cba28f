"""Exports runs' metrics as CSV, one row per value."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterator
from typing import TextIO

from lab import formatting
from lab.analysis.reported import read_chunks
from lab.store.run import Run

COLUMNS = ("run_id", "name", "step", "time", "metric", "value")
# Positions where a spreadsheet would start a formula. Some also split cells at semicolons.
FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def write_csv(runs: list[Run], metrics: list[str], output: TextIO) -> None:
    """Empty `metrics` means all of them."""
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(COLUMNS)
    for run in runs:
        about, labels = (_escape_formulas(run.id), _escape_formulas(run.name or "")), dict[str, str]()
        for step, seconds, name, value in _values(run, metrics):
            label = labels.get(name) or labels.setdefault(name, _escape_formulas(name))
            writer.writerow((*about, _number(step), _number(seconds), label, _number(value)))


def _values(run: Run, metrics: list[str]) -> Iterator[tuple[object, object, str, object]]:
    for rows in read_chunks(run.dir):
        for row in rows:
            step, seconds = row.pop("step", None), row.pop("time", None)
            yield from ((step, seconds, name, row[name]) for name in metrics or row if name in row)
    for name, value in run.eval["metrics"].items() if run.eval else ():
        if not metrics or f"final/{name}" in metrics:
            yield run.progress.steps, None, f"final/{name}", value


def as_cell(value: object) -> str:
    """Any value of a run, with all its digits, as a spreadsheet must be given it."""
    if value is None or type(value) in (int, float):
        return _number(value)
    return _escape_formulas(value if isinstance(value, str) else formatting.setting(value))


def _escape_formulas(text: str) -> str:
    return FORMULA.sub(r"\1'", formatting.one_line(text))


def _number(value: object) -> str:
    if type(value) is int:
        return str(value)
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return ""
    # A spreadsheet takes -inf for a formula, while this reads as minus infinity anywhere.
    return "-1e999" if number == -math.inf else repr(number)
