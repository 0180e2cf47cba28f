"""Line charts in braille. Points are reduced to each dot column's extremes first, so spikes survive."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from lab.analysis import axes
from lab.analysis.series import COUNT, HIGH, LOW, NON_FINITE, STEP, TOTAL, Floats, merged

AXIS, NON_FINITE_MARK, CURSOR, UNSMOOTHED = -1, -2, -3, -4
"""Pens (style ids) of everything but curves. A curve's pen is its index in the list."""
Line = list[tuple[str, int]]
Cells = NDArray[np.int64]
DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
GUTTER = 8
NAN_MARK = "x"
RULED_HEIGHT = 10
"""A lower chart cannot spare a line for the horizontal axis, and has only its labels."""


@dataclass(frozen=True)
class View:
    """The numbers are fractions: `window` of all steps, `cursor` of the window, `smoothing` of the points."""

    smoothing: float = 0.0
    log: bool = False
    window: tuple[float, float] = (0.0, 1.0)
    cursor: float | None = None
    time: bool = False
    """The curves' steps are seconds."""


@dataclass
class Plot:
    lines: list[Line] = field(default_factory=list)
    shades: list[list[int]] = field(default_factory=list)
    """For each segment of each line, the bands behind it: a bit for each pen."""
    gutter: int = GUTTER
    cursor_step: float | None = None
    cursor_values: list[float | None] = field(default_factory=list)


def extent_of(curves: Sequence[Floats]) -> tuple[float, float]:
    """The steps that a chart of them spans. It begins at zero unless that would waste room."""
    steps = np.concatenate([np.zeros(0), *(curve[STEP] for curve in curves)])
    first, last = (float(steps.min()), float(steps.max())) if steps.size else (0.0, 0.0)
    first = 0.0 if 0 < first <= last / 4 or 0 < first == last else first
    return first, last if last > first else first + max(1.0, abs(first))


def plot(
    curves: Sequence[Floats],
    width: int,
    height: int,
    view: View,
    *,
    banded: Collection[int] = (),
    fill: str = " ",
    extent: tuple[float, float] | None = None,
    gutter: int = GUTTER,
) -> Plot:
    """Draws buckets from `lab.analysis.series`, the first curve on top.

    Those in `banded` are drawn as their mean, with a band of `fill` between their extremes.
    """
    columns, rows = width - gutter, height - 1 - (height >= RULED_HEIGHT)
    if columns < 4 or rows < 2 or not any(curve.size for curve in curves):
        return Plot()
    start, end = extent or extent_of(curves)
    left, right = (start + (end - start) * edge for edge in view.window)
    traces, bands = _traces(curves, banded, view, left, right, 2 * columns)
    extremes = np.concatenate([trace[:2].ravel() for _, trace in traces + bands])
    extremes = extremes[np.isfinite(extremes)]
    low, high = (float(extremes.min()), float(extremes.max())) if extremes.size else (0.0, 1.0)
    scale = axes.vertical(low, high, rows, view.log)
    if (needed := max(map(len, scale.labels.values()), default=0) + 1) > gutter:
        return plot(curves, width, height, view, banded=banded, fill=fill, extent=extent, gutter=needed)

    codes, pens = np.full((rows, columns), ord(" ")), np.full((rows, columns), AXIS)
    shades, result = np.zeros((rows, columns), int), Plot(gutter=gutter)
    for pen, band in bands:
        covered = _dots(band, scale, rows).sum(axis=(1, 3)) >= 3
        codes[covered], pens[covered] = ord(fill), pen
        shades[covered] |= 1 << pen
    if view.cursor is not None:
        column = round(view.cursor * (columns - 1))
        codes[:, column], pens[:, column] = ord("\u2502"), CURSOR
        result.cursor_step = step = left + view.cursor * (right - left)
        result.cursor_values = [_value_at(curve, step, (end - start) / columns) for curve in curves]
    for pen, trace in traces:
        cells = (_dots(trace, scale, rows) * DOTS[None, :, None, :]).sum(axis=(1, 3))
        codes[cells > 0], pens[cells > 0] = 0x2800 + cells[cells > 0], pen
    for _, trace in traces:
        non_finite = trace[2].reshape(columns, 2).any(axis=1)
        codes[0, non_finite], pens[0, non_finite] = ord(NAN_MARK), NON_FINITE_MARK

    _add_rows(result, scale, codes, pens, shades)
    rule, labels = axes.horizontal(left, right, columns, gutter, view.time)
    for text in (rule, labels)[height < RULED_HEIGHT :]:
        result.lines.append([(text, AXIS)])
        result.shades.append([0])
    return result


def _traces(
    curves: Sequence[Floats], banded: Collection[int], view: View, left: float, right: float, dots: int
) -> tuple[list[tuple[int, Floats]], list[tuple[int, Floats]]]:
    """The lines and the bands, each with its pen, in the order of drawing."""
    lines, bands = [], []
    if view.smoothing and len(curves) == 1 and not banded:
        lines.append((UNSMOOTHED, _reduce(curves[0], left, right, dots, view.log)))
    for pen, curve in reversed(list(enumerate(curves))):
        if pen in banded:
            lower, upper, curve = (
                _line_of(curve, values)
                for values in (curve[LOW], curve[HIGH], curve[TOTAL] / np.maximum(curve[COUNT], 1))
            )
            below, above, middle = (
                _reduce(_smoothed(edge, view.smoothing), left, right, dots, view.log)
                for edge in (lower, upper, curve)
            )
            bands.append((pen, np.array([np.fmin(below[0], middle[0]), above[1]])))
        lines.append((pen, _reduce(_smoothed(curve, view.smoothing), left, right, dots, view.log)))
    return lines, bands


def _line_of(buckets: Floats, values: Floats) -> Floats:
    line, finite = buckets.copy(), buckets[COUNT] > 0
    line[LOW, finite] = line[HIGH, finite] = line[TOTAL, finite] = values[finite]
    line[COUNT] = finite
    return line


def _dots(trace: Floats, scale: axes.Scale, rows: int) -> NDArray[np.bool_]:
    """Which dots lie between a trace's low and high: by row, dot of the row, column and dot of the column."""
    levels = np.arange(4 * rows)[::-1, None]
    heights = ((edge - scale.bottom) / scale.per_row + 0.5 for edge in trace[:2])
    low, high = (np.clip(np.floor(4 * height), 0, 4 * rows - 1) for height in heights)
    return np.reshape((levels >= low) & (levels <= high), (rows, 4, -1, 2))


def _add_rows(result: Plot, scale: axes.Scale, codes: Cells, pens: Cells, shades: Cells) -> None:
    rows, columns = codes.shape
    # A blank cell takes the previous cell's pen, so that a row has few, long segments.
    last_drawn = np.maximum.accumulate(np.where(codes != ord(" "), np.arange(columns), 0), axis=1)
    pens = np.take_along_axis(pens, last_drawn, axis=1)
    text = codes.astype("<u4").tobytes().decode("utf-32-le")
    for row, (row_pens, row_shades) in enumerate(zip(pens.tolist(), shades.tolist(), strict=True)):
        label, start = scale.labels.get(rows - 1 - row, ""), row * columns
        line = [(label.rjust(result.gutter - 1) + ("\u2524" if label else "\u2502"), AXIS)]
        behind = [0]
        for (pen, shade), segment in groupby(zip(row_pens, row_shades, strict=True)):
            line.append((text[start : (start := start + len(list(segment)))], pen))
            behind.append(shade)
        result.lines.append(line)
        result.shades.append(behind)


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
