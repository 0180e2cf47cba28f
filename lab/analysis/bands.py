"""The curves of one config's seeds, as their mean and the band from the lowest to the highest."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lab.analysis.series import COUNT, NON_FINITE, STEP, TOTAL, Floats, Series, merged

MAX_POINTS = 200


class Band(Series):
    """Its buckets' extremes are over the seeds.

    Every point is the mean of all of them, so that it does not jump where one ends: seeds that `finished`
    keep their last value until the last has ended, and otherwise it ends with the first.
    """

    def __init__(self, seeds: Sequence[Series], finished: bool) -> None:
        super().__init__()
        self.buckets, self._timed = (
            _over([seed.along(time) for seed in seeds], finished) for time in (False, True)
        )
        if self.buckets[COUNT].any():
            self.last = float(self.buckets[TOTAL, self.buckets[COUNT] > 0][-1])

    def along(self, time: bool) -> Floats:
        return self._timed if time else self.buckets


def thinned(buckets: Floats, most: int) -> Floats:
    """The buckets with a finite value, in order, joined into at most `most`."""
    buckets = buckets[:, buckets[COUNT] > 0]
    buckets = buckets[:, np.argsort(buckets[STEP], kind="stable")]
    count = buckets.shape[1]
    return merged(buckets, np.arange(most) * count // most) if count > most else buckets


def _over(seeds: list[Floats], finished: bool) -> Floats:
    curves = [thinned(seed, MAX_POINTS) for seed in seeds]
    if not all(curve.size for curve in curves):
        return Series().buckets
    ends = [curve[STEP, -1] for curve in curves]
    first, last = max(curve[STEP, 0] for curve in curves), max(ends) if finished else min(ends)
    steps = np.unique(np.concatenate([curve[STEP] for curve in curves]))
    steps = steps[(steps >= first) & (steps <= last)]
    if len(steps) > MAX_POINTS:
        steps = np.linspace(first, last, MAX_POINTS)
    values = np.array([np.interp(steps, curve[STEP], curve[TOTAL] / curve[COUNT]) for curve in curves])
    ones, non_finite = np.ones(len(steps)), np.zeros(len(steps))
    for seed in seeds if len(steps) else ():
        places = np.searchsorted(steps, seed[STEP]).clip(max=len(steps) - 1)
        np.add.at(non_finite, places, seed[NON_FINITE])
    return np.array([steps, values.min(0), values.max(0), values.mean(0), ones, non_finite, ones * np.nan])
