"""The axes of a chart made of characters, on which a label can sit only on a whole row or column."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from itertools import takewhile

from lab.analysis import ticks

MAX_ROWS_APART, MIN_COLUMNS_APART = 8, 9
MIN_DECADES = 1.3
"""A log axis that spans less has too few powers of ten, and is labelled at its ends."""


@dataclass(frozen=True)
class Scale:
    """Rows count from the bottom, and a row's value is that of its middle. On a log axis, its log10."""

    bottom: float
    per_row: float
    labels: dict[int, str]


def vertical(low: float, high: float, rows: int, log: bool) -> Scale:
    """The tightest scale around the values whose rows fall on round numbers."""
    if high - low <= max(1e-12 * max(abs(low), abs(high)), 1e-290):
        margin = 1.0 if log or abs(high) < 1e-200 else abs(high) / 10
        low, high = low - margin, high + margin
    if log and high - low < MIN_DECADES:
        return _between_round_ends(10**low, 10**high, rows)
    _, step, apart, first = min(_fits(low, high, rows, log))
    values = {row: (first + row) // apart * step for row in range(rows) if (first + row) % apart == 0}
    if log:
        values = {row: Decimal(10) ** power for row, power in values.items() if abs(power) < 308}
    labels = dict(zip(values, ticks.labels([float(value) for value in values.values()]), strict=True))
    return Scale(float(first * step / apart), float(step) / apart, labels)


def _fits(low: float, high: float, rows: int, whole: bool) -> Iterator[tuple[float, Decimal, int, int]]:
    """Each has a cost, a step between ticks, the rows between them, and its lowest row counted from zero."""
    least = max((high - low) / rows, 1.0 if whole else 0.0)
    for step in takewhile(lambda step: step <= max(least, high - low) * 10, ticks.steps_from(least)):
        for apart in range(1, min(rows - 1, MAX_ROWS_APART) + 1):
            per_row = float(step) / apart
            lowest, highest = math.floor(low / per_row + 0.5), math.ceil(high / per_row - 0.5)
            for first in range(highest - rows + 1, lowest + 1):
                last = first + rows - 1
                count = last // apart - (first - 1) // apart
                flaws = (
                    100 * (count < 2)
                    + 3 * (apart == 1 and rows > 4)
                    + 0.35 * (count < 3 or count > 7)
                    + 0.06 * (bool(first % apart) + bool(last % apart))
                    + 0.3 * (not whole and (first < 0 <= low or last > 0 >= high))
                    - 0.4 * (last % apart == 0 and float(last // apart * step) == high)
                    + 0.01 * abs(first + last - lowest - highest) / rows
                )
                yield per_row * (1 + flaws), step, apart, first


def _between_round_ends(low: float, high: float, rows: int) -> Scale:
    if high < 3 * low:
        low, high = ticks.rounded_out(low, high, 8)
    else:
        low = float(Context(1, ROUND_FLOOR).create_decimal(f"{low:.12g}"))
        high = float(Context(1, ROUND_CEILING).create_decimal(f"{high:.12g}"))
    labels = dict(zip((0, rows - 1), ticks.labels([low, high]), strict=True))
    return Scale(math.log10(low), math.log10(high / low) / (rows - 1), labels)


def horizontal(left: float, right: float, columns: int, gutter: int, time: bool) -> tuple[str, str]:
    """The rule with its ticks, and the labels beneath them."""
    most = max(2, min(columns // MIN_COLUMNS_APART + 1, 11))
    if not time and right - left >= 1:
        most = min(most, math.floor(right) - math.ceil(left) + 1)  # there are no half steps
    for tried in range(most, 0, -1):
        values = (ticks.times if time else ticks.linear)(left, right, tried)
        rule, line, fits = ["\u2500"] * columns, "", True
        for value, label in zip(values, (ticks.time_labels if time else ticks.labels)(values), strict=True):
            column = round((value - left) / ((right - left) or 1) * (2 * columns - 1)) // 2
            start = min(gutter + column - len(label) // 2, gutter + columns - len(label))
            if fits := fits and start > len(line):
                rule[column], line = "\u252c", line.ljust(start) + label
        if fits:
            break
    return "\u2514".rjust(gutter) + "".join(rule), line.ljust(gutter + columns)
