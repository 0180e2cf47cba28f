"""A campaign's trials as the marks of a chart, with the best so far. It reads the ledger alone."""

from __future__ import annotations

import math

import numpy as np

from autopilot import ledger as roles
from autopilot.campaign import Campaign
from autopilot.confirmation import Confirmation
from autopilot.ledger import Trial
from autopilot.report.document import (
    BASELINE,
    CONTROL,
    EARLY,
    FAILED,
    FINALIST,
    REPEAT,
    SEARCH,
    Mark,
    Trials,
)
from lab import formatting
from lab.analysis import scatter, ticks
from lab.store import run as states

KINDS = {roles.BASELINE: BASELINE, roles.REPEAT: REPEAT, roles.FINALIST: FINALIST, roles.CONTROL: CONTROL}
LOG_RATIO = 1000
# A search's run that lies this many times further off than most would flatten all the others.
FAR_OFF = 5


def span(seconds: float) -> str:
    """A length of time, as in 4.2s or 1h5m20s."""
    return ticks.time_labels([round(seconds, 1) if seconds < 60 else round(seconds)])[0]


def kind_of(trial: Trial) -> str:
    if trial.score is None:
        if trial.state in (states.FAILED, states.LOST, states.FINISHED):
            return FAILED
        if trial.state and trial.role in (roles.LOOK, roles.SEARCH):
            return EARLY
    return KINDS.get(trial.role, SEARCH)


def describe_result(trial: Trial, target: float | None) -> str:
    if trial.state is None:
        return "unfinished" if trial.run_id or trial.interrupted else "not run"
    if trial.score is not None:
        text = formatting.number(trial.score)
    elif trial.state == states.STOPPED and trial.early_score is not None:
        text = f"{formatting.number(trial.early_score)} when stopped"
    else:
        text = "no score" if trial.state == states.FINISHED else trial.state
    if target is None or kind_of(trial) == FAILED:
        return text
    return f"{'not reached' if trial.reached is None else span(trial.reached)}; {text}"


def chart_of(campaign: Campaign, by_time: bool = True) -> Trials:
    """By time only if every trial has one, which those of earlier releases do not."""
    ledger, metric = campaign.ledger, campaign.metric or "score"
    ended = [(number, trial) for number, trial in enumerate(ledger.trials, 1) if trial.state]
    by_time = by_time and all(trial.ended_at is not None for _, trial in ended)
    sign, target = ledger.sign if ledger.target is None else -1, ledger.target
    marks, results = [], []
    for number, trial in ended:
        kind, result = kind_of(trial), trial.score if target is None else trial.reached
        x = float(trial.ended_at or 0) if by_time else number
        y = trial.early_score if kind == EARLY and target is None else result
        y = y if y is not None and math.isfinite(y) else None
        label = f"{number} {trial.role}: {describe_result(trial, target)}"
        marks.append(Mark(number, kind, x, y, "none" if target is None else "missed", label))
        if result is not None and trial.score is not None and kind not in (FINALIST, CONTROL):
            results.append((x, result))
    best: list[tuple[float, float]] = []
    for x, result in sorted(results):
        if not best or sign * result > sign * best[-1][1]:
            best.append((x, result))

    heights = np.array([mark.y for mark in marks if mark.y is not None])
    log = bool((heights > 0).all()) and scatter.suits_log(heights, LOG_RATIO)
    if not log:
        _set_aside_the_far_off(marks, sign, best)
    verdict = Confirmation(ledger).verdict()
    tested = verdict.gain or (verdict.finalist and campaign.state == states.FINISHED)
    whose, arm = ("champion", verdict.champion) if tested else ("leader", ledger.leader())
    levels = _within_reach(arm.interval or [], marks, log) if target is None else []
    what = metric if target is None else f"seconds to {metric} {formatting.setting(target)}"
    title = f"{what}{' (log)' * log} by {'time' if by_time else 'run'}"
    return Trials(title, marks, best, levels, f"{whose}'s interval", by_time, log)


def _set_aside_the_far_off(marks: list[Mark], sign: int, best: list[tuple[float, float]]) -> None:
    merits = sorted(sign * mark.y for mark in marks if mark.y is not None)
    if not merits or (spread := merits[-1] - (usual := merits[len(merits) // 10])) <= 0:
        return
    on_the_line = {y for _, y in best}
    for mark in marks:
        far = mark.y is not None and sign * mark.y < usual - FAR_OFF * spread
        if far and mark.kind in (EARLY, SEARCH) and mark.y not in on_the_line:
            mark.y, mark.aside = None, "worse"


def _within_reach(interval: list[float], marks: list[Mark], log: bool) -> list[float]:
    """The interval of two seeds can be so wide that the trials would shrink to a line inside it."""
    heights = [mark.y for mark in marks if mark.y is not None]
    if not heights or not interval or not interval[0] < interval[1] or (log and interval[0] <= 0):
        return []
    low, high = min(heights), max(heights)
    room = (high - low) / 2 or math.inf
    return list(interval) if low - room <= interval[0] and interval[1] <= high + room else []
