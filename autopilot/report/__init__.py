"""A campaign's report: one document, written as Markdown and HTML, and kept for the cockpit to draw."""

from __future__ import annotations

import msgspec

from autopilot.proposals import ProposalValidator
from autopilot.report import champion, markdown, page
from autopilot.report.compose import compose
from autopilot.report.document import CAVEAT, HTML, MARKDOWN, STORED, Document, Paragraph, Table
from autopilot.report.evidence import Evidence
from autopilot.report.faults import guarded
from engines.util.files import write_text
from lab import formatting


def write_report(validator: ProposalValidator) -> str:
    """Writes the report and the champion's files, and returns a few lines for the terminal.

    It raises only if the disk is full, since no fault of a report may cost a campaign its end.
    """
    verdict = f"The result is {validator.campaign.verdict.summary}."
    return guarded(
        lambda: _write(Evidence(validator)), lambda fault: f"{verdict}\nIts report failed: {fault}\n"
    )


def _write(evidence: Evidence) -> str:
    folder, document = evidence.campaign.dir, compose(evidence, champion.write_files(evidence))
    write_text(folder / MARKDOWN, markdown.render(document))
    write_text(folder / HTML, page.render(document))
    write_text(folder / STORED, msgspec.json.encode(document).decode())
    return _summary(evidence, document)


def _summary(evidence: Evidence, document: Document) -> str:
    lines = [document.verdict.text, ""]
    for block in document.lead:
        if isinstance(block, Table):
            lines += [*_indented(formatting.table([block.header, *block.rows]).splitlines()), ""]
        elif isinstance(block, Paragraph) and block.tone == CAVEAT:
            lines.append(block.text)
    if policy := guarded(lambda: champion.choose_policy(evidence), lambda _: None):
        lines.append(evidence.masked(f"The champion's policy is {policy.path}"))
    if commands := guarded(lambda: champion.commands(evidence), lambda _: []):
        lines += ["To train the champion again:", *_indented([evidence.masked(one) for one in commands])]
    return "\n".join(
        [*lines, f"The full report is {evidence.campaign.dir / HTML}, and {MARKDOWN} beside it.", ""]
    )


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
