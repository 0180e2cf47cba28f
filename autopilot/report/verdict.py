"""The head of a report: the verdict in a sentence, the two arms, and what casts doubt on them."""

from __future__ import annotations

from statistics import fmean

from autopilot.campaign import FINISHED
from autopilot.ledger import Arm
from autopilot.report.document import CAVEAT, GOOD, NOTE, Block, Paragraph, Table
from autopilot.report.evidence import Evidence
from autopilot.report.progress import span
from autopilot.wording import without_secrets
from lab import formatting


def sentence(evidence: Evidence) -> Paragraph:
    verdict, arms = evidence.verdict, evidence.arms
    if not any(trial.score is not None for trial in evidence.ledger.trials):
        ended = evidence.ledger.trials[0].state
        why = "the baseline has no score" if ended else "the baseline has not run to its end"
        return Paragraph(f"There is no result: {why}.", CAVEAT)
    numbers = _scores(evidence) if evidence.ledger.target is None else _times(evidence)
    if verdict.gain and not target_is_missed(evidence):
        unit = "" if evidence.ledger.target is None else " seconds"
        gain, *interval = verdict.gain
        sign = "+" * (gain > 0)
        numbers += f", a difference of {sign}{formatting.with_interval(gain, interval)}{unit}"
        if unit and any(None in arm.reached for arm in arms.values()):
            numbers += " with a penalty for each miss"
    elif len(arms) == 1 and len(evidence.ranked) > 1:
        numbers += ", and no other config ranks above it"
    joint = ", " if numbers.startswith("with ") else "; "
    return Paragraph(f"The result is {verdict.summary}{joint}{numbers}.", GOOD if verdict.improved else "")


def _scores(evidence: Evidence) -> str:
    (name, first), *others = evidence.arms.items()
    name = "finalist" if evidence.verdict.finalist else name
    if not all(arm.scores for arm in evidence.arms.values()):
        name, first = next(
            (pair for pair in evidence.arms.items() if pair[1].scores),
            ("search's leader", evidence.ledger.leader()),
        )
        others = []
    metric = f"{evidence.metric}{' (lower is better)' * (evidence.ledger.sign < 0)}"
    text = f"the {name}'s {metric} is {formatting.number(first.mean)}"
    if not others:
        return f"{text} on {_seeds(first)}"
    baseline = others[0][1]
    against = f"against the baseline's {formatting.number(baseline.mean)}"
    if evidence.verdict.gain:  # its summary has named both arms
        text = f"with {metric} {formatting.number(first.mean)}"
        against = f"against {formatting.number(baseline.mean)}"
    if len(first.scores) == len(baseline.scores):
        return f"{text} {against} on {_seeds(first)} each"
    return f"{text} on {_seeds(first)} {against} on {_seeds(baseline)}"


def _seeds(arm: Arm) -> str:
    return formatting.counted(len(arm.scores), "seed")


def times_of(arm: Arm) -> tuple[list[float], int]:
    """The seconds of the seeds that reached the target, and how many seeds ended."""
    return [seconds for seconds in arm.reached if seconds is not None], len(arm.reached) + arm.missing


def target_is_missed(evidence: Evidence) -> bool:
    """Whether there is a target, and no run of the campaign reached it."""
    ledger = evidence.ledger
    return ledger.target is not None and all(t.reached is None or t.score is None for t in ledger.trials)


def _times(evidence: Evidence) -> str:
    goal, said = f"{evidence.metric} {formatting.setting(evidence.ledger.target)}", {}
    if target_is_missed(evidence):
        return f"no run reached {goal}"
    for name, arm in evidence.arms.items():
        times, seeds = times_of(arm)
        share = f"{len(times)} of " * (len(times) < seeds) + formatting.counted(seeds, "seed")
        if seeds:
            said[name] = f"in {span(fmean(times))} on {share}" if times else f"on {share}"
    if evidence.verdict.gain and all(times_of(arm)[0] for arm in evidence.arms.values()):
        # Its summary has named both arms.
        return f"with {goal} reached {' against '.join(said.values())}".replace("against in ", "against ")
    clauses = [
        f"the {name} reached {'it' if n else goal} {how}" for n, (name, how) in enumerate(said.items())
    ]
    return ", and ".join(clauses) or f"no run of the test has been timed to {goal}"


