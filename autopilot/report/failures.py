"""The runs that failed and the proposals that were refused, by cause."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from autopilot.history import NUMBER
from autopilot.report.document import FAILED, NOTE, Block, Code, Heading, Paragraph
from autopilot.report.evidence import Evidence
from autopilot.report.progress import kind_of
from autopilot.wording import describe_setting
from lab import formatting
from lab.errors import LabError
from lab.parsing import documents
from lab.parsing.text import decode

MAX_CAUSES, EXAMPLES, EXAMPLE_LENGTH = 10, 3, 300
T = TypeVar("T")


def section(evidence: Evidence) -> list[Block]:
    failed, refused = _failed(evidence), _refused(evidence)
    if not failed and not refused:
        return [Paragraph("No run failed, and no proposal was refused.")]
    return (failed or [Paragraph("No run failed.")]) + refused


def _by_cause(items: Iterable[tuple[str, T]]) -> list[list[tuple[str, T]]]:
    """The commonest first. Causes that differ only in their numbers are one."""
    causes: dict[str, list[tuple[str, T]]] = {}
    for cause, item in items:
        causes.setdefault(NUMBER.sub("", cause), []).append((cause, item))
    return sorted(causes.values(), key=len, reverse=True)


def _failed(evidence: Evidence) -> list[Block]:
    failed = []
    for number, trial in enumerate(evidence.ledger.trials, 1):
        if kind_of(trial) == FAILED:
            run = evidence.run(trial.run_id)
            cause = (run.reason or f"{run.state}, without a score") if run else "unknown: its run was removed"
            failed.append((evidence.quoted(cause), (number, trial)))
    if not failed:
        return []
    causes, ended = _by_cause(failed), sum(bool(trial.state) for trial in evidence.ledger.trials)
    blocks: list[Block] = [
        Paragraph(f"{len(failed):,} of {formatting.counted(ended, 'run')} failed or gave no score.")
    ]
    for alike in causes[:MAX_CAUSES]:
        cause, (_, first) = alike[0]
        numbers = formatting.listed((str(number) for _, (number, _) in alike), 40)
        blocks += [Heading(f"Trial{'s' * (len(alike) > 1)} {numbers}"), Code(cause, "text")]
        for _, (number, trial) in alike[:EXAMPLES]:
            setting = evidence.quoted(describe_setting(trial.changes, trial.patch), EXAMPLE_LENGTH)
            blocks.append(Paragraph(f"Trial {number} had {setting}.", NOTE))
        if run := evidence.run(first.run_id):
            blocks.append(Code(evidence.command("logs", run.id)))
    return blocks + _others(causes)


def _refused(evidence: Evidence) -> list[Block]:
    folder = evidence.campaign.dir / "refused"
    files = sorted(folder.glob("*.txt"), key=lambda file: (len(file.name), file.name))
    if not files:
        return []
    causes = _by_cause((evidence.quoted(decode(file.read_bytes())), file) for file in files)
    blocks: list[Block] = [Heading(f"{formatting.counted(len(files), 'proposal')} did not run")]
    for alike in causes[:MAX_CAUSES]:
        cause, file = alike[0]
        more = f", and {len(alike) - 1:,} more like it" * (len(alike) > 1)
        blocks += [Paragraph(f"Proposal {file.stem}{_proposed(evidence, file)}{more}:"), Code(cause, "text")]
    return [*blocks, *_others(causes), Paragraph(f"Each is kept in {folder}", NOTE)]


def _proposed(evidence: Evidence, reasons: Path) -> str:
    """Only what parses is shown, since only there can secrets be told by their keys."""
    with suppress(OSError, LabError):
        text = decode(reasons.with_suffix(".json").read_bytes())
        if values := documents.parse_json(text, "the proposal").values:
            return f" ({evidence.quoted(describe_setting(values, None), EXAMPLE_LENGTH)})"
    return ""


def _others(causes: list[list[tuple[str, T]]]) -> list[Block]:
    others = sum(map(len, causes[MAX_CAUSES:]))
    return [Paragraph(f"{others:,} more had other causes.", NOTE)] if others else []
