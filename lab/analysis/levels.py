"""The values that a setting took over many runs, in order: its numbers, then all else."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lab import formatting

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Levels:
    numbers: Floats
    """Distinct, and rising."""
    names: list[str]
    """The other values as they are shown: text, booleans, lists, infinity and `unset`."""
    codes: Integers
    """Each run's place among the numbers, and then the names."""

    @classmethod
    def of(cls, values: Sequence[Any]) -> Levels:
        plain = set(map(type, values)) <= {float, type(None)}
        floats = np.array(
            values if plain else [one if _is_number(one) else math.nan for one in values], float
        )
        other = np.flatnonzero(~np.isfinite(floats))
        numbers, codes = np.unique(np.where(np.isfinite(floats), floats, np.inf), return_inverse=True)
        numbers = numbers[np.isfinite(numbers)]
        shown: dict[str, str] = {}
        # By repr, since lists cannot be keys, and formatting each of ten thousand is slow.
        texts = [
            shown.get(known := repr(values[run])) or shown.setdefault(known, formatting.setting(values[run]))
            for run in other.tolist()
        ]
        places = {name: len(numbers) + place for place, name in enumerate(sorted(set(texts)))}
        codes[other] = [places[text] for text in texts]
        return cls(numbers, list(places), codes)

    def at(self, runs: Integers | Flags) -> Levels:
        return self if runs.dtype == bool and runs.all() else replace(self, codes=self.codes[runs])

    def show(self, code: int) -> str:
        if code >= len(self.numbers):
            return self.names[code - len(self.numbers)]
        value = float(self.numbers[code])
        return formatting.setting(int(value) if value.is_integer() and abs(value) < 1e15 else value)

    @property
    def counts(self) -> Integers:
        return np.bincount(self.codes, minlength=len(self.numbers) + len(self.names))

    @property
    def differing(self) -> int:
        """The runs that do not have its commonest value."""
        return len(self.codes) - int(self.counts.max(initial=0))

    @property
    def is_label(self) -> bool:
        """Text that is each run's own, such as a folder for its output, says nothing of other runs."""
        return not self.numbers.size and self.counts.max(initial=0) <= 1

    def moves_with(self, other: Levels) -> bool:
        """Whether each gives the other, as a batch size and the minibatch size that follows from it."""
        image = np.full(len(self.numbers) + len(self.names), -1)
        image[self.codes] = other.codes
        if not np.array_equal(image[self.codes], other.codes):
            return False
        image = image[image >= 0]
        if np.bincount(image).max(initial=0) > 1:
            return False
        # Numbers drawn at random give each other too, but in no order.
        steps = np.diff(image[: np.count_nonzero(self.counts[: len(self.numbers)])])
        return not other.numbers.size or bool((steps > 0).all() or (steps < 0).all())


def _is_number(value: Any) -> bool:
    return isinstance(value, float) or (type(value) is int and abs(value) < 10**300)


def ranks_of(values: Floats | Integers) -> Floats:
    """Between 0 and 1. Equal values share theirs."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (counts.cumsum() - counts / 2)[places] / len(values)
    return ranks
