"""Which settings matter: the share of the variance of the scores' ranks that each explains.

Where runs differ in one setting alone, as in a grid, they are compared with each other and every seed is
evidence. Otherwise the seeds of a config count as one result, since they share all its other settings too.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lab.analysis.levels import Flags, Floats, Integers, Levels, ranks_of
from lab.analysis.rank_fit import Fit, Test

CLEAR, UNCLEAR, FOLLOWS, TOO_FEW = "clear", "unclear", "follows", "too few"
FALSE_CLAIMS = 0.05
# With fewer independent results than this, finding nothing says nothing.
ENOUGH = 10
MIN_DIFFERING = 3
# With more configs than this, comparing them tells as much as matching their runs, and sooner.
FEW_CONFIGS = 64
# Only one setting can explain this share of the scores themselves, so it needs no allowance for the others.
PLAIN = 0.9


@dataclass(frozen=True)
class Effect:
    key: str
    verdict: str
    share: float = 0.0
    """Of the variance, beyond chance and beyond the stronger settings that are clear."""
    alone: float = 0.0
    """The same, if no stronger setting is allowed for."""
    follows: str | None = None
    """The stronger setting that accounts for what this one seems to do."""
    confounded: tuple[str, ...] = ()
    """The settings that these runs cannot tell it from."""


def rank_settings(settings: Mapping[str, Levels], scores: Floats) -> list[Effect]:
    """Strongest first. Each score is of one seed, higher is better, and minus infinity is a failure."""
    telling = {key: levels for key, levels in settings.items() if not levels.is_label}
    twins = _twins(telling)
    found = _effects({key: telling[key] for key in twins}, scores) if twins else []
    effects = []
    for effect in sorted(found, key=lambda effect: (effect.verdict != CLEAR, -effect.share)):
        share, alone = max(0.0, effect.share), max(0.0, effect.alone)
        for key in twins[effect.key]:
            others = [twin for one in (effect.key, *effect.confounded) for twin in twins[one] if twin != key]
            effects.append(replace(effect, key=key, share=share, alone=alone, confounded=tuple(others)))
    ranked = {effect.key for effect in effects}
    return effects + [Effect(key, TOO_FEW) for key in settings if key not in ranked]


def _twins(settings: Mapping[str, Levels]) -> dict[str, list[str]]:
    """Gathers the settings that only ever change together, under the first that has numbers."""
    twins: dict[str, list[str]] = {}
    for key in sorted(settings, key=lambda key: not settings[key].numbers.size):
        first = next((first for first in twins if settings[first].moves_with(settings[key])), key)
        twins.setdefault(first, []).append(key)
    return twins


class _Matched(NamedTuple):
    """The runs that have others which differ from them in one setting alone."""

    key: str
    used: Flags
    levels: Levels
    strata: Integers

    def test(self, values: Floats, within: bool = False) -> Test:
        fit = Fit.of({self.key: self.levels}, values[self.used], self.strata, within)
        return replace(fit, total=float(values.var() * len(values))).test(self.key)


def _effects(settings: dict[str, Levels], scores: Floats) -> list[Effect]:
    configs = _groups(list(settings.values()), len(scores))
    one_of_each = np.unique(configs, return_index=True)[1]
    tested = [key for key, levels in settings.items() if levels.differing >= MIN_DIFFERING]
    matched, results = [], dict.fromkeys(tested, len(one_of_each))
    for key in tested if len(one_of_each) <= FEW_CONFIGS else ():
        alike = _groups([levels for other, levels in settings.items() if other != key], len(scores))
        used = np.bincount(alike[one_of_each])[alike] > 1
        levels = settings[key].at(used)
        if used.sum() >= len(one_of_each) / 2 and levels.differing >= MIN_DIFFERING:
            matched.append(_Matched(key, used, levels, np.unique(alike[used], return_inverse=True)[1]))
            results[key] = int(used.sum())
    # The two kinds of test divide the chance of a false claim by their numbers of settings.
    risk = FALSE_CLAIMS * len(matched) / max(1, len(tested))
    found = _compare_matched(matched, scores, risk) if matched else []
    if len(matched) < len(tested):
        given = [effect.key for effect in found if effect.verdict == CLEAR]
        idle = {effect.key for effect in found if effect.verdict != CLEAR}
        rest = {key: settings[key].at(one_of_each) for key in tested if key not in idle}
        means = np.bincount(configs, ranks_of(scores)) / np.bincount(configs)
        found += _stepwise(Fit.of(rest, means), given, FALSE_CLAIMS - risk)
    return [effect for effect in found if effect.verdict != UNCLEAR or results[effect.key] >= ENOUGH]


def _compare_matched(matched: list[_Matched], scores: Floats, risk: float) -> list[Effect]:
    ranks = ranks_of(scores)
    tests = {one.key: one.test(ranks) for one in matched}
    clear = _clear(tests, risk)
    first, *weaker = sorted(matched, key=lambda one: -tests[one.key].share)
    # A strong setting leaves the others little room among the ranks, where chance looks like order.
    for one in weaker:
        if one.key in clear and not _clear({one.key: one.test(ranks, within=True)}, FALSE_CLAIMS):
            clear.remove(one.key)
    # Ranks hide how far apart scores are, which in a small grid is most of the evidence.
    if first.key not in clear and (finite := scores[np.isfinite(scores)]).any():
        plain = first.test(np.maximum(scores, finite.min()) / np.abs(finite).max())
        clear += _clear({first.key: plain}, FALSE_CLAIMS) if plain.share >= PLAIN else []
    return [
        Effect(key, CLEAR if key in clear else UNCLEAR, one.share, one.share) for key, one in tests.items()
    ]


def _groups(settings: list[Levels], size: int) -> Integers:
    """The same number for the runs that agree in all these settings."""
    groups = np.zeros(size, np.intp)
    for levels in settings:
        groups = np.unique(groups * len(levels.counts) + levels.codes, return_inverse=True)[1]
    return groups


def _clear(tests: Mapping[str, Test], risk: float) -> list[str]:
    """Those that beat the strongest of all in nearly every shuffle, which allows for their number."""
    if not tests:
        return []
    orders = min(len(test.strength) for test in tests.values())
    by_chance = np.max([test.strength[1:orders] for test in tests.values()], axis=0)
    # A shuffle that ties counts against it, whatever rounding makes of the two.
    beaten = {key: np.count_nonzero(by_chance >= test.strength[0] - 1e-3) for key, test in tests.items()}
    return [key for key in tests if (1 + beaten[key]) / orders <= risk]


def _stepwise(start: Fit, given: list[str], risk: float) -> list[Effect]:
    """Takes the strongest clear setting, and tests the others on what it leaves, until none is clear."""
    alone = {key: start.test(key) for key in start.blocks if key not in given}
    fit, taken = start, list(given)
    for key in given:
        fit = fit.without(key)
    tests = {key: fit.test(key) for key in alone} if given else alone
    found: dict[str, Effect] = {}
    while clear := _clear(tests, risk):
        key = max(clear, key=lambda key: tests[key].share)
        rest = fit.without(key)
        after = {other: rest.test(other) for other in tests if other != key}
        displaced = [other for other in clear if other != key and after[other].share < tests[other].share / 2]
        rivals = [one for one in displaced if not _clear({key: fit.without(one).test(key)}, FALSE_CLAIMS)]
        found[key] = Effect(key, CLEAR, tests[key].share, alone[key].share, confounded=tuple(rivals))
        fit, tests, taken = rest, after, [*taken, key]
    seeming = _clear(alone, risk)
    for key, test in tests.items():
        rivals = [other for other in taken if other in found and key in found[other].confounded]
        found[key] = Effect(key, UNCLEAR, test.share, alone[key].share)
        if rivals or (taken and key in seeming and test.share < alone[key].share / 2):
            stronger = min(rivals or taken, key=lambda other: start.without(other).test(key).share)
            found[key] = replace(found[key], verdict=FOLLOWS, follows=stronger, confounded=tuple(rivals))
    return list(found.values())
