"""Scatter plots in text. A run takes a whole cell, so that runs which overlap can be counted."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len

from lab.analysis import ticks
from lab.analysis.levels import Flags, Floats, Integers, Levels

AXIS, RUN, BETTER, FAILED, MISSING = "axis", "run", "better", "failed", "missing"
BEST, SELECTED = "best", "selected"
MARKS = {RUN: "\u25cf", FAILED: "x", MISSING: "\u25cb", BEST: "\u2605", SELECTED: "\u25c6"}
MANY, SHADES = "+", "\u2591\u2592\u2593\u2588"
Line = list[tuple[str, str]]
"""Pieces of text, each with its pen."""
# Columns for a value that has no place on a scale.
MIN_SLOT, SLOT_BESIDE_NUMBERS, LONG_SLOT = 4, 8, 12
# A cell's row is counted up from the lowest number, and these lie below it.
NOT_POSITIVE_ROW, FAILED_ROW, MISSING_ROW = -1, -2, -3


@dataclass(frozen=True)
class Points:
    x: Levels
    y: Floats
    """NaN for a run that has none."""
    failed: Flags
    better: Flags
    """The runs to draw in another pen."""
    best: int | None = None
    selected: int | None = None


@dataclass
class Scatter:
    lines: list[Line] = field(default_factory=list)
    legend: Line = field(default_factory=list)
    runs: dict[tuple[int, int], int] = field(default_factory=dict)
    """By column and line, a run that is drawn there."""


class Axis(NamedTuple):
    places: Integers
    """Each run's."""
    labels: dict[int, str]


def can_be_log(values: Floats) -> bool:
    positive = values[values > 0]
    return bool(positive.size and positive.min() < positive.max())


def suits_log(values: Floats, ratio: float = 8) -> bool:
    """Whether distinct values that span `ratio` lie more evenly on a log axis. A zero gets its own place."""
    positive = np.unique(values[values > 0])
    if len(positive) < 3 or (values < 0).any() or positive[-1] / ratio < positive[0]:
        return False
    even = np.linspace(0, 1, len(positive))
    linear, log = (np.abs((one - one[0]) / np.ptp(one) - even).mean() for one in (positive, np.log(positive)))
    return bool(log < linear)


def plot(points: Points, width: int, height: int, log_x: bool = False, log_y: bool = False) -> Scatter:
    y, missing = points.y, np.isnan(points.y) & ~points.failed
    log_y = log_y and can_be_log(y)
    apart = {
        NOT_POSITIVE_ROW: ((y <= 0) & log_y, "\u22640" if (y < 0).any() else "0"),
        FAILED_ROW: (points.failed, "failed"),
        MISSING_ROW: (missing, "none"),
    }
    apart = {row: kind for row, kind in apart.items() if kind[0].any()}
    on_scale = (y > 0 if log_y else ~np.isnan(y)) & ~points.failed
    rows = height - 2 - len(apart)
    if rows < 2 or not len(y):
        return Scatter()
    scale = (_log_rows if log_y else _linear_rows)(y[on_scale], rows) if on_scale.any() else None
    names = (scale.labels if scale else {}) | {row: name for row, (_, name) in apart.items()}
    gutter = max(map(len, names.values())) + 1
    if (columns := width - gutter) < LONG_SLOT:
        return Scatter()
    order = [*range(rows - 1, -1, -1), *apart]
    lines = np.zeros(len(y), np.intp)
    lines[on_scale] = rows - 1 - scale.places if scale else 0
    for row, (runs, _) in apart.items():
        lines[runs] = order.index(row)
    across = _columns(points.x, columns, log_x and can_be_log(points.x.numbers))

    kinds = [{FAILED_ROW: FAILED, MISSING_ROW: MISSING}.get(row, RUN) for row in order]
    cells, legend = _cells(points, lines, across.places, kinds, columns)
    spots = zip((across.places + gutter).tolist(), lines.tolist(), strict=True)
    result = Scatter(legend=legend, runs={spot: run for run, spot in enumerate(spots)})
    for row, marks in zip(order, cells, strict=True):
        edge = "\u250a" if row < 0 else "\u2524" if row in names else "\u2502"
        pieces = [("".join(m for m, _ in same), pen) for pen, same in groupby(marks, lambda cell: cell[1])]
        result.lines.append([(names.get(row, "").rjust(gutter - 1) + edge, AXIS), *pieces])
    placed, text = _spaced(across.labels, gutter, width)
    rule = "".join("\u252c" if column in placed else "\u2500" for column in range(columns))
    result.lines += [[(" " * (gutter - 1) + "\u2514" + rule, AXIS)], [(text, AXIS)]]
    return result


