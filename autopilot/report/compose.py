"""Puts a report's sections in order. One that fails leaves a note in its place, and the rest stand."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import msgspec

from autopilot.report import (
    champion,
    effects,
    failures,
    learning,
    next_steps,
    scoring,
    time_spent,
    trials,
    verdict,
)
from autopilot.report.document import CAVEAT, Block, Document, Paragraph, Section
from autopilot.report.evidence import Evidence
from autopilot.report.faults import guarded


def _blocks(make: Callable[[], list[Block]]) -> list[Block]:
    return guarded(make, lambda fault: [Paragraph(f"This part could not be made: {fault}", CAVEAT)])


def compose(evidence: Evidence, faults: list[str]) -> Document:
    """`faults` are those of the champion's files."""
    curves, rankings = (
        cache(partial(learning.Learning.read, evidence)),
        cache(partial(effects.rankings, evidence)),
    )
    parts: dict[str, Callable[[], list[Block]]] = {
        "To use the champion": lambda: champion.section(evidence),
        "Learning curves": lambda: learning.section(evidence, curves()),
        "Best so far": lambda: trials.search_section(evidence),
        "What mattered": lambda: effects.section(evidence, rankings()),
        "Every trial": lambda: trials.trials_section(evidence),
        "Failures": lambda: failures.section(evidence),
        "Time spent": lambda: time_spent.section(evidence),
        "How scores were obtained": lambda: scoring.section(evidence),
        "What to try next": lambda: _next_steps(evidence, curves, rankings),
    }
    plainly = Paragraph(f"The result is {evidence.verdict.summary}.")
    document = Document(
        f"Campaign {evidence.campaign.id}: {evidence.campaign.baseline}",
        guarded(lambda: verdict.sentence(evidence), lambda _: plainly),
        [*_blocks(lambda: verdict.lead(evidence)), *(Paragraph(fault, CAVEAT) for fault in faults)],
        [Section(title, blocks) for title, make in parts.items() if (blocks := _blocks(make))],
    )
    # In one place, so that no section can forget it.
    return msgspec.convert(_masked(msgspec.to_builtins(document), cache(evidence.masked)), Document)


def _next_steps(
    evidence: Evidence, curves: Callable[[], learning.Learning], rankings: Callable[[], list[effects.Ranking]]
) -> list[Block]:
    steps: list[Callable[[], list[Block]]] = [
        lambda: next_steps.go_on(evidence),
        lambda: next_steps.more_time(evidence),
        lambda: next_steps.more_seeds(evidence),
    ]
    if evidence.ranked and evidence.config_file.exists():
        steps += [
            lambda: next_steps.drop_target(evidence),
            lambda: next_steps.seek_speed(evidence, curves()),
            lambda: next_steps.wider_ranges(evidence, rankings()),
            lambda: next_steps.longer_training(evidence, curves()),
            lambda: next_steps.search_ideas(evidence),
        ]
    blocks = [block for step in steps for block in _blocks(step)]
    if blocks and evidence.verdict.champion.patch:
        blocks.insert(0, Paragraph("Apply the champion's patch before any command that names champion.json."))
    return blocks or [Paragraph("Nothing in these runs points to a next step.")]


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        # These name a block's class or its look, whatever a secret may spell.
        return {
            name: item if name in ("type", "kind", "kinds", "tone") else _masked(item, mask)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_masked(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value
