"""Line charts in braille. Points are reduced to each dot column's extremes first, so spikes survive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from lab import formatting
from lab.analysis.series import COUNT, HIGH, LOW, NON_FINITE, STEP, TOTAL, Floats, merged

AXIS, NON_FINITE_MARK, CURSOR, UNSMOOTHED = -1, -2, -3, -4
"""Pens (style ids) of everything but curves. A curve's pen is its index in the list."""
Line = list[tuple[str, int]]
DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
GUTTER = 8
NAN_MARK = "x"


@dataclass(frozen=True)
class View:
    """All are fractions: `window` of all steps, `cursor` of the window, `smoothing` of the points."""

    smoothing: float = 0.0
    log: bool = False
    window: tuple[float, float] = (0.0, 1.0)
    cursor: float | None = None


@dataclass
class Plot:
    lines: list[Line] = field(default_factory=list)
    cursor_step: float | None = None
    cursor_values: list[float | None] = field(default_factory=list)


def plot(curves: Sequence[Floats], width: int, height: int, view: View) -> Plot:
    """Draws buckets from `lab.analysis.series`, the first curve on top."""
    columns, rows = width - GUTTER, height - 1
    if columns < 4 or rows < 2 or not any(curve.size for curve in curves):
        return Plot()
    steps = np.concatenate([curve[STEP] for curve in curves])
    start, span = float(steps.min()), float(np.ptp(steps)) or 1.0
    left, right = (start + span * edge for edge in view.window)
    traces = []
    if view.smoothing and len(curves) == 1:
        traces.append((UNSMOOTHED, _reduce(curves[0], left, right, 2 * columns, view.log)))
    for pen, curve in reversed(list(enumerate(curves))):
        traces.append((pen, _reduce(_smoothed(curve, view.smoothing), left, right, 2 * columns, view.log)))
    extremes = np.concatenate([trace[:2].ravel() for _, trace in traces])
    extremes = extremes[np.isfinite(extremes)]
    bottom, top = (float(extremes.min()), float(extremes.max())) if extremes.size else (0.0, 1.0)
    if top - bottom <= 1e-12 * abs(top):
        margin = 1 if view.log else abs(top) * 0.1
        bottom, top = bottom - margin, top + (margin or 1)

    codes, pens = np.full((rows, columns), ord(" ")), np.full((rows, columns), AXIS)
    result = Plot()
    if view.cursor is not None:
        column = round(view.cursor * (columns - 1))
        codes[:, column], pens[:, column] = ord("\u2502"), CURSOR
        result.cursor_step = left + view.cursor * (right - left)
        result.cursor_values = [_value_at(curve, result.cursor_step, span / columns) for curve in curves]
    for pen, (low, high, _) in traces:
        levels = np.arange(4 * rows)[::-1, None]
        low, high = (np.rint((edge - bottom) / (top - bottom) * (4 * rows - 1)) for edge in (low, high))
        lit = ((levels >= low) & (levels <= high)).reshape(rows, 4, columns, 2)
        cells = (lit * DOTS[None, :, None, :]).sum(axis=(1, 3))
        codes[cells > 0], pens[cells > 0] = 0x2800 + cells[cells > 0], pen
    for _, trace in traces:
        non_finite = trace[2].reshape(columns, 2).any(axis=1)
        codes[0, non_finite], pens[0, non_finite] = ord(NAN_MARK), NON_FINITE_MARK

    # A blank cell takes the previous cell's pen, so that a row has few, long segments.
    last_drawn = np.maximum.accumulate(np.where(codes != ord(" "), np.arange(columns), 0), axis=1)
    pens = np.take_along_axis(pens, last_drawn, axis=1)
    text = codes.astype("<u4").tobytes().decode("utf-32-le")
    for row, row_pens in enumerate(pens.tolist()):
        level = top - (top - bottom) * row / (rows - 1)
        labelled = row in (0, rows - 1) or (rows >= 7 and row == rows // 2)
        label = _label(10**level if view.log else level, top - bottom) if labelled else ""
        line, start = [(f"{label:>{GUTTER - 1}}" + ("\u2524" if labelled else "\u2502"), AXIS)], row * columns
        for pen, segment in groupby(row_pens):
            line.append((text[start : (start := start + len(list(segment)))], pen))
        result.lines.append(line)
    result.lines.append([(_step_axis(left, right, columns), AXIS)])
    return result


def _smoothed(buckets: Floats, smoothing: float) -> Floats:
    """A centred moving mean, which unlike an exponential one does not lag."""
    if not smoothing or not buckets.size:
        return buckets
    radius, places = max(1, round(smoothing * buckets.shape[1] / 2)), np.arange(buckets.shape[1])
    sums = np.pad(buckets[[TOTAL, COUNT]].cumsum(axis=1), ((0, 0), (1, 0)))
    total, count = (
        sums[:, np.minimum(places + radius + 1, len(places))] - sums[:, np.maximum(places - radius, 0)]
    )
    smoothed, finite = buckets.copy(), buckets[COUNT] > 0
    smoothed[LOW, finite] = smoothed[HIGH, finite] = total[finite] / count[finite]
    return smoothed


def _reduce(buckets: Floats, left: float, right: float, dots: int, log: bool) -> Floats:
    """Low, high and whether anything was NaN, for each dot column; low and high are NaN where it is empty."""
    reduced = np.full((3, dots), np.nan)
    reduced[2] = 0
    if not buckets.size:
        return reduced
    # The nearest point outside the window is kept on each side, so that lines reach its edges.
    exact = (buckets[STEP] - left) / (right - left) * (dots - 1)
    order = np.argsort(exact, kind="stable")
    buckets, places = buckets[:, order], np.rint(exact[order])
    first, last = max(0, np.searchsorted(places, 0) - 1), np.searchsorted(places, dots) + 1
    places, starts = np.unique(places[first:last], return_index=True)
    low, high, count, non_finite = merged(buckets[:, first:last], starts)[[LOW, HIGH, COUNT, NON_FINITE]]
    inside = (places >= 0) & (places < dots)
    reduced[2, places[inside].astype(int)] = non_finite[inside]
    drawn = (count > 0) & (high > 0 if log else True)
    places, low, high, inside = places[drawn], low[drawn], high[drawn], inside[drawn]
    if not places.size:
        return reduced
    if log:
        low, high = np.log10(np.where(low > 0, low, high)), np.log10(high)
    for edge, values in enumerate((low, high)):
        reduced[edge] = np.interp(np.arange(dots), places, (low + high) / 2, left=np.nan, right=np.nan)
        reduced[edge, places[inside].astype(int)] = values[inside]
    # Each column is extended to meet the previous one, or steep lines would have gaps.
    before, present = reduced[:2, :-1].copy(), ~np.isnan(reduced[0, 1:])
    reduced[0, 1:] = np.where(present, np.fmin(reduced[0, 1:], before[1]), np.nan)
    reduced[1, 1:] = np.where(present, np.fmax(reduced[1, 1:], before[0]), np.nan)
    return reduced


def _value_at(buckets: Floats, step: float, tolerance: float) -> float | None:
    if not buckets.size or not buckets[STEP].min() - tolerance <= step <= buckets[STEP].max() + tolerance:
        return None
    nearest = buckets[:, np.abs(buckets[STEP] - step).argmin()]
    return float(nearest[TOTAL] / nearest[COUNT]) if nearest[COUNT] else float("nan")


def _label(value: float, spread: float) -> str:
    value = 0.0 if abs(value) < spread * 1e-9 else value
    for text in (formatting.count(value), f"{value:.2g}", f"{value:.0e}"):
        if len(text := text.replace("e-0", "e-")) < GUTTER:
            break
    return text


def _step_axis(left: float, right: float, columns: int) -> str:
    first, middle, last = (formatting.count(step) for step in (left, (left + right) / 2, right))
    gap = max(1, columns - len(first) - len(last))
    return " " * GUTTER + first + (middle.center(gap) if gap > 16 else " " * gap) + last