def _cells(
    points: Points, lines: Integers, places: Integers, kinds: list[str], columns: int
) -> tuple[list[Line], Line]:
    counts, better = np.zeros((2, len(kinds), columns), int)
    np.add.at(counts, (lines, places), 1)
    np.add.at(better, (lines, places), points.better)
    # A wall of digits shows no shape.
    shaded = np.count_nonzero(counts > 1) > 100
    most = int(counts.max())
    cells: list[Line] = [[(" ", AXIS)] * columns for _ in kinds]
    for line, column in np.argwhere(counts).tolist():
        count, pen = int(counts[line, column]), kinds[line]
        mark = MARKS[pen] if count == 1 else _digit(count)
        if shaded and pen == RUN:
            mark = SHADES[min(len(SHADES) - 1, int(len(SHADES) * math.log(count, most + 1)))]
        cells[line][column] = mark, BETTER if pen == RUN and 2 * better[line, column] > count else pen
    legend = []
    for run, pen in ((points.selected, SELECTED), (points.best, BEST)):
        if run is None:
            continue
        line, column = lines[run], places[run]
        # The best keeps its mark where the two meet, in the pen of the selected.
        both = cells[line][column][1] == SELECTED
        cells[line][column] = MARKS[pen], SELECTED if both else pen
        if counts[line, column] > 1 and not shaded and not counts[line, column + 1]:
            cells[line][column + 1] = _digit(counts[line, column]), cells[line][column][1]
        legend.append((MARKS[pen], pen))
    if most > 1:
        legend.append((f"{SHADES} 1-{most} runs" if shaded else f"2-9{MANY * (most > 9)} runs overlap", RUN))
    return cells, legend


def _digit(count: int) -> str:
    return str(count) if count < 10 else MANY


