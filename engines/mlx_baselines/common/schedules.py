"""Values that change as training goes on. A schedule is called with the progress remaining, from 1 to 0."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

Schedule: TypeAlias = Callable[[float], float]
Scheduled: TypeAlias = float | str | Schedule

FORMS = (
    "constant:VALUE, linear:START[,END[,FRACTION]], cosine:START[,END[,FRACTION]], "
    "exponential:START,END[,FRACTION] or piecewise:FRACTION=VALUE,..."
)
SAMPLES = 1000


@dataclass(frozen=True)
class ConstantSchedule:
    val: float

    def __call__(self, progress_remaining: float) -> float:
        return self.val

    def __str__(self) -> str:
        return f"constant:{self.val}"


@dataclass(frozen=True)
class LinearSchedule:
    """Goes from `start` to `end` over the first `end_fraction` of training, and stays there."""

    start: float
    end: float = 0.0
    end_fraction: float = 1.0

    def __call__(self, progress_remaining: float) -> float:
        done = max(0.0, 1 - progress_remaining)
        return self._at(done / self.end_fraction) if done < self.end_fraction else self.end

    def _at(self, way: float) -> float:
        return self.start + way * (self.end - self.start)

    def __str__(self) -> str:
        shape = type(self).__name__.removesuffix("Schedule").lower()
        return f"{shape}:{self.start},{self.end},{self.end_fraction}"


class CosineSchedule(LinearSchedule):
    def _at(self, way: float) -> float:
        return super()._at((1 - math.cos(math.pi * way)) / 2)


@dataclass(frozen=True)
class ExponentialSchedule(LinearSchedule):
    def __post_init__(self) -> None:
        if min(self.start, self.end) <= 0:
            raise ValueError("an exponential schedule needs a start and an end above 0")

    def _at(self, way: float) -> float:
        return self.start * math.pow(self.end / self.start, way)


class PiecewiseSchedule:
    """Straight lines between points, each a fraction of training done and the value there."""

    def __init__(self, points: Iterable[tuple[float, float]]) -> None:
        self.points = [(float(done), float(value)) for done, value in points]
        if not self.points or any(early[0] > late[0] for early, late in pairwise(self.points)):
            raise ValueError("a piecewise schedule needs points whose fractions rise")

    def __call__(self, progress_remaining: float) -> float:
        done = 1 - progress_remaining
        after = bisect_right(self.points, done, key=lambda point: point[0])
        if after in (0, len(self.points)):
            return self.points[-1 if after else 0][1]
        (begin, first), (finish, last) = self.points[after - 1 : after + 1]
        return first + (last - first) * (done - begin) / (finish - begin)

    def __str__(self) -> str:
        return "piecewise:" + ",".join(f"{done}={value}" for done, value in self.points)


class FloatSchedule:
    """Whatever `as_schedule` takes, as a schedule that returns Python's floats."""

    def __init__(self, value_schedule: Scheduled) -> None:
        given = as_schedule(value_schedule)
        self.value_schedule: Schedule = given.value_schedule if isinstance(given, FloatSchedule) else given

    def __call__(self, progress_remaining: float) -> float:
        return float(self.value_schedule(progress_remaining))


SHAPES: dict[str, Callable[..., Schedule]] = {
    "constant": ConstantSchedule,
    "linear": LinearSchedule,
    "cosine": CosineSchedule,
    "exponential": ExponentialSchedule,
}


def as_schedule(value: Scheduled) -> Schedule:
    """A number, a function of the progress remaining, or one of FORMS, as a function."""
    if callable(value):
        return value
    return _parse(value) if isinstance(value, str) else ConstantSchedule(float(value))


def _parse(text: str) -> Schedule:
    # RL Zoo writes a linear schedule as lin_0.001.
    shape, _, listed = text.strip().replace("lin_", "linear:").partition(":")
    items = listed.split(",") if listed else ["1"]
    try:
        if shape == "piecewise":
            return PiecewiseSchedule((_number(a), _number(b)) for a, b in (i.split("=") for i in items))
        return SHAPES[shape](*map(_number, items))
    except (KeyError, TypeError, ValueError):
        raise ValueError(
            f"{text!r} is not a schedule; write {FORMS}, with no number below 0 and fractions that rise"
        ) from None


def _number(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def as_text(schedule: Schedule) -> str:
    """Our own schedules exactly; any other function as a table of its values, since code is never saved."""
    schedule = FloatSchedule(schedule).value_schedule
    if type(schedule) in (*SHAPES.values(), PiecewiseSchedule):
        return str(schedule)
    fractions = (index / SAMPLES for index in range(SAMPLES + 1))
    return str(PiecewiseSchedule((done, max(0.0, schedule(1 - done))) for done in fractions))
