"""What mattered in a campaign's search, measured as `lab impact` and the cockpit measure it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from autopilot.ledger import LOOK, STEPS, Trial
from autopilot.report.document import CAVEAT, FAILED, NOTE, Block, Heading, Paragraph, Table
from autopilot.report.evidence import Evidence
from autopilot.report.progress import kind_of
from lab import formatting
from lab.analysis.importance import CLEAR, ENOUGH, TOO_FEW, Effect
from lab.query.impact import UNRANKED, Impact, Results
from lab.query.rows import Rows
from lab.store import secrets

MAX_SETTINGS, MAX_LESSONS = 12, 3


@dataclass(frozen=True)
class Ranking:
    """Of runs whose results compare."""

    title: str
    impact: Impact
    effects: list[Effect]
    removed: int

    @property
    def clear(self) -> list[Effect]:
        return [effect for effect in self.effects if effect.verdict == CLEAR]


def rankings(evidence: Evidence) -> list[Ranking]:
    """Of the whole runs, and apart from them of the looks: a score and an early one do not compare."""
    ledger, rows = evidence.ledger, Rows(evidence.catalog)

    def rank(
        title: str, trials: list[Trial], result: Callable[[Trial], float | None], like: Results
    ) -> Ranking | None:
        there = [trial for trial in trials if evidence.run(trial.run_id) and trial.run_id in rows]
        if not there:
            return None
        by_run = {trial.run_id or "": math.nan if (got := result(trial)) is None else got for trial in there}
        impact = Impact([rows[run_id] for run_id in by_run], like._replace(by_run=by_run))
        hidden = {key for row in impact.rows for key in secrets.in_config(row.facts.settings)}
        effects = [one for one in impact.effects if one.verdict != UNRANKED and one.key not in hidden]
        return Ranking(title, impact, effects, len(trials) - len(there))

    whole = [t for t in ledger.searched if t.score is not None or (kind_of(t) == FAILED and t.role != LOOK)]
    if ledger.target is None:
        found = [rank("Whole runs", whole, lambda trial: trial.score, Results("score", ledger.sign, {}))]
    else:
        like = Results("time in seconds", -1, {}, "missed the target")
        found = [rank("Whole runs, by their time to the target", whole, lambda trial: trial.reached, like)]
    if looks := _alike_looks(ledger.searched):
        title = f"Brief looks, by where their curves stood after {looks[0].stop_at or 0:.0%} of the steps"
        found.append(
            rank(title, looks, lambda trial: trial.early_score, Results("early score", ledger.sign, {}))
        )
    return [ranking for ranking in found if ranking]


def _alike_looks(trials: list[Trial]) -> list[Trial]:
    """The most that had the same length and the same start."""
    groups: dict[object, list[Trial]] = {}
    for trial in trials:
        if trial.role == LOOK and trial.state and (trial.early_score is not None or kind_of(trial) == FAILED):
            length = trial.stop_at, trial.changes.get(STEPS), trial.parent_checkpoint
            groups.setdefault(length, []).append(trial)
    return max(groups.values(), key=len, default=[])


def section(evidence: Evidence, found: list[Ranking]) -> list[Block]:
    if not found or not evidence.ranked:
        return (
            [Paragraph("There is nothing to tell it from: the search's runs were removed.")]
            if evidence.ranked
            else []
        )
    blocks: list[Block] = []
    for ranking in found:
        titled = len(found) > 1 or evidence.ledger.target is not None or ranking.impact.metric != "score"
        blocks += [*[Heading(ranking.title)] * titled, *_describe(ranking)]
    if any(isinstance(block, Table) for block in blocks):
        text = (
            "From single runs of the search, so these are hints, not results. A share is how much of the "
            "variance of the results' ranks a setting explains, beyond chance and beyond the stronger ones."
        )
        if any(trial.role == LOOK or trial.early_score is not None for trial in evidence.ledger.searched):
            text += " Whole runs are mostly of promising settings, which hides what ruins a run."
            text += " What leads early need not lead at the end." * (len(found) > 1)
        blocks.append(Paragraph(text, NOTE))
    return blocks


def _describe(ranking: Ranking) -> list[Block]:
    impact, effects = ranking.impact, ranking.effects
    runs = formatting.counted(int(impact.counted.sum()), "run")
    notes = [*impact.notes(), *[f"{ranking.removed:,} removed, and left out"] * bool(ranking.removed)]
    noted = f" ({'; '.join(notes)})" if notes else ""
    if all(effect.verdict == TOO_FEW for effect in effects):
        if impact.counted.sum() >= ENOUGH:
            return [Paragraph(impact.lesson(effects[0].key if effects else None))]
        return [Paragraph(f"Too few to tell what matters: {runs}{noted}, where it takes about {ENOUGH}.")]
    lessons = [impact.lesson(effect.key) for effect in ranking.clear[:MAX_LESSONS] or effects[:1]]
    if len(set(impact.values[impact.counted & ~impact.failed])) == 1 and not impact.failed.any():
        return [Paragraph(f"{lessons[0]} So no setting made a difference in these {runs}.")]
    shown = effects[:MAX_SETTINGS]
    rows = [
        [impact.keys.label(one.key), impact.share(one), impact.verdict(one), impact.tried(one)]
        for one in shown
    ]
    table = Table(["setting", "share", "effect", "tried"], rows, prose=1, bars=[one.share for one in shown])
    more = f" {formatting.counted(len(effects) - len(shown), 'weaker setting')} not shown." * (
        effects != shown
    )
    warning = [Paragraph(text, CAVEAT)] if (text := impact.warning()) else []
    return [*map(Paragraph, lessons), table, Paragraph(f"From {runs}{noted}.{more}", NOTE), *warning]
