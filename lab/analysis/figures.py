"""Learning curves as a figure for a report. Seeds of one config are drawn as their mean and range."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from engines.util.files import atomic_write
from lab import formatting
from lab.analysis.bands import MAX_POINTS, thinned
from lab.analysis.compare import Comparison, Group
from lab.analysis.series import COUNT, HIGH, LOW, STEP, TOTAL, Floats, Series

# Okabe and Ito's, which the colour-blind can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES: Any = ("-", "--", ":", "-.")
STYLE: Any = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.alpha": 0.3,
    "text.parse_math": False,
}


@contextmanager
def drawing(path: Path, size: tuple[float, float]) -> Iterator[Figure]:
    """A figure of this many inches, which is saved at the end."""
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        yield (figure := Figure(size, layout="constrained"))
        with atomic_write(path) as scratch:
            figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=200, bbox_inches="tight")


def save(
    path: Path, comparison: Comparison, series: dict[str, dict[str, Series]], metrics: list[str]
) -> None:
    """`series` holds each seed's metrics under its id. Each of `metrics` gets a panel."""
    groups = comparison.groups
    columns = 1 if len(metrics) == 1 else 2 if len(metrics) in (2, 4) else 3
    rows = math.ceil(len(metrics) / columns)
    pens = [(COLOURS[n % len(COLOURS)], DASHES[n // len(COLOURS) % len(DASHES)]) for n in range(len(groups))]
    size = max(6.4, 3.4 * columns), (3.8 if columns == 1 else 2.5 * rows + 0.5) + 0.2 * len(groups)
    with drawing(path, size) as figure:
        for place, metric in enumerate(metrics, 1):
            axes = figure.add_subplot(
                rows, columns, place, xlabel="steps", ylabel=formatting.one_line(metric)
            )
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            for group, pen in zip(groups, pens, strict=True):
                found = [series[run.id][metric] for run in group.seeds if metric in series[run.id]]
                _draw(axes, [curve for one in found if (curve := _curve(one)).size], *pen)
        figure.suptitle(
            formatting.one_line(", ".join(dict.fromkeys(run.request.env_name for run in comparison.runs)))
        )
        handles = [Line2D([], [], color=colour, linestyle=dashes) for colour, dashes in pens]
        labels = [_label(comparison, group) for group in groups]
        figure.legend(handles, labels, loc="outside lower center", frameon=False)


def _curve(series: Series) -> Floats:
    """Steps, with the mean, the lowest and the highest value around each."""
    buckets = thinned(series.buckets, MAX_POINTS)
    return np.array([buckets[STEP], buckets[TOTAL] / buckets[COUNT], buckets[LOW], buckets[HIGH]])


def _draw(axes: Axes, curves: list[Floats], colour: str, dashes: str) -> None:
    if not curves:
        return
    steps, mean, low, high = curves[0]
    if len(curves) > 1:
        steps = np.unique(np.concatenate([curve[0] for curve in curves]))
        # Only where every seed has a value, or the mean would jump as one ends.
        first, last = max(curve[0, 0] for curve in curves), min(curve[0, -1] for curve in curves)
        shared = (steps >= first) & (steps <= last)
        steps = steps[shared] if shared.any() else steps
        values = np.array([np.interp(steps, curve[0], curve[1], np.nan, np.nan) for curve in curves])
        mean, low, high = np.nanmean(values, 0), np.nanmin(values, 0), np.nanmax(values, 0)
    axes.fill_between(steps, low, high, color=colour, alpha=0.18, linewidth=0)
    marker = "o" if len(steps) <= 20 else ""
    axes.plot(steps, mean, color=colour, linestyle=dashes, linewidth=1.4, marker=marker, markersize=3)


def _label(comparison: Comparison, group: Group) -> str:
    first = group.seeds[0]
    differing = {name: comparison.setting(name, first) for name in comparison.varied}
    named = len(group.seeds) == 1 and first.name
    title = named or (
        formatting.assignments(differing) if 0 < len(differing) <= 3 else first.request.baseline
    )
    if len(group.seeds) > 1:
        about = f"mean and range of {len(group.seeds)} seeds"
        score = (
            f"{first.request.objective.metric} {group.describe()}"
            if group.scores and first.request.objective
            else ""
        )
    else:
        about, score = first.id, first.describe_score()
    return formatting.one_line(f"{title} ({about})" + (f": final {score}" if score else ""))
