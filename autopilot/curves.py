"""Learning curves of the objective, and the rule for pruning a run early."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lab.store.run import Run
from lab.system.tail import Tail

PRUNED = "stopped early: far behind the best runs at the same step"
LOOKED = "stopped early: a brief look"
Curve = Sequence[tuple[float, float]]


class ScoreCurve:
    """The objective by step: from evaluations if the run has any, else from its training metrics."""

    def __init__(self, run: Run, scored_as: Run | None = None) -> None:
        self._tail = Tail(run.dir / "metrics.jsonl")
        objective = (scored_as or run).request.objective
        metric = objective.metric if objective else ""
        self._points: dict[str, list[tuple[float, float]]] = {f"eval/{metric}": [], metric: []}

    def read(self) -> list[tuple[float, float]]:
        while self._tail.behind:
            for row in self._tail.rows():
                for name, points in self._points.items():
                    if isinstance(row.get(name), int | float) and "step" in row:
                        points.append((row["step"], row[name]))
        evaluated, reported = self._points.values()
        return evaluated or reported


def should_prune(curve: Curve, total_steps: int, finished: Sequence[Curve]) -> bool:
    """True past half way, if far below each of the top three runs at the same step. Higher is better."""
    finished = sorted((other for other in finished if other), key=lambda other: max(v for _, v in other))
    if len(finished) < 3 or not curve or curve[-1][0] < total_steps / 2:
        return False
    step = curve[-1][0]

    def best_so_far(points: Curve) -> float:
        return max((value for at, value in points if at <= step), default=-math.inf)

    values = [value for other in (*finished, curve) for _, value in other]
    return best_so_far(curve) < min(map(best_so_far, finished[-3:])) - (max(values) - min(values)) / 3
