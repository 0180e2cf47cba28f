"""What mattered in a campaign's search, measured as `lab impact` and the cockpit measure it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from autopilot.ledger import STEPS, Trial
from autopilot.looks import RUNGS
from autopilot.report.document import CAVEAT, EARLY, FAILED, NOTE, Block, Heading, Paragraph, Table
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
    """By final results and, apart from them, by early ones: the two do not compare."""
    ledger, rows = evidence.ledger, Rows(evidence.catalog)
    whole = [trial for trial in ledger.searched if trial.score is not None or kind_of(trial) == FAILED]
    if ledger.target is None:
        final = _results("score", ledger.sign, whole, lambda trial: trial.score)
        ranked = {"Whole runs, by their score": final}
    else:
        final = _results("time in seconds", -1, whole, lambda trial: trial.reached)
        ranked = {"Whole runs, by their time to the target": final._replace(failed="missed the target")}
    if any(kind_of(trial) == EARLY for trial in ledger.searched):
        early = _results("early score", ledger.sign, _alike(ledger.searched), _first_level)
        ranked[f"All configs, by where their curves stood after {RUNGS[0][0]:.0%} of the steps"] = early
    found = []
    for title, results in ranked.items():
        if there := [rows[run_id] for run_id in results.by_run if run_id in rows and evidence.run(run_id)]:
            impact = Impact(there, results)
            hidden = {key for row in there for key in secrets.in_config(row.facts.settings)}
            effects = [one for one in impact.effects if one.verdict != UNRANKED and one.key not in hidden]
            found.append(Ranking(title, impact, effects, len(results.by_run) - len(there)))
    return found


def _results(name: str, sign: int, trials: list[Trial], of: Callable[[Trial], float | None]) -> Results:
    return Results(name, sign, {t.run_id or "": math.nan if (got := of(t)) is None else got for t in trials})


def _first_level(trial: Trial) -> float | None:
    """Runs that went on have it too, so no setting is left out for having done well or badly."""
    return trial.levels[0] if trial.levels else None


def _alike(trials: list[Trial]) -> list[Trial]:
    """The most whose curves compare: of one length, from one start, and with the same reward."""
    groups: dict[object, list[Trial]] = {}
    for trial in trials:
        if trial.state and (trial.levels or kind_of(trial) == FAILED):
            groups.setdefault((trial.changes.get(STEPS), trial.parent_checkpoint, trial.patch), []).append(
                trial
            )
    return max(groups.values(), key=len, default=[])


def section(evidence: Evidence, found: list[Ranking]) -> list[Block]:
    if not evidence.ranked:
        return []
    if not found:
        return [Paragraph("There is nothing to tell it from: the search's runs were removed.")]
    blocks: list[Block] = []
    for ranking in found:
        titled = len(found) > 1 or evidence.ledger.target is not None or ranking.impact.metric != "score"
        blocks += [*[Heading(ranking.title)] * titled, *_describe(ranking)]
    if any(isinstance(block, Table) for block in blocks):
        text = (
            "From single runs of the search, so these are hints, not results. A share is how much of the "
            "variance of the results' ranks a setting explains, beyond chance and beyond the stronger ones."
        )
        if any(kind_of(trial) == EARLY for trial in evidence.ledger.searched):
            text += " Whole runs are mostly of promising configs, which hides what ruins a run."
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
