"""What to try next, where a campaign gives evidence for it. Settings are checked before they are offered."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import count, islice
from typing import Any

import numpy as np

from autopilot.campaign import FINISHED
from autopilot.ledger import FEWEST_SEEDS, SEED, STEPS
from autopilot.report.document import Block, Code, Heading, Paragraph
from autopilot.report.effects import Ranking
from autopilot.report.evidence import Evidence
from autopilot.report.learning import Learning
from autopilot.report.verdict import target_is_missed
from engines.settings import Key
from lab import formatting
from lab.analysis import reach, welch
from lab.analysis.bands import thinned
from lab.analysis.series import COUNT, TOTAL, Series
from lab.config.recipes import Recipe, load_recipe
from lab.scheduling.drafts import as_text
from lab.scheduling.placement import resolve_on
from lab.store import secrets

IDEAS, MAX_EDGES = 3, 2
# Shares of a range. A setting whose effect is unclear must lie nearer its end, as chance puts many there.
EDGE, EDGE_IF_UNCLEAR = 0.1, 0.03
# The share of a curve's whole rise that its last fifth must add. A straight line adds a quarter.
STILL_RISING, PARTS = 0.1, 5
# Settings this near the best, as a share of the scores' range, tie with it.
TIE, MIN_TIED = 0.01, 3
# Of the whole rise. The quickest way to a lower target may well end at a worse score.
TARGET_SHARE = 0.95


def go_on(evidence: Evidence) -> list[Block]:
    campaign, baseline = evidence.campaign, evidence.ledger.trials[0]
    if campaign.state == FINISHED:
        return []
    command = evidence.command("autopilot", "--continue", campaign.id)
    if baseline.state and baseline.score is None:
        return _step("Mend the baseline", "The campaign then tries it again:", command)
    return _step("Finish the campaign", "It picks up where it left off:", command)


def more_time(evidence: Evidence) -> list[Block]:
    campaign, ledger = evidence.campaign, evidence.ledger
    unsearched = len(ledger.trials) == 1 and ledger.room != 0
    untested = ledger.tests and ledger.challenger()
    if not campaign.can_take_more_time or not (ledger.pending or unsearched or untested):
        return []
    # Enough for a test, and as many runs again.
    runs = 4 * (ledger.confirm or FEWEST_SEEDS)
    more = math.ceil(runs / campaign.slots) * (campaign.budget.run_seconds or campaign.seconds)
    limit = max(campaign.seconds + more, 2 * (campaign.plan.max_seconds or 0))
    command = evidence.command("autopilot", "--continue", campaign.id, *_max_time(60 * math.ceil(limit / 60)))
    return _step(
        "Give it more time", "Its time was too short. This limit includes what it has used:", command
    )


def drop_target(evidence: Evidence) -> list[Block]:
    if not target_is_missed(evidence) or evidence.campaign.state != FINISHED:
        return []
    best = max((arm.mean for arm in evidence.ranked), key=lambda mean: evidence.ledger.sign * (mean or 0))
    text = (
        f"No run reached {formatting.setting(evidence.ledger.target)}, and the best config scored "
        f"{formatting.number(best)}. Without a target, a gain in score can be confirmed:"
    )
    return _step("Seek a better score first", text, _campaign_command(evidence))


def more_seeds(evidence: Evidence) -> list[Block]:
    """On fresh seeds alone: adding to those that raised the question would favour a lucky lead."""
    verdict, ledger = evidence.verdict, evidence.ledger
    if verdict.improved or len(evidence.arms) < 2 or ledger.target is not None or go_on(evidence):
        return []
    first, second = evidence.arms.values()
    runs = [found[0].id for arm in (first, second) if (found := evidence.runs_of(arm))]
    if len(runs) < 2 or first.missing or ledger.sign * ((first.mean or 0) - (second.mean or 0)) <= 0:
        return []
    if not verdict.gain:
        title, seeds = f"Test the {next(iter(evidence.arms))}", FEWEST_SEEDS
        text = f"It is ahead so far. This trains it and the baseline on {seeds} fresh seeds each:"
    elif more := welch.seeds_needed(welch.Sample.of(first.scores), welch.Sample.of(second.scores)):
        title, seeds = "Settle the near miss", len(first.scores) + more[0]
        text = f"If the finalist's lead is real, {seeds} fresh seeds an arm would likely make it clear:"
    else:
        most = len(first.scores) + welch.MAX_MORE_SEEDS
        text = f"It is ahead, but by so little that {most} seeds an arm would not likely make that clear."
        return [Heading("Let the finalist go"), Paragraph(text)]
    group = f"retest-{formatting.short_id(evidence.campaign.id)}"
    used = {evidence.baseline.get(SEED), *(trial.changes.get(SEED) for trial in ledger.trials)}
    fresh = islice((str(seed) for seed in count(1001) if seed not in used), seeds)
    loop = [f"for seed in {' '.join(fresh)}; do"]
    loop += [
        f"  {evidence.command('rerun', run, '--group', group, '--detach')} --set {SEED}=$seed" for run in runs
    ]
    after = [evidence.command(verb, group) for verb in ("wait", "compare")]
    return _step(title, text, "\n".join([*loop, "done", *after]))


def wider_ranges(evidence: Evidence, rankings: list[Ranking]) -> list[Block]:
    clear = {effect.key for ranking in rankings for effect in ranking.clear}
    changes, steps = evidence.verdict.champion.changes, []
    for name in sorted(changes, key=lambda name: name not in clear):
        key, value = evidence.validator.baseline.keys.get(name), changes[name]
        if (
            not key
            or key.choices
            or not key.search
            or type(value) not in (int, float)
            or secrets.in_config({name: value})
        ):
            continue
        low, high = key.search
        scale = math.log if key.log else float
        if not low <= value <= high or low == high:
            continue
        place = (scale(value) - scale(low)) / (scale(high) - scale(low))
        if min(place, 1 - place) > (EDGE if name in clear else EDGE_IF_UNCLEAR):
            continue
        if knob := _widened(evidence, key, upwards=place > 0.5):
            side, ends = "top" if place > 0.5 else "bottom", " to ".join(map(formatting.setting, key.search))
            text = f"At {formatting.setting(value)}, it is near the {side} of the range searched, {ends}. "
            text += (
                "Its effect is clear." if name in clear else "Its effect is unclear, so that may be chance."
            )
            target = evidence.ledger.target
            same_goal = [] if target is None else [f"--target={as_text(target)}"]
            command = _campaign_command(evidence, "--knob", knob, *same_goal)
            steps.append(_step(f"Widen the range of {name}", text, command))
    return [block for step in steps[:MAX_EDGES] for block in step]


def _widened(evidence: Evidence, key: Key, upwards: bool) -> str | None:
    """By half. It never passes 0 or 1, beyond which rates, shares and counts seldom mean anything."""
    low, high = key.search
    if upwards:
        end = high * math.sqrt(high / low) if key.log else high + (high - low) / 2
        end = min(end, (high + 1) / 2) if high <= 1 else end
        end = min(end, key.high) if key.high is not None and key.high > high else end
    else:
        end = low / math.sqrt(high / low) if key.log else low - (high - low) / 2
        end = max(end, 1 if low >= 1 else low / 2) if low >= 0 and (low >= 1 or not key.log) else end
        end = max(end, key.low) if key.low is not None and key.low < low else end
    old = high if upwards else low
    # As few digits as keep it near.
    end = next(
        near for n in range(1, 18) if abs((near := float(f"{end:.{n}g}")) - end) <= abs(end - old) / 10
    )
    end = round(end) if key.kind is int else end
    low, high = (low, end) if upwards else (end, high)
    knob = {"min": low, "max": high, "log": key.log}
    if end == old or not _is_valid(evidence, _champion(evidence).with_knobs({key.name: knob})):
        return None
    return f"{key.name}={as_text(low)}..{as_text(high)}{':log' * key.log}"


def longer_training(evidence: Evidence, learning: Learning) -> list[Block]:
    name, champion = _champions_name(evidence), evidence.verdict.champion
    steps = champion.changes.get(STEPS, evidence.baseline.get(STEPS))
    parts = [_in_parts(series) for series in learning.of(name, learning.metric)]
    # A script's config may state its length without deciding it.
    if (words := evidence.baseline.get("command")) and not any(f"{{{STEPS}}}" in word for word in words):
        return []
    if not isinstance(steps, int) or not parts or any(len(one) < PARTS for one in parts):
        return []
    means = np.mean(parts, axis=0)
    gains = evidence.ledger.sign * np.diff(parts, axis=1)
    # A seed or two must have gained all along, or their last gain may be noise.
    steady = (gains[:, -1] > 0).all() and (len(parts) > 2 or (gains >= 0).all())
    rise = gains.sum(axis=1).mean()
    if (
        not steady
        or rise <= 0
        or gains[:, -1].mean() < STILL_RISING * rise
        or evidence.ledger.target is not None
    ):
        return []
    before, last = (formatting.number(float(mean)) for mean in means[-2:])
    text = f"The {name}'s curve was still improving: its last two fifths averaged {before}, then {last}."
    command = _run_command(evidence, {STEPS: 2 * steps})
    return _step("Train for longer", text, command) if command else []


def _in_parts(series: Series) -> list[float]:
    buckets = thinned(series.buckets, PARTS)
    return list(buckets[TOTAL] / buckets[COUNT])


def seek_speed(evidence: Evidence, learning: Learning) -> list[Block]:
    ledger, name = evidence.ledger, _champions_name(evidence)
    curves = learning.of(name, learning.evaluated) or learning.of(name, learning.metric)
    means = [arm.mean for arm in evidence.ranked if arm.mean is not None]
    if ledger.target is not None or not means or not curves:
        return []
    best = max(means, key=lambda mean: ledger.sign * mean)
    # Against how far training moves the score, as one diverged run would make all others seem to tie.
    start = float(np.mean([_in_parts(series)[0] for series in learning.of(name, learning.metric) or curves]))
    tied = sum(abs(mean - best) <= TIE * ledger.sign * (best - start) for mean in means)
    # Few evaluations may all have come after the rise, which the training metric then still shows.
    both = curves, learning.of(name, learning.metric)
    scores = (reach.default_score(one, ledger.sign, TARGET_SHARE) for one in both)
    target = next((score for score in scores if score is not None), None)
    if target is None or tied < max(MIN_TIED, len(means) / 5):
        return []
    text = (
        f"{tied:,} of {len(means):,} configs scored {formatting.number(best)} or nearly, so the score "
        f"no longer tells them apart. This seeks the quickest way to {formatting.setting(target)}:"
    )
    return _step("Seek speed", text, _campaign_command(evidence, f"--target={formatting.setting(target)}"))


def search_ideas(evidence: Evidence) -> list[Block]:
    from autopilot.proposers.search import suggestions  # Optuna is slow to load

    if len(evidence.ranked) < 2:
        return []
    champion, commands = evidence.verdict.champion.changes, []
    for trial in suggestions(evidence.validator, IDEAS):
        # An idea is a change to the baseline, so what the champion changed and it does not goes back.
        values = {
            name: evidence.baseline.get(name) for name in champion if "autopilot." not in name
        } | trial.changes
        changes = {name: value for name, value in values.items() if value != champion.get(name, ...)}
        if changes and (command := _run_command(evidence, changes)):
            commands.append(command)
    text = "The search would have tried these next. They are guesses, and have not been run:"
    return _step("Try the search's next ideas", text, "\n".join(commands)) if commands else []


def _step(title: str, text: str, command: str) -> list[Block]:
    return [Heading(title), Paragraph(text), Code(command)]


def _champions_name(evidence: Evidence) -> str:
    return next((name for name in ("champion", "leader") if name in evidence.arms), "baseline")


def _champion(evidence: Evidence) -> Recipe:
    return load_recipe(evidence.validator.workspace, str(evidence.config_file))


def _is_valid(evidence: Evidence, recipe: Recipe) -> bool:
    return resolve_on(evidence.validator.workspace, recipe, evidence.campaign.plan.on).ok


def _run_command(evidence: Evidence, values: Mapping[str, Any]) -> str | None:
    typed = {name: "null" if value is None else as_text(value) for name, value in values.items()}
    if secrets.in_config(values) or not _is_valid(evidence, _champion(evidence).setting(typed)):
        return None
    sets = [word for name, text in typed.items() for word in ("--set", f"{name}={text}")]
    return evidence.training_command("run", *sets)


def _campaign_command(evidence: Evidence, *flags: str) -> str:
    """From the champion, with the limits that this campaign had."""
    plan, runs = evidence.campaign.plan, evidence.ledger.runs
    limits = ["--runs", str(runs)] if runs else []
    limits += _max_time(plan.max_seconds) if plan.max_seconds else []
    limits += ["--max-steps", str(plan.max_steps)] if plan.max_steps else []
    return evidence.training_command("autopilot", *flags, *limits)


def _max_time(seconds: float) -> list[str]:
    unit, letter = next(
        pair for pair in ((3600, "h"), (60, "m"), (1, "s")) if math.ceil(seconds) % pair[0] == 0
    )
    return ["--max-time", f"{math.ceil(seconds) // unit}{letter}"]
