"""A report's charts in characters, for Markdown and the cockpit. They can be read without colour."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from autopilot.report.document import CONTROL, SYMBOLS, Curve, Curves, Mark, Trials
from lab.analysis import axes, braille_chart
from lab.analysis.series import Floats

AXIS, BEST, LEVEL, CHOSEN = "axis", "best", "level", "chosen"
"""Pens, beside the kinds of marks and curves."""
Line = list[tuple[str, str]]
"""Pieces of text, each with its pen."""
STEP_MARK, LEVEL_MARK, BAND_MARK, BASELINE_MARK = "\u2500", "\u2504", "\u00b7", "-"
BRAILLE = re.compile("[\u2801-\u28ff]")


@dataclass
class Drawing:
    lines: list[Line] = field(default_factory=list)
    marks: dict[tuple[int, int], Mark] = field(default_factory=dict)
    """By column and line."""


def draw_curves(chart: Curves, width: int, height: int, coloured: bool) -> list[Line]:
    """Without colour the baseline is dashes, since two lines of dots could not be told apart."""
    kinds, banded = [curve.kind for curve in chart.curves], any(one.low != one.high for one in chart.curves)
    view = braille_chart.View(time=chart.time)
    plot = braille_chart.plot(
        list(map(_buckets, chart.curves)), width, height, view, banded=range(len(kinds)), fill=BAND_MARK
    )

    def piece(text: str, pen: str) -> tuple[str, str]:
        return BRAILLE.sub(BASELINE_MARK, text) if pen == CONTROL and not coloured else text, pen

    lines = [[piece(text, kinds[pen] if pen >= 0 else AXIS) for text, pen in line] for line in plot.lines]
    keys = [(f"{piece(chr(0x2836) * 2, one.kind)[0]} {one.label}", one.kind) for one in chart.curves]
    return lines + _legend([*keys, *[(f"{BAND_MARK * 2} range of seeds", AXIS)] * banded], width)


def _buckets(curve: Curve) -> Floats:
    ones = np.ones(len(curve.x))
    return np.array([curve.x, curve.low, curve.high, curve.mean, ones, 0 * ones, ones * np.nan])


def draw_trials(chart: Trials, width: int, height: int, chosen: int | None = None) -> Drawing:
    """With its legend. `chosen` is a trial's number."""
    keys = [(f"{SYMBOLS[kind]} {kind}", kind) for kind in chart.kinds]
    keys += [(f"{STEP_MARK} best so far", BEST)] * bool(chart.best)
    legend, asides = _legend(keys, width), chart.asides
    with_levels = _legend([*keys, (f"{LEVEL_MARK} {chart.level_label}", LEVEL)], width)
    # A low chart needs its lines for the trials.
    ruled = height - len(with_levels) - len(asides) >= braille_chart.RULED_HEIGHT
    levels = chart.levels if ruled or len(with_levels) == len(legend) else []
    legend = with_levels if levels else legend
    rows = height - len(legend) - len(asides) - 1 - ruled
    if rows < 2 or not chart.marks:
        return Drawing()
    to_scale = math.log10 if chart.log else float
    heights = [to_scale(y) for y in [*(mark.y for mark in chart.marks if mark.y is not None), *levels]]
    scale = axes.vertical(min(heights), max(heights), rows, chart.log) if heights else axes.Scale(0, 1, {})
    labels = [*(scale.labels.get(row, "") for row in reversed(range(rows))), *asides]
    gutter = max(map(len, labels)) + 1
    if (columns := width - gutter) < 8:
        return Drawing()
    right = max(mark.x for mark in chart.marks) or 1.0

    def column_of(x: float) -> int:
        return round(x / right * (2 * columns - 1)) // 2  # as `axes.horizontal` places its ticks

    def line_of(y: float) -> int:
        return (
            rows - 1 - min(rows - 1, max(0, math.floor((to_scale(y) - scale.bottom) / scale.per_row + 0.5)))
        )

    cells, drawing = [[(" ", AXIS)] * columns for _ in labels], Drawing()
    for level in levels:
        cells[line_of(level)] = [(LEVEL_MARK, LEVEL)] * columns
    _draw_steps(cells, [(column_of(x), line_of(y)) for x, y in chart.best])
    for mark in sorted(chart.in_drawing_order, key=lambda mark: mark.number == chosen):
        column, line = (
            column_of(mark.x),
            rows + asides.index(mark.aside) if mark.y is None else line_of(mark.y),
        )
        cells[line][column] = SYMBOLS[mark.kind], CHOSEN if mark.number == chosen else mark.kind
        drawing.marks[gutter + column, line] = mark
    for line, (label, row) in enumerate(zip(labels, cells, strict=True)):
        edge = "\u250a" if line >= rows else "\u2524" if label else "\u2502"
        pieces = [
            ("".join(text for text, _ in same), pen) for pen, same in groupby(row, lambda cell: cell[1])
        ]
        drawing.lines.append([(label.rjust(gutter - 1) + edge, AXIS), *pieces])
    beneath = axes.horizontal(0, right, columns, gutter, chart.time)[not ruled :]
    drawing.lines += [*([(text, AXIS)] for text in beneath), *legend]
    return drawing


def _draw_steps(cells: list[Line], steps: list[tuple[int, int]]) -> None:
    """Each is a column and a line. The best stands until the next one, and then to the right edge."""
    starts, before = [column for column, _ in steps], None
    for column in range(starts[0], len(cells[0])) if steps else ():
        line = steps[bisect_right(starts, column) - 1][1]
        cells[line][column] = STEP_MARK, BEST
        if before is not None and before != line:
            for between in range(min(before, line), max(before, line)):
                cells[between][column] = "\u2502", BEST
            corners = "\u256f\u256d" if line < before else "\u256e\u2570"
            cells[before][column], cells[line][column] = (corners[0], BEST), (corners[1], BEST)
        before = line


def _legend(keys: Line, width: int) -> list[Line]:
    lines: list[Line] = []
    for text, pen in keys:
        if lines and sum(len(piece) for piece, _ in lines[-1]) + 2 + len(text) <= width:
            lines[-1].append((f"  {text}", pen))
        else:
            lines.append([(text, pen)])
    return lines
