"""The keys that a search may change, and their values as numbers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from engines.settings import Key
from lab.analysis.series import Floats

MAX_GRID_SIZE = 64


def search_space(keys: Mapping[str, Key]) -> dict[str, Key]:
    return {name: key for name, key in keys.items() if key.search}


def is_choice(key: Key) -> bool:
    """Whether its `search` lists values, not the two ends of a range."""
    return bool(key.choices) or key.kind is bool


def covers(key: Key, value: Any) -> bool:
    if is_choice(key):
        return value in key.search
    return isinstance(value, int | float) and bool(key.search[0] <= value <= key.search[1])


def places_of(space: Mapping[str, Key], settings: Sequence[Mapping[str, Any]]) -> Floats:
    """Setting by key: from 0 to 1 along its range or among its choices, and NaN outside them."""
    return np.array([_places(key, [one.get(name) for one in settings]) for name, key in space.items()]).T


def _places(key: Key, values: list[Any]) -> Floats:
    if is_choice(key):
        indices = [key.search.index(value) if value in key.search else math.nan for value in values]
        return np.array([(index + 0.5) / len(key.search) for index in indices])
    low, high = key.search
    numbers = np.array([v if isinstance(v, int | float) and low <= v <= high else math.nan for v in values])
    if key.log:
        low, high, numbers = math.log(low), math.log(high), np.log(numbers)
    along: Floats = (numbers - low) / (high - low or 1)
    return along


def value_at(key: Key, place: float) -> Any:
    if is_choice(key):
        return key.search[int(place * len(key.search))]
    # The first and last whole number get as wide a share as the others.
    low, high = (key.search[0] - 0.49, key.search[1] + 0.49) if key.kind is int else key.search
    return rounded(key, low * (high / low) ** place if key.log else low + (high - low) * place)


def rounded(key: Key, value: float) -> Any:
    """For readability, to about a hundredth of the range."""
    if key.kind is int:
        return round(value)
    low, high = key.search
    span = value * math.log(high / low) if key.log else high - low
    digits = max(3, 2 + math.ceil(math.log10(abs(value) / (span or 1) or 1)))
    return min(high, max(low, float(f"{value:.{digits}g}")))


def grid(space: Mapping[str, Key]) -> list[dict[str, Any]]:
    """Every setting. Empty unless the space is small and finite."""
    if not all(is_choice(key) or key.kind is int for key in space.values()):
        return []
    axes: list[Sequence[Any]] = [
        key.search if is_choice(key) else range(key.search[0], key.search[1] + 1) for key in space.values()
    ]
    if math.prod(map(len, axes)) > MAX_GRID_SIZE:
        return []
    return [dict(zip(space, values, strict=True)) for values in itertools.product(*axes)]
