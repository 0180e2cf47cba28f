"""The search in a chart and its leaders, and every trial with its reason."""

from __future__ import annotations

from autopilot.ledger import LOOK
from autopilot.report import progress
from autopilot.report.document import CONTROL, EARLY, NOTE, Block, Heading, Paragraph, Table
from autopilot.report.evidence import Evidence
from autopilot.report.verdict import arms_table
from autopilot.wording import describe_setting
from lab import formatting

LEADERS = 5


def search_section(evidence: Evidence) -> list[Block]:
    chart = progress.chart_of(evidence.campaign)
    if not chart.heights:
        return []
    text = (
        "Each mark is a run, where it ended. The line is the search's best single run, which is partly luck."
    )
    if EARLY in chart.kinds and evidence.ledger.target is None:
        text += " A run that was stopped early is drawn where its curve stood, which is no final score."
    text += " A control is the baseline on one of the test's seeds." * (CONTROL in chart.kinds)
    blocks: list[Block] = [chart, Paragraph(text, NOTE)]
    if len(evidence.ranked) > 1:
        leaders = {str(place): arm for place, arm in enumerate(evidence.ranked[:LEADERS], 1)}
        table = arms_table(evidence, leaders)
        for row, arm in zip(table.rows, leaders.values(), strict=True):
            row.append(evidence.quoted(describe_setting(arm.changes, arm.patch)))
        blocks += [Heading("The search's leaders"), Table([*table.header, "changes"], table.rows, prose=1)]
        ranking = "The order allows for luck: few seeds count for less, and so does a curve that wobbles."
        blocks.append(Paragraph(ranking, NOTE))
    return blocks


def trials_section(evidence: Evidence) -> list[Block]:
    trials, target, rows = evidence.ledger.trials, evidence.ledger.target, []
    for number, trial in enumerate(trials, 1):
        run = formatting.short_id(trial.run_id or "")
        run += " (removed)" * bool(run and not evidence.run(trial.run_id))
        role = trial.role + (f" to {trial.stop_at:.0%}" if trial.stop_at and trial.score is None else "")
        role += " to the end" * (trial.role == LOOK and trial.score is not None)
        seconds = "" if trial.seconds is None else progress.span(trial.seconds)
        setting = evidence.quoted(describe_setting(trial.changes, trial.patch))
        result = progress.describe_result(trial, target)
        rows.append([str(number), role, result, seconds, run, setting, evidence.quoted(trial.reason)])
    result = evidence.metric if target is None else f"time to {formatting.setting(target)}; {evidence.metric}"
    header = ["trial", "role", result, "took", "run", "changes", "reason"]
    return [Table(header, rows, prose=2, kinds=list(map(progress.kind_of, trials)))]