def _linear_rows(values: Floats, rows: int) -> Axis:
    """Of the round steps that are a whole number of rows apart, the finest that fills most of the height."""
    low, high = float(values.min()), float(values.max())
    if high - low <= max(1e-12 * max(abs(low), abs(high)), 1e-300):
        middle = rows // 2
        return Axis(np.full(len(values), middle), {middle: ticks.labels([float(f"{low:.6g}")])[0]})
    options = []
    steps = ticks.steps_from((high - low) / min(rows / 2, 10)) if high - low < 1e300 else ()
    for step in islice(steps, 4):
        first = math.floor(low / float(step) + ticks.SLACK)
        if apart := math.floor((rows - 1) / max(high / float(step) - first, 1) + ticks.SLACK):
            filled = min(0.75 * (rows - 1), apart * (high - low) / float(step))
            options.append((apart >= min(2, rows // 3), filled, step, float(first * step), apart))
    if not options:
        ends = ticks.labels([float(f"{end:.3g}") for end in (low, high)])
        return Axis(_scaled(values, low, high, rows), {0: ends[0], rows - 1: ends[1]})
    *_, step, bottom, apart = max(options, key=lambda option: option[:2])
    top = bottom + float(step) * (rows - 1) / apart
    labels = ticks.labels(ticks.multiples(bottom, top, step))
    return Axis(_scaled(values, bottom, top, rows), dict(zip(range(0, rows, apart), labels, strict=False)))


def _log_rows(values: Floats, rows: int) -> Axis:
    low, high = float(values.min()), float(values.max())
    marks = ticks.logarithmic(low, high, max(2, rows // 2))
    places = _scaled(np.log([*marks, *values]), math.log(low), math.log(high), rows)
    labels = dict(zip(places[: len(marks)].tolist(), ticks.labels(marks), strict=True))
    return Axis(places[len(marks) :], labels or {0: f"{low:.3g}"})


def _scaled(values: Floats, low: float, high: float, cells: int) -> Integers:
    shares = (values / 2 - low / 2) / (high / 2 - low / 2) if high > low else np.full(len(values), 0.5)
    places: Integers = np.rint(shares.clip(0, 1) * (cells - 1)).astype(np.intp)
    return places


def _columns(x: Levels, columns: int, log: bool) -> Axis:
    """The numbers along a scale. What has no place on it gets a slot: zero before it, and text after."""
    numbers, places = x.numbers, np.zeros(len(x.counts), np.intp)
    before = int(np.count_nonzero(numbers <= 0)) if log else 0
    scaled = len(numbers) > 1
    slots = [(x.show(code), [code]) for code in range(len(numbers) if scaled else 0, len(places))]
    wanted = min(LONG_SLOT, max([MIN_SLOT, *(cell_len(name) + 1 for name, _ in slots)]))
    room = max(1, columns // 2 // SLOT_BESIDE_NUMBERS - bool(before)) if scaled else columns // wanted
    if len(slots) > room:
        counts = x.counts
        slots.sort(key=lambda slot: -counts[slot[1][0]])
        rest = [codes[0] for _, codes in slots[room - 1 :]]
        slots[room - 1 :] = [("other", rest)]
    size = min(SLOT_BESIDE_NUMBERS, columns // 4) if scaled else columns // len(slots)
    start, end = size * bool(before), columns - size * len(slots)
    labels = {}
    for place, (name, codes) in enumerate(slots):
        centre = (end if scaled else end // 2) + size * place + size // 2
        places[codes], labels[centre] = centre, _tail(name, size - 1)
    if before:
        places[:before], labels[1] = 1, "\u22640" if before > 1 else x.show(0)
    if scaled:
        shown, cells = numbers[before:], end - start - 3
        low, high = float(shown[0]), float(shown[-1])
        low = 0.0 if not log and 0 < low < high / 10 else low
        marks = _marks(shown, low, cells, log)
        values = np.concatenate([marks, shown])
        ends = (math.log(low), math.log(high)) if log else (low, high)
        found = start + 1 + _scaled(np.log(values) if log else values, *ends, cells)
        places[before : len(numbers)] = found[len(marks) :]
        labels |= zip(found[: len(marks)].tolist(), ticks.labels(marks), strict=True)
    return Axis(places[x.codes], labels)


def _marks(numbers: Floats, low: float, cells: int, log: bool) -> list[float]:
    """A grid's own values if their labels fit, and else round ones."""
    high, scale = float(numbers[-1]), np.log if log else np.asarray

    def fit(marks: list[float]) -> bool:
        longest = max(map(len, ticks.labels(marks)), default=0)
        ends = scale(np.array([low, high]))
        gaps = np.diff(_scaled(scale(np.array(marks)), ends[0], ends[1], cells))
        return bool((gaps > longest + 1).all())

    if len(numbers) <= 6 and all(float(f"{one:.4g}") == one for one in numbers) and fit(numbers.tolist()):
        return list(map(float, numbers))
    whole = (numbers == np.rint(numbers)).all()
    for most in range(min(10, cells // 5), 1, -1):
        marks = (ticks.logarithmic if log else ticks.linear)(low, high, most)
        marks = [mark for mark in marks if mark.is_integer() or not whole]
        if len(marks) > 1 and fit(marks):
            return marks
    return [low, high]


def _tail(name: str, width: int) -> str:
    """Paths and other long values differ at their ends."""
    if cell_len(name) <= width:
        return name
    name = name[-width:]
    while cell_len(name) >= width:
        name = name[1:]
    return "\u2026" + name


def _spaced(labels: dict[int, str], gutter: int, width: int) -> tuple[set[int], str]:
    """Each label centred under its column, but for those that would touch the one before."""
    placed, text = set(), ""
    for column, label in sorted(labels.items()):
        used, size = cell_len(text), cell_len(label)
        start = max(0, min(gutter + column - size // 2, width - size))
        if start > used or not text:
            placed.add(column)
            text += " " * (start - used) + label
    return placed, text
