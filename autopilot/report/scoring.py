"""How a campaign's scores were obtained, and how its test was made."""

from __future__ import annotations

import shlex

from autopilot.report.document import CAVEAT, Block, Code, Paragraph
from autopilot.report.evidence import Evidence
from lab import formatting
from lab.store.run import EVALUATED, SCORE_ALERTS, Run


def section(evidence: Evidence) -> list[Block]:
    ledger, verdict = evidence.ledger, evidence.verdict
    runs = [run for trial in ledger.trials if trial.score is not None and (run := evidence.run(trial.run_id))]
    blocks = _source(evidence, runs)
    if any(trial.patch for trial in ledger.trials):
        blocks.append(Paragraph("A run with a patch trained on it, but was scored by the unedited code."))
    if ledger.target is not None:
        goal = f"{evidence.metric} {formatting.setting(ledger.target)}"
        blocks.append(
            Paragraph(f"Configs were ranked by the seconds of training that they took to hold {goal}.")
        )
    if any(trial.early_score is not None for trial in ledger.trials):
        text = (
            "A run that was stopped early has no final score. Its number is where its learning curve stood."
        )
        blocks.append(Paragraph(text))
    if verdict.finalist:
        text = (
            "The test trains the finalist and the baseline on fresh seeds, and uses no score of the search."
        )
        blocks.append(Paragraph(f"{text} {verdict.method}".strip()))
    else:
        blocks.append(Paragraph("No test was made, so every number here is from the search."))
    text = "Brackets hold a 95% interval. One over a single run's episodes says nothing about other seeds."
    return [*blocks, Paragraph(text), *_doubts(runs)]


def _source(evidence: Evidence, runs: list[Run]) -> list[Block]:
    values, metric = evidence.baseline, evidence.metric
    better = f"{'Lower' if evidence.ledger.sign < 0 else 'Higher'} is better."
    if not evidence.validator.baseline.engine.evaluates:
        window = values.get("objective_window") or 1
        which = f"the mean of up to {window} last values of" if window > 1 else "the last value of"
        text = f"A score is {which} {metric} that the script reported itself. {better}"
        return [Paragraph(f"{text} With an eval_command, the lab would score each saved policy instead.")]
    evaluations = [run.eval for run in runs if run.eval and run.eval["source"] == EVALUATED]
    counts = sorted({one["episodes"] for one in evaluations if isinstance(one.get("episodes"), int)} - {0})
    over = ""
    if counts:
        over = f" over {f'{counts[0]:,} to ' * (len(counts) > 1)}{formatting.counted(counts[-1], 'episode')}"
    seeds = {str(one.get("seed")) for one in evaluations}
    same = " Every run had the same evaluation seed." * (len(evaluations) > 1 and len(seeds - {"None"}) == 1)
    text = f"A score is the {metric} of a run's checkpoint{over}, after its training."
    if command := values.get("eval_command"):
        return [
            Paragraph(f"{text}{same} {better} The config's eval_command measured it:"),
            Code(_typed(command), "text"),
        ]
    how = "The lab evaluated it, on other episodes than those that chose the checkpoint."
    return [Paragraph(f"{text} {how}{same} {better}")]


def _typed(command: list[str]) -> str:
    """Placeholders stay bare, as in a config."""
    return " ".join(word if word[:1] + word[-1:] == "{}" else shlex.quote(word) for word in command)


def _doubts(runs: list[Run]) -> list[Block]:
    blocks: list[Block] = []
    if cut := sum(bool(run.eval and run.eval.get("cut_off")) for run in runs):
        blocks.append(
            Paragraph(f"In {formatting.counted(cut, 'run')}, eval.max_steps cut episodes off.", CAVEAT)
        )
    alerts = {run.id: one.message for run in runs for one in run.progress.alerts if one.name in SCORE_ALERTS}
    if alerts:
        run_id, message = next(iter(alerts.items()))
        text = f"An alert puts the score of {formatting.counted(len(alerts), 'run')} in doubt."
        blocks.append(Paragraph(f"{text} In run {run_id}: {message}", CAVEAT))
    return blocks
