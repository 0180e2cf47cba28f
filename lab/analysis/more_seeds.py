"""The further seeds that would settle a comparison."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from itertools import count, islice

from lab import formatting
from lab.analysis import lineage, seeds, welch
from lab.analysis.compare import Comparison, Group
from lab.analysis.seeds import SEED
from lab.errors import LabError
from lab.scheduling.submit import Submission, capture_code, prepare_rerun
from lab.store.catalog import Catalog
from lab.store.run import Run

SEEDS = 2**31


@dataclass
class Plan:
    submissions: list[Submission] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    """What it queues or, if nothing, why."""
    left_out: list[str] = field(default_factory=list)
    """The close rivals that get none, and why; and doubts about those that do."""


def plan(catalog: Catalog, comparison: Comparison) -> Plan:
    """Checks all of it, so that one side is not queued without the other."""
    counts = comparison.seeds_wanted()
    if not counts:
        return Plan(lines=[_why_none(comparison)])
    compared = {run.id for run in comparison.runs}
    elsewhere = Counter(_config_of(run) for run in catalog.active if run.id not in compared)
    used = _seeds_used(catalog, comparison.groups[comparison.ranked[0]].kind.task)
    own = (seeds.settings_of(run).get(SEED) for place in counts for run in comparison.groups[place].seeds)
    after = max((seed for seed in own if isinstance(seed, int)), default=0)
    why = "More seeds, to tell apart: " + "; ".join(comparison.labels[place] for place in counts)
    hopeless = (one.b for one in comparison.closest_rivals() if one.more_seeds is None)
    made = Plan(
        left_out=[f"{comparison.labels[one]} gets none: too many would be needed" for one in hopeless]
    )
    for place, more in counts.items():
        group, label = comparison.groups[place], comparison.labels[place]
        if (more := more - elsewhere.pop(group.config, 0)) <= 0:
            continue
        fresh = list(islice((seed % SEEDS for seed in count(after + 1) if seed % SEEDS not in used), more))
        model = _model_of(group, label)
        submissions = [prepare_rerun(catalog, model, {SEED: seed}) for seed in fresh]
        if cause := submissions[0].config.engine.ignores_seed:
            raise LabError(
                f"new seeds of {label} would repeat its result: {cause}; run each config afresh "
                "with --seeds, which adds that to a typed command"
            )
        if capture_code(catalog.workspace, submissions)[0].digest != model.provenance.code:
            raise LabError(
                f"the code has changed since {label} ran, so new seeds would be of another config; restore "
                "it, or run each config afresh with --seeds (`snapshot = true` keeps a run's code)"
            )
        for submission in submissions:
            submission.why, submission.group, submission.tags = why, group.scored[0].group, _tags_of(group)
        made.submissions += submissions
        unpassed = (found for found in submissions[0].config.problems if found.key == SEED)
        made.left_out += [f"warning: {label}: {SEED}: {found.message}" for found in unpassed]
        each = f", about {formatting.duration(group.seconds)} each" if group.seconds else ""
        made.lines.append(f"{label}: seed{'s' * (more > 1)} {', '.join(map(str, fresh))}{each}")
        # Both halves of a config whose seed was repeated may be among the rivals.
        elsewhere[group.config] = welch.MAX_MORE_SEEDS
    return (
        made if made.submissions else Plan(lines=["the seeds that would tell are queued or running already"])
    )


def _why_none(comparison: Comparison) -> str:
    verdicts = comparison.against_leader()
    if not verdicts:
        return "there are no two configs with scores that compare"
    if all(verdict.clear for verdict in verdicts):
        return "the leader is clearly better already"
    return "no reasonable number of seeds would tell the leader from its closest rivals"


def _config_of(run: Run) -> str:
    return seeds.training_of_run(run).config


def _seeds_used(catalog: Catalog, task: str) -> set[object]:
    """By any config of the task, so that all sides get the same fresh ones."""
    runs = (
        Run(catalog.workspace.runs / entry.id) for entry in catalog.entries if catalog.task_of(entry) == task
    )
    return {seed for run in runs if isinstance(seed := seeds.settings_of(run).get(SEED), int)}


def _model_of(group: Group, label: str) -> Run:
    """A run that, repeated on another seed, is one more seed of the group."""
    for run in (lineage.parts_of(seed)[0] for seed in group.scored):
        if (
            not (run.imported or run.request.finishing or run.request.unsized)
            and _config_of(run) == group.config
        ):
            return run
    if group.seeds[0].imported:
        raise LabError(f"{label} was imported, so new runs would not compare with it; clone it, with --seeds")
    raise LabError(f"{label} was changed or lost its start when it was resumed; run it afresh with --seeds")


def _tags_of(group: Group) -> tuple[str, ...]:
    """Those of all its seeds: one that a single seed has is about that seed."""
    first, *others = group.scored
    return tuple(tag for tag in first.labels.tags if all(tag in run.labels.tags for run in others))
