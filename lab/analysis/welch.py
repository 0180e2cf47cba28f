"""Whether two configs differ, judged by the scores of their seeds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean, stdev
from typing import NamedTuple

from engines.scores import Interval

RISK = 0.05
"""Of any false claim among all the comparisons, which share it equally (Bonferroni's allowance)."""
POWER = 0.8
FIRST_SEEDS, MAX_MORE_SEEDS = 3, 20
MIN_AGREEING = 4
"""Fewer seeds that all score the same may well do so by luck."""


class Sample(NamedTuple):
    seeds: int
    mean: float
    spread: float

    @classmethod
    def of(cls, scores: Sequence[float]) -> Sample:
        mean, spread = fmean(scores), stdev(scores) if len(scores) > 1 else 0.0
        return cls(len(scores), mean, spread if spread > 1e-12 * abs(mean) else 0.0)


def interval(a: Sample, b: Sample, comparisons: int = 1, power: float = 0.5) -> Interval | None:
    """Welch's, for the mean of `a` minus that of `b`. None where the seeds do not show how much they vary.

    With a `power`, it is wider by so much that an interval from fresh seeds would exclude what this one
    does with that chance.
    """
    fewest, difference, risk = min(a.seeds, b.seeds), a.mean - b.mean, RISK / max(1, comparisons)
    if fewest < 2:
        return None
    if not (a.spread or b.spread):
        # Fisher's exact test: how likely the two scores were to fall apart like this by luck.
        proven = fewest >= MIN_AGREEING and 2 / math.comb(a.seeds + b.seeds, fewest) <= risk
        return (difference, difference) if proven else None
    if a.spread and b.spread:
        errors = [side.spread / math.sqrt(side.seeds) for side in (a, b)]
        error = math.hypot(*errors)
        freedom = 1 / sum((e / error) ** 4 / (side.seeds - 1) for e, side in zip(errors, (a, b), strict=True))
        # Two or three seeds that happen to lie close would otherwise borrow the certainty of the other side.
        freedom = min(freedom, 2 * fewest - 2) if fewest < MIN_AGREEING else freedom
    else:
        # Seeds that all agree are taken to vary as much as the other side's.
        varied = a if a.spread else b
        error, freedom = varied.spread * math.sqrt(1 / a.seeds + 1 / b.seeds), varied.seeds - 1
    half = (t_beyond(risk / 2, freedom) + t_beyond(1 - power, freedom)) * error
    return difference - half, difference + half


def excludes_zero(bounds: Interval | None) -> bool:
    return bounds is not None and (bounds[0] > 0 or bounds[1] < 0)


def seeds_needed(a: Sample, b: Sample, comparisons: int = 1) -> tuple[int, int] | None:
    """The further seeds of each that would likely make a difference of this size clear. None if too many."""
    fewest = min(a.seeds, b.seeds)
    if fewest < 2:
        return max(0, FIRST_SEEDS - a.seeds), max(0, FIRST_SEEDS - b.seeds)

    def suffices(seeds: int) -> bool:
        first, second = (side._replace(seeds=max(side.seeds, seeds)) for side in (a, b))
        return excludes_zero(interval(first, second, comparisons, POWER))

    if not suffices(fewest + MAX_MORE_SEEDS):
        return None
    seeds = next(filter(suffices, range(fewest + 1, fewest + MAX_MORE_SEEDS + 1)))
    return max(0, seeds - a.seeds), max(0, seeds - b.seeds)


@lru_cache(maxsize=1024)
def t_beyond(tail: float, freedom: float) -> float:
    """The point of Student's t that has this much of it above."""
    # The tail is convex, so Newton's steps rise to the point and never overshoot.
    scale = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(freedom * math.pi) / 2
    t, above = 0.0, 0.5
    while above > tail * (1 + 1e-9):
        t += (above - tail) / math.exp(scale - (freedom + 1) / 2 * math.log1p(t * t / freedom))
        above = _incomplete_beta(freedom / (freedom + t * t), freedom / 2, 0.5) / 2
    return t


def _incomplete_beta(x: float, a: float, b: float) -> float:
    """Regularised, by its continued fraction (DLMF 8.17.22)."""
    if x <= 0:
        return 0.0
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(1 - x, b, a)
    fraction = 1.0
    for m in range(20 + 2 * math.isqrt(int(max(a, b))), 0, -1):
        fraction = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) / fraction
        fraction = 1 - (a + m - 1) * (a + b + m - 1) * x / ((a + 2 * m - 2) * (a + 2 * m - 1)) / fraction
    front = a * math.log(x) + b * math.log1p(-x) + math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    return math.exp(front) / a / fraction