def arms_table(evidence: Evidence, arms: dict[str, Arm]) -> Table:
    """With a target, the time to it stands before the score."""
    target, rows = evidence.ledger.target, []
    for name, arm in arms.items():
        times, seeds = times_of(arm)
        reached = span(fmean(times)) if times else "not reached" if seeds else "not run"
        reached += f" ({len(times)} of {seeds} seeds)" * (0 < len(times) < seeds)
        scored = len(arm.scores)
        score = "no score" if arm.mean is None else formatting.with_interval(arm.mean, arm.interval)
        basis = f"{scored} of {scored + arm.missing} scored" if arm.missing else str(scored)
        basis += ", by its episodes" * bool(scored == 1 and arm.interval)
        rows.append([name, *[reached] * (target is not None), score, basis])
    timed = [] if target is None else [f"mean time to {formatting.setting(target)}"]
    scores = evidence.metric + " [95% interval]" * any(arm.interval for arm in arms.values())
    return Table(["", *timed, scores, "seeds"], rows)


def _changes(evidence: Evidence) -> list[Table]:
    """What each arm had, since the test's baseline takes the finalist's steps and starting point."""
    if len(evidence.arms) < 2:
        return []
    (name, first), (_, second) = evidence.arms.items()
    sides = [
        without_secrets({key: arm.changes.get(key, evidence.baseline.get(key)) for key in first.changes})
        for arm in (second, first)
    ]
    rows = [
        [key.removeprefix("train."), *(evidence.quoted(formatting.setting(side[key]), 200) for side in sides)]
        for key in first.changes
    ]
    rows += [["code", "as it is", f"patch {first.patch}"]] if first.patch else []
    return [Table(["setting", "baseline", name], rows)]


def lead(evidence: Evidence) -> list[Block]:
    tables = [arms_table(evidence, evidence.arms), *_changes(evidence)] if evidence.ranked else []
    return [*tables, *caveats(evidence), *_ending(evidence)]


def caveats(evidence: Evidence) -> list[Paragraph]:
    verdict, arms, said = evidence.verdict, evidence.arms, []
    if verdict.finalist and not verdict.improved:
        said.append("The finalist has not passed the test, so the champion is the baseline.")
    if "leader" in arms:
        tried = formatting.counted(
            len({t.hyperparameter_key for t in evidence.ledger.trials if t.state}), "config"
        )
        said.append(f"The leader was picked from {tried} and has not been tested, so its lead may be luck.")
    if any(arm.missing and arm.scores for arm in arms.values()):
        said.append("A mean leaves out the seeds without a score, so it may flatter its config.")
    if evidence.ledger.target is not None and any(0 < len(t) < n for t, n in map(times_of, arms.values())):
        said.append("A mean time leaves out the seeds that did not reach the target, so it flatters too.")
    if verdict.improved and evidence.ledger.target is None and all(map(_is_constant, arms.values())):
        said.append(
            "No seed changed either score. If training ignores train.seed, each is one result, repeated."
        )
    if evidence.ranked and not evidence.validator.baseline.engine.evaluates:
        said.append("Scores are self-reported: the lab did not evaluate any policy.")
    for ended in evidence.campaign.accepted_changes:
        caveat = "scores from before and after may not be comparable, so the test uses none from before"
        said.append(f"The code that trains and scores changed after run {ended}: {caveat}.")
    return [Paragraph(text, CAVEAT) for text in said]


def _is_constant(arm: Arm) -> bool:
    return len(set(arm.scores)) == 1


def _ending(evidence: Evidence) -> list[Paragraph]:
    campaign = evidence.campaign
    ended = formatting.counted(sum(bool(trial.state) for trial in evidence.ledger.trials), "run")
    extent = ended + f" in {span(campaign.seconds)}" * bool(campaign.seconds)
    reason = evidence.quoted(campaign.reason).removeprefix(campaign.state)  # as in "stopped on request"
    text = f"The campaign {campaign.state} after {extent}"
    if reason:
        text += ("," if reason[0] == " " else ": ") + reason
    return [Paragraph(f"{text}.", NOTE if campaign.state == FINISHED else CAVEAT)]
