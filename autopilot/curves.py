"""Learning curves of the objective, and the rule for pruning a run early."""

from __future__ import annotations

import math
from collections.abc import Sequence

from engines.scores import finite
from lab.analysis import lineage, reach
from lab.analysis.curves import Follower
from lab.analysis.series import COUNT, STEP, TIME, TOTAL, Series
from lab.store.run import EVALUATED, Run

PRUNED = "stopped early: far behind the best runs at the same step"
LOOKED = "a brief look, cut short"
MOST_POINTS, FEWEST_EVALUATIONS = 1024, 5
Curve = Sequence[tuple[float, float]]


class ScoreCurve:
    """The objective by step, from the start of training: from evaluations if there are enough, else from
    the training metrics. `name` fixes which, for a run that has not had all its evaluations yet.
    """

    def __init__(self, run: Run, name: str | None = None) -> None:
        objective = run.request.objective
        self._run, self._name = run, name
        self._evaluated = f"eval/{objective.metric}" if objective else ""
        wanted = [self._evaluated, objective.metric, *run.request.headline[:1]] if objective else []
        self._follower = Follower(run, [name] if name else wanted, MOST_POINTS)

    @property
    def name(self) -> str | None:
        while self._follower.read_more():
            pass
        series = self._follower.series
        if self._evaluated in series and series[self._evaluated].buckets.shape[1] >= FEWEST_EVALUATIONS:
            return self._evaluated
        return self._name or reach.score_curve(self._run, series)

    @property
    def _series(self) -> Series:
        name = self.name or ""
        return self._follower.series.get(name, Series())

    def read(self) -> list[tuple[float, float]]:
        buckets = self._series.buckets
        buckets = buckets[:, buckets[COUNT] > 0]
        return list(zip(buckets[STEP].tolist(), (buckets[TOTAL] / buckets[COUNT]).tolist(), strict=True))

    @property
    def seconds(self) -> float | None:
        """Of training, up to its last point."""
        return finite(times[-1]) if (times := self._series.buckets[TIME]).size else None

    def seconds_to(self, target: float, sign: int) -> float | None:
        """The training that it took to hold the target. All of it, if only its final score is there."""
        run = self._run
        scored_there = run.score is not None and sign * run.score >= sign * target
        # Training may count reward in its own way, so an evaluation has to bear it out.
        if run.eval and run.eval["source"] == EVALUATED and self.name != self._evaluated and not scored_there:
            return None
        seconds = reach.of_seeds([(run, self._series)], target, sign).seconds
        if seconds is None and scored_there:
            return self.seconds or sum(part.seconds or 0.0 for part in lineage.parts_of(run))
        return seconds


def should_prune(curve: Curve, total_steps: float, finished: Sequence[Curve]) -> bool:
    """True past half way, if far below each of the top three runs at the same step. Higher is better."""
    finished = sorted((other for other in finished if other), key=lambda other: max(v for _, v in other))
    if len(finished) < 3 or not curve or curve[-1][0] < total_steps / 2:
        return False
    step = curve[-1][0]

    def best_so_far(points: Curve) -> float:
        return max((value for at, value in points if at <= step), default=-math.inf)

    values = [value for other in (*finished, curve) for _, value in other]
    return best_so_far(curve) < min(map(best_so_far, finished[-3:])) - (max(values) - min(values)) / 3
