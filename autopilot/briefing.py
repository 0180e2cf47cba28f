"""Builds the briefing: the prompt that gives a proposer the goal, tunable keys and past runs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from autopilot.campaign import Campaign
from autopilot.history import History, clipped, describe_changes
from autopilot.ledger import Trial
from autopilot.proposals import WHY_FIELD, trial_limit
from engines.util.dotted_keys import nest
from engines.util.files import to_json
from lab import formatting
from lab.config.proposals import BASELINE_FIELD, IDENTIFYING_KEYS
from lab.config.recipes import Recipe
from lab.config.resolve import Config, resolve
from lab.errors import LabError
from lab.parsing import documents
from lab.parsing.text import decode
from lab.scheduling.drafts import as_text
from lab.store import inbox, labbook, rejections, secrets
from lab.store.catalog import Catalog
from lab.store.rejections import NO_REASON, Rejection
from lab.store.workspace import Workspace

TEMPLATE = "briefing_template.md"
NONE = "None yet."
HEADINGS = {
    "champions": "Best configs",
    "failures": "Known failures",
    "rejections": "Proposals that were rejected",
}
WRITTEN_ENTRIES, RUN_ENTRIES, NOTE_CHARACTERS, REASON_CHARACTERS = 12, 4, 6000, 1000
REJECTIONS, REJECTIONS_SEARCHED, SUGGESTIONS = 8, 200, 3
RUN_ID = re.compile(r"\d{4}-\d\d-\d\dT\d{6}Z(?:-\d+)?")
BY_THE_LAB = re.compile(
    r"runs? |campaign |checkpoints removed|proposal rejected|probe|score struck|code changes"
)


@dataclass(frozen=True)
class Guidance:
    """What a campaign's own proposer adds: what the search would try next, and how to edit code."""

    suggestions: Sequence[Trial]
    code: str = ""


def brief(
    workspace: Workspace,
    baseline: Config,
    campaign: Campaign | None,
    delivery: str,
    feedback: str = "",
    guidance: Guidance | None = None,
) -> str:
    own = workspace.root / TEMPLATE
    template = Template(documents.read_text(own if own.exists() else Path(__file__).with_name(TEMPLATE)))
    notes = decode(workspace.notes.read_bytes())[-NOTE_CHARACTERS:] if workspace.notes.exists() else ""
    tunable = [key for key in baseline.keys.values() if key.tunable]
    sample = next((key for key in tunable if key.search), tunable[0])
    example = {BASELINE_FIELD: baseline.recipe.origin().name, sample.name: baseline.values.get(sample.name)}
    refusal = f"\n## Your last proposal was refused\n\n{feedback}\n" if feedback else ""
    history = History(Catalog(workspace), baseline)
    sections = {
        "champions": history.champions(),
        "failures": history.failures(),
        "rejections": _rejections(history),
    }
    optional = _optional_parts(campaign, guidance)
    text = template.safe_substitute(
        optional,
        goal=_goal(baseline, campaign),
        delivery=delivery,
        example=to_json(nest(example)),
        feedback=refusal,
        keys="\n".join(
            f"- `{key.name}` = {as_text(baseline.values.get(key.name)) or 'unset'}"
            + "".join(f"; {part}" for part in (key.allowed, key.meaning) if part)
            for key in tunable
            if not secrets.in_config({key.name: baseline.values.get(key.name)})
        ),
        rules=_rules(baseline),
        runs=history.recent() or NONE,
        notes=notes.strip() or NONE,
        labbook=_labbook(history) or NONE,
        **{name: section or NONE for name, section in sections.items()},
    )
    # A template from before these had places gets them at its end. What was turned down reaches any.
    fields = template.get_identifiers()
    for name, section in sections.items():
        if section and name not in fields and (name == "rejections" or "runs" in fields):
            text = f"{text.rstrip()}\n\n## {HEADINGS[name]}\n\n{section}\n"
    text += "".join(part for name, part in optional.items() if name not in fields)
    return formatting.plain(text if "feedback" in fields else text + refusal)


def _optional_parts(campaign: Campaign | None, guidance: Guidance | None) -> dict[str, str]:
    """Each brings its own heading, so that one with nothing to say leaves no trace."""
    suggested = (
        "\n".join(f"- {describe_changes(trial.changes)}" for trial in guidance.suggestions)
        if guidance
        else ""
    )
    parts = {
        "several": ("Several trials at once", _several(campaign) if campaign and guidance else ""),
        "code": ("Code that you may edit", guidance.code if guidance else ""),
        "suggestions": (
            "What the search would try next",
            suggested
            and f"These come from the scores alone. Take them, change them or do better.\n\n{suggested}",
        ),
    }
    return {name: text and f"\n## {heading}\n\n{text}\n" for name, (heading, text) in parts.items()}


