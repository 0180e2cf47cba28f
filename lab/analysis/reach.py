"""The steps and time that a config's seeds took to reach a score."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from engines.scores import finite
from lab import formatting
from lab.analysis import ticks
from lab.analysis.bands import thinned
from lab.analysis.series import COUNT, STEP, TIME, TOTAL, Floats, Series
from lab.errors import LabError
from lab.store.run import SELF_REPORTED, Run

POINTS = 100
"""A longer curve is averaged into this many, so that noisy episodes do not pass for progress."""
DEFAULT_SHARE = 0.8


@dataclass(frozen=True)
class Reached:
    """The medians are over the seeds that reached it."""

    reached: int
    seeds: int
    steps: float | None
    seconds: float | None

    def describe(self, time: bool) -> str:
        if not self.reached:
            return "not reached" if self.seeds == 1 else f"0 of {self.seeds}"
        text = formatting.duration(self.seconds) if time else formatting.count(self.steps)
        return text if self.seeds == 1 else f"{text} ({self.reached} of {self.seeds})"


@dataclass(frozen=True)
class Reach:
    metric: str
    score: float
    groups: list[Reached | None]
    """None for a group that has no such curve, or whose curves were not read."""


def parse_score(text: str) -> float:
    try:
        return checked_score(float(text))
    except ValueError:
        raise LabError(f"{text} is not a score to reach; give a number, such as 0.9") from None


def checked_score(score: float) -> float:
    if not math.isfinite(score):
        raise LabError(f"{score} is not a score to reach; give a number, such as 0.9")
    return score


def score_curve(run: Run, names: Collection[str]) -> str | None:
    """The metric that shows a run's score while it trains."""
    if (objective := run.request.objective) is None:
        return None
    # A script's objective may have been taken to mean a metric of another name.
    meant = run.request.headline[:1] if run.eval and run.eval["source"] == SELF_REPORTED else []
    return next(
        (name for name in (objective.metric, f"eval/{objective.metric}", *meant) if name in names), None
    )


def default_score(leaders: Sequence[Series], sign: int, share: float = DEFAULT_SHARE) -> float | None:
    """A round number, most of the way from where the leader's seeds begin to where they end."""
    curves = [values for series in leaders if (values := _points(series)[1]).size]
    if not curves:
        return None
    start = fmean(values[0] for values in curves)
    end = fmean(np.median(values[-max(1, len(values) // 10) :]) for values in curves)
    if sign * (end - start) <= 1e-9 * max(abs(start), abs(end), 1e-200):
        return None
    step = next(ticks.steps_from(abs(end - start) * round(1 - share, 6) / 4))
    return float(round((start + share * (end - start)) / float(step)) * step)


def of_seeds(seeds: Sequence[tuple[Run, Series]], score: float, sign: int) -> Reached:
    found = [point for run, series in seeds if (point := _first_held(series, run.score, score, sign))]
    steps, times = [step for step, _ in found], [time for _, time in found if time is not None]
    return Reached(len(found), len(seeds), median(steps) if steps else None, median(times) if times else None)


def _first_held(
    series: Series, final: float | None, score: float, sign: int
) -> tuple[float, float | None] | None:
    """The first point that reaches it while the next does too. The final score comes after the last."""
    buckets, values = _points(series)
    there = sign * np.append(values, np.nan if final is None else final) >= sign * score - 1e-12 * abs(score)
    held = np.flatnonzero(there[:-1] & there[1:])
    return (float(buckets[STEP, held[0]]), finite(buckets[TIME, held[0]])) if held.size else None


def _points(series: Series) -> tuple[Floats, Floats]:
    buckets = thinned(series.buckets, POINTS)
    return buckets, buckets[TOTAL] / buckets[COUNT]
