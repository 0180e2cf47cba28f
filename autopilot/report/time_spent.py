"""Where a campaign's time went."""

from __future__ import annotations

from autopilot.ledger import BASELINE, CONTROL, FINALIST, LOOK, REPEAT, SEARCH, Trial
from autopilot.report.document import EARLY, NOTE, Block, Paragraph, Table
from autopilot.report.evidence import Evidence
from autopilot.report.progress import kind_of, span
from engines.scores import percent
from lab import formatting

TEST, SHORT = "the test", "stopped early"
PHASES = {
    BASELINE: "the baseline",
    LOOK: "looks, cut short",
    SHORT: SHORT,
    SEARCH: "whole runs",
    REPEAT: "repeats",
}


def section(evidence: Evidence) -> list[Block]:
    phases: dict[str, list[float]] = {name: [] for name in (*PHASES.values(), TEST)}
    for trial in evidence.ledger.trials:
        if trial.run_id or trial.interrupted:
            phases[_phase(trial)].append(_seconds(evidence, trial))
    total = sum(map(sum, phases.values()))
    blocks: list[Block] = [Paragraph(_wall_time(evidence))] if evidence.campaign.seconds else []
    if not total:
        return blocks
    used = {name: times for name, times in phases.items() if times}
    rows = [
        [name, f"{len(times):,}", span(sum(times)), percent(sum(times) / total)]
        for name, times in used.items()
    ]
    text = f"Its runs took {span(total)} in all, with their start-up and scoring."
    if (slots := evidence.campaign.slots) > 1:
        text += f" Last seen, {slots} could train at once."
    if interrupted := sum(bool(trial.interrupted) for trial in evidence.ledger.trials):
        text += f" That includes the earlier parts of {formatting.counted(interrupted, 'interrupted trial')}."
    bars = [sum(times) / total for times in used.values()]
    return [*blocks, Table(["phase", "runs", "run time", "share"], rows, bars=bars), Paragraph(text, NOTE)]


def _phase(trial: Trial) -> str:
    if trial.role in (FINALIST, CONTROL):
        return TEST
    if trial.role == LOOK and trial.score is not None:
        return PHASES[SEARCH]
    return SHORT if trial.role == SEARCH and kind_of(trial) == EARLY else PHASES[trial.role]


def _seconds(evidence: Evidence, trial: Trial) -> float:
    """The ledger has only the last part of a trial, and none of one that is unfinished."""
    parts = [*trial.interrupted, *([trial.run_id] if trial.seconds is None else [])]
    return (trial.seconds or 0) + sum(run.seconds or 0 for run in map(evidence.run, parts) if run)


def _wall_time(evidence: Evidence) -> str:
    campaign, ledger = evidence.campaign, evidence.ledger
    text = f"The campaign took {span(campaign.seconds)} of wall time"
    if campaign.plan.max_seconds:
        text += f", with a limit of {span(campaign.plan.max_seconds)}"
    ends = [trial.ended_at for trial in ledger.searched if trial.state]
    if evidence.verdict.finalist and ends and None not in ends:
        search = max(end or 0 for end in ends)
        text += f": {span(search)} until the search's last run ended"
        text += f", and {span(max(0, campaign.seconds - search))} for the test"
    return f"{text}."
