"""Round numbers for a chart's axes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import count

SLACK = 1e-9
"""The share of a step by which a bound may miss a tick, through rounding, and still count as on it."""
MINUTE, HOUR, DAY = 60, 3600, 86400
CLOCK_STEPS = (
    *(unit * times for unit in (1, MINUTE) for times in (1, 2, 5, 10, 15, 30)),
    *(HOUR * times for times in (1, 2, 3, 6, 12)),
)
SUFFIXES = ((12, "T"), (9, "G"), (6, "M"), (3, "k"))


def steps_from(least: float) -> Iterator[Decimal]:
    """1, 2 and 5 times each power of ten, from the first that is no less than `least`."""
    for power in count(math.floor(math.log10(least))):
        for digit in (1, 2, 5):
            if (step := Decimal(digit).scaleb(power)) >= least * (1 - SLACK):
                yield step


def linear(low: float, high: float, most: int) -> list[float]:
    """At most `most` evenly spaced round numbers within the range."""
    if most < 1 or not _is_range(low, high):
        return [low] if most >= 1 and math.isfinite(low) else []
    every = (multiples(low, high, step) for step in steps_from((high - low) / (most + 1)))
    return next(found for found in every if len(found) <= most)


def logarithmic(low: float, high: float, most: int) -> list[float]:
    """At most `most` round numbers within a range of positive values, spread for a log axis."""
    if low <= 0 or most < 1 or not _is_range(low, high):
        return linear(low, high, most)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for digits in ((1, 2, 5), (1, 3), (1,)):
        values = (float(f"{digit}e{power}") for power in powers for digit in digits)
        found = [value for value in values if low * (1 - SLACK) <= value <= high * (1 + SLACK)]
        if len(found) <= most:
            return found if len(found) > 1 else linear(low, high, most)
    return found[:: math.ceil(len(found) / most)]


def times(low: float, high: float, most: int) -> list[float]:
    """At most `most` round times, in seconds, within the range."""
    if most < 1 or not _is_range(low, high) or (high - low) / (most + 1) <= 0.5:
        return linear(low, high, most)
    for step in CLOCK_STEPS:
        if step >= (high - low) / (most + 1) and len(found := multiples(low, high, Decimal(step))) <= most:
            return found
    return [days * DAY for days in linear(low / DAY, high / DAY, most)]


def rounded_out(low: float, high: float, most: int) -> tuple[float, float]:
    """The range, widened until both ends are among at most `most` ticks. Across zero that takes three."""
    if not _is_range(low, high):
        margin = abs(low) / 10 or 1.0
        low, high = (low - margin, low + margin) if math.isfinite(low) else (0.0, 1.0)
    gaps = max(most - 1, 2 if low < 0 < high else 1)
    for step in steps_from((high - low) / gaps):
        first, last = math.floor(low / float(step) + SLACK), math.ceil(high / float(step) - SLACK)
        if last - first <= gaps:
            break
    return float(first * step), float(last * step)


def multiples(low: float, high: float, step: Decimal) -> list[float]:
    first, last = math.ceil(low / float(step) - SLACK), math.floor(high / float(step) + SLACK)
    return [float(times * step) for times in range(first, last + 1)]


def labels(ticks: Sequence[float]) -> list[str]:
    """Short and exact, as in 0.25, 200k and 1e-5. Small numbers of one axis are written alike."""
    numbers = [Decimal(f"{tick + 0.0:.15g}").normalize() for tick in ticks]
    tiny = any(number and number.adjusted() < -4 for number in numbers)
    return [_label(number, tiny) for number in numbers]


def time_labels(ticks: Sequence[float]) -> list[str]:
    """Seconds, as in 30s, 1m30s and 2h."""
    texts = []
    for tick in ticks:
        text, left = "", round(abs(tick), 9)
        for unit, letter in ((DAY, "d"), (HOUR, "h"), (MINUTE, "m")):
            whole, left = divmod(left, unit)
            text += f"{whole:.0f}{letter}" if whole else ""
        text += f"{round(left, 9):.12g}s" if left else ""
        texts.append("-" * (tick < 0) + text or "0")
    return texts


def _label(number: Decimal, tiny: bool) -> str:
    power = number.adjusted()
    if number and (power >= 15 or (tiny and power < -1)):
        return f"{number.scaleb(-power):f}e{power}"
    for least, suffix in SUFFIXES:
        if power >= least:
            return min(f"{number.scaleb(-least):f}{suffix}", f"{number:f}", key=len)
    return f"{number:f}"


def _is_range(low: float, high: float) -> bool:
    """Whether there is room for ticks that a float can tell apart."""
    return math.isfinite(high - low) and high - low > max(1e-13 * max(abs(low), abs(high)), 1e-300)
