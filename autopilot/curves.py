"""How a run's score develops, and when it is not worth waiting for."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lab.store.run import Run
from lab.system.tail import Tail

Curve = Sequence[tuple[float, float]]


class ScoreCurve:
    """The objective by step: as evaluated where the run evaluates, else as it reported."""

    def __init__(self, run: Run) -> None:
        self._tail = Tail(run.dir / "metrics.jsonl")
        metric = run.request.objective.metric if run.request.objective else ""
        self._points: dict[str, list[tuple[float, float]]] = {f"eval/{metric}": [], metric: []}

    def read(self) -> list[tuple[float, float]]:
        while self._tail.behind:
            for row in self._tail.rows():
                for name, points in self._points.items():
                    if isinstance(row.get(name), int | float) and "step" in row:
                        points.append((row["step"], row[name]))
        evaluated, reported = self._points.values()
        return evaluated or reported


def is_hopeless(curve: Curve, total_steps: int, finished: Sequence[Curve]) -> bool:
    """Past half way, and far behind where each of the three best runs stood by then. Higher is better."""
    finished = sorted((other for other in finished if other), key=lambda other: max(v for _, v in other))
    if len(finished) < 3 or not curve or curve[-1][0] < total_steps / 2:
        return False
    step = curve[-1][0]

    def reached(points: Curve) -> float:
        return max((value for at, value in points if at <= step), default=-math.inf)

    values = [value for other in (*finished, curve) for _, value in other]
    return reached(curve) < min(map(reached, finished[-3:])) - (max(values) - min(values)) / 3
