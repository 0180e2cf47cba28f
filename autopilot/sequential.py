"""A group-sequential Welch test: seeds are added in stages, which share one risk of a false claim."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist, fmean, variance
from typing import NamedTuple

from lab.analysis.welch import t_beyond

RISK = 0.025
"""Of claiming a gain that is not there, over all stages."""
FIRST_SEEDS = 4
"""Runs often either learn or do not. Three seeds an arm would fall apart that way by luck too often."""
SPENDING_POWER = 1.5
"""By a share s of its seeds, the test has spent s to this power of its risk (Kim and DeMets, 1987)."""
HOPELESS = 0.04
"""It gives up once its chance of ever passing is below this."""
GRID = 80
NORMAL = NormalDist()


class Stage(NamedTuple):
    seeds: int
    """Of each arm, with those of the stages before."""
    level: float
    """The one-sided p-value that passes it."""
    most: int
    """The seeds that the test could go up to, as known when it began this stage."""


class Difference(NamedTuple):
    """Of two means."""

    mean: float
    error: float
    freedom: float

    @classmethod
    def of(cls, first: Sequence[float], second: Sequence[float]) -> Difference:
        squared = [variance(scores) / len(scores) for scores in (first, second)]
        total = sum(squared)
        shares = (
            (one / total) ** 2 / (len(scores) - 1)
            for one, scores in zip(squared, (first, second), strict=True)
        )
        return cls(fmean(first) - fmean(second), math.sqrt(total), 1 / sum(shares) if total else 1.0)

    def interval(self, level: float = RISK) -> tuple[float, float, float]:
        """The mean and its bounds. Excluding zero is a one-sided test at `level`."""
        half_width = t_beyond(level, self.freedom) * self.error
        return self.mean, self.mean - half_width, self.mean + half_width


def next_stage(earlier: Sequence[Stage], most: int, at_once: int) -> Stage | None:
    """None if there is no room for one. A stage has enough seeds to keep `at_once` runs going."""
    done, pairs = earlier[-1].seeds if earlier else 0, -(-at_once // 2)
    most = min([most, *(stage.most for stage in earlier)])
    if most <= done or most < FIRST_SEEDS:
        return None
    seeds = min(most, max(FIRST_SEEDS, done + pairs, done + 2, done * 4 // 3))
    return Stage(seeds, _level(tuple(earlier), seeds, RISK * (seeds / most) ** SPENDING_POWER), most)


def is_hopeless(gain: Difference, stage: Stage) -> bool:
    """By predictive power, which allows for how little the seeds so far say about the true gain."""
    share = stage.seeds / stage.most
    if share >= 1 or (not gain.error and gain.mean < 0):
        return True
    t = gain.mean / gain.error if gain.error else 0.0
    needed = t_beyond(RISK, 2 * stage.most - 2) * math.sqrt(share)
    return NORMAL.cdf((t - needed) / math.sqrt(1 - share)) < HOPELESS


@lru_cache(maxsize=256)
def _level(earlier: tuple[Stage, ...], seeds: int, spent: float) -> float:
    """The level at which the chance of having passed any stage by luck comes to `spent`.

    With no true gain, the sum of the differences is a random walk. Its paths that have passed no stage are
    followed on a grid (Armitage, McPherson and Rowe, 1969).
    """
    paths, done = [(0.0, 1.0)], 0
    for stage in earlier:
        step, spread = NormalDist(0, math.sqrt(stage.seeds - done)), math.sqrt(stage.seeds)
        low, high = -5 * spread, -NORMAL.inv_cdf(stage.level) * spread
        edges = [low + (high - low) * place / GRID for place in range(GRID + 1)]
        below = [sum(chance * step.cdf(edge - at) for at, chance in paths) for edge in edges]
        paths = [((edges[i] + edges[i + 1]) / 2, below[i + 1] - below[i]) for i in range(GRID)]
        done = stage.seeds
    step, low, high = NormalDist(0, math.sqrt(seeds - done)), 0.0, 8.0
    while high - low > 1e-4:
        z = (low + high) / 2
        passed = 1 - sum(chance * step.cdf(z * math.sqrt(seeds) - at) for at, chance in paths)
        low, high = (z, high) if passed > spent else (low, z)
    return NORMAL.cdf(-high)
