"""When to stop a look: a new setting that trains on only while it keeps up with the others.

This is successive halving by stopping, so no run has to resume, and each keeps its own schedule.
"""

from __future__ import annotations

from statistics import fmean, median

from autopilot.curves import Curve
from autopilot.ledger import REPEAT, Ledger, Trial

RUNGS = ((0.4, 0.2), (0.6, 0.1))
"""At each share of its steps, a look goes on if it is in that top share of all the settings."""
WINDOW = 0.2
"""A curve's level is its mean over this share of the steps."""
RISEN = 0.05
"""Until some run is ahead by this share of what the leader gains, differences are taken for noise."""
TOO_SLOW = 2.0
"""With a target, a look ends at this many times the best time to it."""


def record_end(ledger: Ledger, trial: Trial, curve: Curve, steps: float) -> None:
    """Notes what the search needs of a whole run's curve."""
    _record_levels(trial, curve, steps)
    if not curve or trial.score is None:
        return
    # A knob may have made it longer than it was taken to be.
    tenths = [ledger.sign * value for value in _last_tenths(curve, 1.0, max(steps, curve[-1][0]))]
    if tenths not in (sorted(tenths), sorted(tenths, reverse=True)):
        # Bad luck lifts no score above what the run ever showed.
        lift = max(0.0, max(tenths) - ledger.sign * trial.score)
        trial.luck = ledger.sign * max((tenths[-1] - fmean(tenths)) / 2, -lift)


def _last_tenths(curve: Curve, share: float, steps: float) -> list[float]:
    return [level(curve, share - back / 10, steps, 0.1) for back in (3, 2, 1, 0)]


def _record_levels(trial: Trial, curve: Curve, steps: float) -> None:
    """Notes the level at each rung that the curve has newly passed."""
    for share, _ in RUNGS[len(trial.levels) :]:
        if curve and curve[-1][0] >= share * steps * (1 - 1e-9):
            trial.levels.append(level(curve, share, steps))


def level(curve: Curve, share: float, steps: float, width: float = WINDOW) -> float:
    start, end = ((edge + 1e-9) * steps for edge in (share - width, share))
    window = [value for step, value in curve if start < step <= end]
    return fmean(window) if window else min(curve, key=lambda point: abs(point[0] - end))[1]


def judge(ledger: Ledger, trial: Trial, curve: Curve, steps: float, seconds: float = 0.0) -> bool:
    """Whether to stop it, having trained for `seconds`. If so, notes where it stood."""
    passed = len(trial.levels)
    _record_levels(trial, curve, steps)
    if times := [other.reached for other in ledger.searched if other.reached is not None and other.rank]:
        if curve and trial.reached is None and seconds > TOO_SLOW * min(times):
            trial.stop_at = curve[-1][0] / steps
            trial.early_score = level(curve, trial.stop_at, steps)
    elif trial.reached is None and len(trial.levels) > passed and _is_behind(ledger, trial, curve, steps):
        trial.stop_at, trial.early_score = RUNGS[len(trial.levels) - 1][0], trial.levels[-1]
    return trial.stop_at is not None


def _is_behind(ledger: Ledger, trial: Trial, curve: Curve, steps: float) -> bool:
    rung, sign = len(trial.levels) - 1, ledger.sign
    settings = [other for other in ledger.searched if other.role != REPEAT and (other.levels or other.state)]
    peers = [other for other in settings if len(other.levels) > rung]
    leader = max((other for other in peers if other.rank), key=lambda other: other.rank or [], default=None)
    own, levels = sign * trial.levels[rung], [sign * other.levels[rung] for other in peers]
    # However slowly the best run so far began, one that begins as well is given its chance.
    if leader is None or own >= sign * leader.levels[rung]:
        return False
    share, kept = RUNGS[rung]
    goal, typical = sign * (leader.score or 0.0), median(levels)
    if max(levels) - min(typical, own) < RISEN * (goal - typical):
        return False
    if _is_catching_up([sign * value for value in _last_tenths(curve, share, steps)], share, goal):
        return False
    return sum(other > own for other in levels) >= kept * len(settings)


def _is_catching_up(tenths: list[float], share: float, goal: float) -> bool:
    """Whether it has just taken off, or climbs steadily at a pace that would get it to the goal."""
    *earlier, last = tenths
    if last - max(earlier) > 2 * (max(earlier) - min(earlier)):
        return True
    pace = (last - tenths[-3]) / 0.2
    return tenths == sorted(tenths) and last + pace * (1 - share) >= goal