def _several(campaign: Campaign) -> str:
    if (limit := trial_limit(campaign)) < 2:
        return ""
    slots = campaign.slots
    pace = (
        f"{slots} runs train at once, so fewer leave the machine idle"
        if slots > 1
        else "Runs train one at a time"
    )
    return (
        f"`next_config.json` may hold a list of up to {limit} proposals, each with its own reason as "
        f'`"{WHY_FIELD}": "..."`. {pace}. If one is refused, none is taken.'
    )


def _goal(baseline: Config, campaign: Campaign | None) -> str:
    objective = baseline.engine.objective
    aim = (
        f"{'Minimise' if objective.goal == 'min' else 'Maximise'} `{objective.metric}`"
        if objective
        else "Explore"
    )
    sentences = [f"{aim} on task {baseline.task}, from the baseline `{baseline.recipe.name}`."]
    return " ".join([*sentences, *(_budget(campaign) if campaign else ())])


def _budget(campaign: Campaign) -> Iterator[str]:
    ledger, plan = campaign.ledger, campaign.plan
    if ledger.target is not None:
        yield (
            f"What counts is to reach a score of {formatting.number(ledger.target)} in the least time of "
            "training; a better score than that gains nothing."
        )
    yield f"This is run {len(ledger.trials) + 1}."
    if ledger.room is not None:
        yield f"The search has room for {ledger.room} more, this one included."
    if plan.max_seconds:
        left = formatting.duration(plan.max_seconds - campaign.seconds)
        yield f"The campaign has {left} left of {formatting.duration(plan.max_seconds)}."
    if ledger.tests:
        yield "The lab then tests the best idea against the baseline, on fresh seeds and equal steps."
    if plan.max_steps:
        yield f"A run may have at most {plan.max_steps} steps."


def _rules(baseline: Config) -> str:
    derived = [
        f"`{name}` is derived, so leave it out: now {value.value} ({value.reason})."
        for name, value in baseline.derived.items()
        if name in baseline.keys and baseline.keys[name].derived
    ]
    rules = ["No other key may change.", *baseline.engine.rules_in_words, *derived]
    return "Rules:\n\n" + "\n".join(f"- {rule}" for rule in rules)


def _labbook(history: History) -> str:
    """The entries about this task's runs, and free notes, which runs must not crowd out."""
    ours = {entry.id for entry in history.entries}
    known = {entry.id for entry in history.catalog.entries}
    kept: list[labbook.Entry] = []
    room = {True: WRITTEN_ENTRIES, False: RUN_ENTRIES}
    for entry in reversed(labbook.read(history.catalog.workspace)):
        named = known.intersection(RUN_ID.findall(" ".join(entry.fields)))
        written = not BY_THE_LAB.match(entry.action)
        if room[written] and (named & ours if named else written):
            room[written] -= 1
            kept.insert(0, labbook.Entry(entry.time, *map(clipped, [*entry.fields, entry.details])))
    return "".join(entry.line() for entry in kept).strip()


def _rejections(history: History) -> str:
    workspace = history.catalog.workspace
    lines: list[str] = []
    tasks: dict[str, str] = {}
    for rejection in reversed(rejections.read(workspace)[-REJECTIONS_SEARCHED:]):
        try:
            values = inbox.parse(workspace, rejection.proposal).values
        except LabError:
            values = None
        if len(lines) < REJECTIONS and _is_of_task(history, rejection, values or {}, tasks):
            changes = {name: value for name, value in (values or {}).items() if name != BASELINE_FIELD}
            proposed = clipped(rejection.proposal) if values is None else describe_changes(changes)
            notes = f"\n  proposed because: {clipped(rejection.notes)}" if rejection.notes else ""
            reason = clipped(rejection.reason, REASON_CHARACTERS) or NO_REASON
            lines.append(f"- {proposed}{notes}\n  rejected: {reason}")
    return "\n".join(reversed(lines))


def _is_of_task(
    history: History, rejection: Rejection, values: dict[str, Any], tasks: dict[str, str]
) -> bool:
    """By the baseline that it names or was briefed for, else by the task that was being worked on then.

    `tasks` remembers those of baselines, which are slow to work out.
    """
    baseline, workspace = history.baseline, history.catalog.workspace
    if rejection.task:
        return rejection.task in (history.task, baseline.task)
    if any(
        values.get(name, baseline.values.get(name)) != baseline.values.get(name) for name in IDENTIFYING_KEYS
    ):
        return False
    named = values.get(BASELINE_FIELD)
    if named is not None:
        called = {entry.baseline for entry in history.entries}
        return baseline.recipe.origin().is_called(str(named)) or Path(str(named)).stem in called
    for folder in set(rejection.briefings) - tasks.keys():
        with suppress(LabError):
            tasks[folder] = resolve(
                workspace, Recipe.saved_in(workspace.internals / folder), any_host=True
            ).task
    if briefed := tasks.keys() & rejection.briefings:
        return any(tasks[folder] == baseline.task for folder in briefed)
    earlier = [one for one in history.catalog.entries if one.trains and one.created_at <= rejection.time]
    return not earlier or earlier[-1] in history.entries
