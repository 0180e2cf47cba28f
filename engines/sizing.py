"""Works out how many steps fit the time that a run was given, from its own speed so far."""

from __future__ import annotations

import bisect
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

MARK_SECONDS = 0.1
MIN_MEASURED_SECONDS = 1.5
# A size is settled within this share of the run, or later if the schedules allow it.
MIN_SHARE = 0.1


@dataclass(frozen=True)
class Sizes:
    """The values of `train.total_timesteps` that a trainer takes."""

    least: int
    most: int
    unit: int = 1
    steady_share: float = 0.0
    """The share of a run for which no schedule moves, so that its length need not be known."""


class Sizer:
    def __init__(
        self, deadline: float, next_evaluation: Callable[[int], int], episodes: int, final_episodes: int
    ) -> None:
        """The episodes are those of an evaluation in training, and of the score."""
        self._deadline, self._next_evaluation = deadline, next_evaluation
        self._episodes, self._final_ratio = episodes, final_episodes / episodes
        self._marks: list[tuple[float, int]] = []  # seconds spent training, and the step by then
        self._evaluating_seconds = self._evaluation_seconds = 0.0
        self.overdue = False
        """No time was left to train in, when the length came to be settled."""

    def evaluated(self, seconds: float) -> None:
        self._evaluating_seconds += seconds
        self._evaluation_seconds = seconds

    def size(
        self, step: int, sizes: Sizes, start_up_seconds: float, episode_seconds: float = 0.0
    ) -> int | None:
        """The run's length, once it is time to settle it.

        Until an evaluation has been timed, `episode_seconds` from training gives its cost.
        """
        if not self._evaluating_seconds:
            self._evaluation_seconds = self._episodes * episode_seconds
        now = time.monotonic()
        trained = now - self._evaluating_seconds
        if self._marks and trained - self._marks[-1][0] < MARK_SECONDS:
            return None
        self._marks.append((trained, step))
        # `start_up_seconds` is for the process that takes the score.
        left = self._deadline - now - start_up_seconds - self._evaluation_seconds * self._final_ratio
        self.overdue = left <= 0
        measured = trained - self._marks[0][0]
        enough = min(left, max(MIN_MEASURED_SECONDS, MIN_SHARE * (measured + left)))
        if measured == 0 or (measured < enough and step < MIN_SHARE * sizes.most):
            return None
        # The first half may hold a warm-up, which is faster, or a compilation, which is slower.
        since, first_step = self._marks[max(0, bisect.bisect(self._marks, (trained - measured / 2, 0)) - 1)]
        total = min(self._step_after(step, left, (step - first_step) / (trained - since)), sizes.most)
        if step < max(MIN_SHARE, 0.8 * sizes.steady_share) * total:
            return None
        return (
            min(math.ceil(max(total, sizes.least, step + 1) / sizes.unit), sizes.most // sizes.unit)
            * sizes.unit
        )

    def _step_after(self, step: int, seconds: float, speed: float) -> int:
        seconds -= self._evaluation_seconds  # the last step is always evaluated
        while self._evaluation_seconds and (due := self._next_evaluation(step)) < step + speed * seconds:
            step, seconds = due, seconds - (due - step) / speed - self._evaluation_seconds
        return step + max(0, int(speed * seconds))
