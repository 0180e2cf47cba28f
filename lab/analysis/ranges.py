"""The ranges of a setting's values that scored alike, for a sentence that sets them against each other."""

from __future__ import annotations

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from lab import formatting
from lab.analysis import ticks
from lab.analysis.levels import Floats, Integers, Levels, ranks_of

MAX_CUTS = 40
# A range with two ends has more ways to fit by chance, so it must do this much better than one with one.
TWO_ENDS = 1.15
# Among more values than a grid has, two neighbours often do well or badly together by chance.
GRID_VALUES, FEWEST_BETWEEN = 8, 3
# A side is cut again only if that explains this share of its ranks, and this many runs' worth of them.
SECOND_CUT_SHARE, SECOND_CUT_RUNS = 0.2, 5


class Range(NamedTuple):
    codes: Integers
    text: str


def ranges_of(levels: Levels, scores: Floats) -> list[Range]:
    """Two or three, best first, or none if there is but one value, or one score."""
    ranks = ranks_of(scores)
    if not (parts := _cut(levels, ranks)[1]):
        return []
    options, numbers = [], np.flatnonzero(levels.counts[: len(levels.numbers)])
    for place, part in enumerate(parts):
        runs = np.isin(levels.codes, part)
        share, halves = _cut(levels.at(runs), ranks_of(scores[runs]))
        three = [*halves, parts[1 - place]]
        unbroken = all(len(_stretches(one, numbers)) <= 1 for one in three)
        if unbroken and share >= max(SECOND_CUT_SHARE, SECOND_CUT_RUNS / runs.sum()):
            options.append((share * ranks[runs].var() * runs.sum(), three))
    parts = max(options, key=lambda option: option[0])[1] if options else parts
    parts.sort(key=lambda part: -ranks[np.isin(levels.codes, part)].mean())
    return [Range(part, _describe(levels, part, numbers)) for part in parts]


def _cut(levels: Levels, ranks: Floats) -> tuple[float, list[Integers]]:
    """The two sets of values that explain most of the ranks, after the share that they explain."""
    counts, runs = levels.counts, len(ranks)
    sums = np.bincount(levels.codes, ranks - ranks.mean(), len(counts))
    present = np.flatnonzero(counts)
    numbers, names = present[present < len(levels.numbers)], present[present >= len(levels.numbers)]
    ends = list(range(len(numbers) + 1))
    if len(numbers) > MAX_CUTS:
        values, below = levels.numbers[numbers], counts[numbers].cumsum()
        quantiles = values[np.searchsorted(below, np.linspace(0, below[-1], MAX_CUTS))].tolist()
        # At round numbers, which are short to say.
        cuts = [cut for pair in pairwise(quantiles) for cut in ticks.linear(*pair, most=2)]
        ends = sorted({0, *np.searchsorted(values, cuts, side="right").tolist(), len(numbers)})
    names = names[np.argsort(-sums[names] / counts[names], kind="stable")]
    # Each option is a slice of the numbers in their order, or of the names from the best down.
    order, count = np.concatenate([numbers, names]), len(numbers)
    options = [*combinations(ends, 2), *((count, count + 1 + place) for place in range(len(names)))]
    sizes, totals = (np.concatenate([[0], one[order].cumsum()]).tolist() for one in (counts, sums))
    strongest, chosen = 1e-12, None
    for start, stop in options:
        size, total = sizes[stop] - sizes[start], totals[stop] - totals[start]
        between = start > 0 and stop < count
        if between and count > GRID_VALUES and size < FEWEST_BETWEEN:
            continue
        handicap = TWO_ENDS if between else 1
        if size < runs and (gain := total**2 / size / (runs - size) / handicap) > strongest:
            strongest, chosen = gain, order[start:stop]
    if chosen is None:
        return 0.0, []
    return strongest / float(ranks.var()), [chosen, np.setdiff1d(present, chosen, assume_unique=True)]


def _stretches(codes: Integers, numbers: Integers) -> list[Integers]:
    """Their places among `numbers`, in unbroken stretches."""
    own = np.flatnonzero(np.isin(numbers, codes))
    return np.split(own, np.flatnonzero(np.diff(own) > 1) + 1) if own.size else []


def _describe(levels: Levels, codes: Integers, numbers: Integers) -> str:
    """As in `0.02 or less`, `0.1 to 0.3` and `adam or sgd`."""
    parts = []
    for stretch in _stretches(codes, numbers):
        low, high = (_short(levels, numbers, place, up) for place, up in ((stretch[0], -1), (stretch[-1], 1)))
        first, last = stretch[0] == 0, stretch[-1] == len(numbers) - 1
        if len(stretch) == 1:
            parts.append(levels.show(numbers[stretch[0]]))
        elif first == last:
            parts.append(f"{low} to {high}")
        else:
            parts.append(f"{high} or less" if first else f"{low} or more")
    parts += [levels.show(code) for code in codes[codes >= len(levels.numbers)]]
    if len(parts) > 3:
        return formatting.listed(parts, 60)
    return (", or " if any(" or " in part for part in parts) else " or ").join(parts)


def _short(levels: Levels, numbers: Integers, place: int, outward: int) -> str:
    """The end of a range, rounded outward as far as takes in no other run."""
    exact, value = levels.show(numbers[place]), float(levels.numbers[numbers[place]])
    if len(exact) <= 7:
        return exact
    beyond = place + outward
    limit = levels.numbers[numbers[beyond]] if 0 <= beyond < len(numbers) else outward * np.inf
    for digits in range(2, 15):
        context = Context(prec=digits, rounding=ROUND_CEILING if outward > 0 else ROUND_FLOOR)
        if outward * (limit - (rounded := float(context.plus(Decimal(repr(value)))))) > 0:
            return formatting.setting(rounded)
    return exact
