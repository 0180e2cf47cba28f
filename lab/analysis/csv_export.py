"""Exports runs' metrics as CSV, one row per value."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterator
from typing import TextIO

from lab import formatting
from lab.store.run import Run
from lab.system.tail import Tail

COLUMNS = ("run_id", "name", "step", "time", "metric", "value")
# Positions where a spreadsheet would start a formula. Some also split cells at semicolons.
FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def write_csv(runs: list[Run], metrics: list[str], output: TextIO) -> None:
    """Empty `metrics` means all of them."""
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(COLUMNS)
    for run in runs:
        about, labels = (_escape_formulas(run.id), _escape_formulas(run.name or "")), dict[str, str]()
        for step, seconds, name, value in _values(run):
            if not metrics or name in metrics:
                label = labels.get(name) or labels.setdefault(name, _escape_formulas(name))
                writer.writerow((*about, _number(step), _number(seconds), label, _number(value)))


def _values(run: Run) -> Iterator[tuple[object, object, str, object]]:
    tail = Tail(run.dir / "metrics.jsonl")
    while True:
        before = tail.offset
        for row in tail.rows():
            step, seconds = row.pop("step", None), row.pop("time", None)
            yield from ((step, seconds, name, value) for name, value in row.items())
        if tail.offset == before:
            break
    for name, value in run.eval["metrics"].items() if run.eval else ():
        yield run.progress.steps, None, f"final/{name}", value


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
