"""What a draft comes to: its runs, their problems, and how long they take."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from engines.settings import Key
from engines.spec import Problem
from lab import formatting
from lab.config.coerce import Refused, coerce, parse_seconds
from lab.config.recipes import Recipe, load_recipe
from lab.config.resolve import Config, InvalidConfig, resolve
from lab.errors import LabError
from lab.scheduling import capacity, placement
from lab.scheduling.drafts import Draft, values_in
from lab.scheduling.slurm.commands import cluster_name
from lab.scheduling.submit import TOTAL, Submission, prepare_resume, prepare_submission, require_sizable
from lab.scheduling.sweeps import MAX_RUNS, Labelling, Sweep
from lab.store.catalog import Catalog
from lab.store.labels import checked_name, checked_tags
from lab.store.workspace import LOCAL, SLURM

T = TypeVar("T")
WHY, NAME, GROUP, TAGS, SEEDS, FOR, ON = "--why", "--name", "--group", "--tags", "--seeds", "--for", "--on"
WARNING = "warning: "
OPTIONS = {
    key.name: key
    for key in (
        Key(WHY, str, "The reason for it, kept with the run"),
        Key(NAME, str, "A name to find it by; several runs are NAME-1, NAME-2 and so on"),
        Key(GROUP, str, "A group to list, compare and stop it with"),
        Key(TAGS, str, "Words to find it by, with commas between"),
        Key(SEEDS, int, "How many runs of each config, on consecutive seeds", low=1, high=MAX_RUNS),
        Key(FOR, str, "Sizes each run to end, scored, in about this time: 45s, 90m or 8h"),
        Key(ON, str, "Where it trains", choices=(LOCAL, SLURM)),
    )
}


@dataclass
class Plan:
    draft: Draft
    config: Config
    """That of the first run."""
    sweep: Sweep = field(default_factory=Sweep)
    labelling: Labelling = field(default_factory=Labelling)
    seconds: float | None = None
    on: str | None = None
    problems: list[Problem] = field(default_factory=list)
    """Those of the options and of every run, errors first."""
    steps: Counter[str] = field(default_factory=Counter)
    """Of all the runs, by task."""
    at_once: int = 1
    defaults: dict[str, str] = field(default_factory=dict)
    """The options that apply, and what holds for each if it is left empty."""

    @classmethod
    def of(cls, draft: Draft, each: Callable[[Config], object] = lambda _: None) -> Plan:
        """Checks every run. `each` is given their configs, and may raise to give up."""
        plan = cls._of_options(draft)
        if plan.sweep.size > MAX_RUNS:
            message = f"that comes to {plan.sweep.size:,} runs; ask for at most {MAX_RUNS:,} at a time"
            plan.problems.append(Problem(plan.sweep.varied[0] if draft.grid else SEEDS, message))
        elif draft.finishing and plan.sweep.size > 1:
            plan.problems.append(Problem(plan.sweep.varied[0], "a resume is one run; give one value"))
        else:
            for number, config in enumerate(plan._configs()):
                each(config)
                plan._count(config)
                plan.config = plan.config if number else config
        settings = draft.workspace.settings()
        plan.defaults = plan._defaults(settings.on)
        if plan.config.ok and plan.sweep.size > 1:
            on = plan.on or settings.on
            plan.at_once = capacity.slots_for_config(draft.workspace, on, plan.config.nested, plan.seconds)
        plan.problems = sorted(dict.fromkeys(plan.problems), key=lambda problem: problem.level)
        return plan

    @classmethod
    def _of_options(cls, draft: Draft) -> Plan:
        problems = []

        def option(flag: str, read: Callable[[str], T]) -> T | None:
            try:
                return read(text) if (text := draft.options.get(flag, "").strip()) else None
            except (LabError, Refused) as error:
                problems.append(Problem(flag, str(error).removeprefix(f"{flag} ")))
                return None

        workspace = draft.workspace
        labelling = Labelling(
            option(NAME, checked_name),
            option(GROUP, lambda text: checked_name(text, GROUP)),
            option(TAGS, lambda text: checked_tags([text.rstrip(",")])) or (),
            option(WHY, str) or "",
        )
        grid = {name: values_in(text) for name, text in draft.grid.items()}
        sweep = Sweep(grid, option(SEEDS, lambda text: coerce(OPTIONS[SEEDS], text)) or 1)
        seconds = option(FOR, lambda text: parse_seconds(FOR, text))
        on = option(ON, lambda text: placement.choose(workspace, coerce(OPTIONS[ON], text)))
        draft = replace(draft, recipe=_passing_on(draft, sweep))
        warnings = (line for line in draft.recipe.chosen if line.startswith(WARNING))
        problems += [Problem(draft.recipe.name, line.removeprefix(WARNING), "warning") for line in warnings]
        return cls(draft, resolve(workspace, draft.recipe), sweep, labelling, seconds, on, problems)

    def _defaults(self, on: str) -> dict[str, str]:
        draft, run, engine = self.draft, self.draft.parent, self.config.checked
        if draft.finishing and run:
            kept = {WHY: run.why, NAME: run.name, GROUP: run.group, TAGS: ", ".join(run.labels.tags)}
            defaults = {flag: text or "" for flag, text in kept.items()}
        else:
            group = (self.labelling.name or "one of its own") if self.sweep.size > 1 else ""
            defaults = {WHY: draft.notes, NAME: "", GROUP: group, TAGS: "", SEEDS: "1"}
            if draft.options.get(FOR) or (engine and engine.fits_a_time):
                defaults[FOR] = ""
        if draft.options.get(ON) or on != LOCAL or cluster_name():
            defaults[ON] = on
        return defaults

    def _configs(self) -> Iterator[Config]:
        keys = self.config.keys

        def recipe_with(values: dict[str, Any]) -> Recipe:
            draft = self.draft
            for name, value in values.items():
                draft = draft.with_key(keys.get(name, Key(name)), value)
            return draft.recipe

        return self.sweep.configs(self.draft.workspace, recipe_with, self.on)

    def _count(self, config: Config) -> None:
        self.problems += config.problems
        if not config.ok:
            return
        self.steps[config.task] += config.values[TOTAL] or 0
        try:
            if self.seconds:
                require_sizable(config)
        except LabError as error:
            self.problems.append(Problem(FOR, str(error)))

    @property
    def ok(self) -> bool:
        return not any(problem.level == "error" for problem in self.problems)

    def estimate(self, catalog: Catalog) -> float | None:
        """Seconds until the last has ended, at the speed of each task's newest run."""
        runs, total = self.sweep.size, 0.0
        done = self.draft.parent.progress.steps if self.draft.finishing and self.draft.parent else 0
        for task, steps in self.steps.items():
            sps = catalog.recent_sps(task)
            if not self.seconds and not (sps and steps > done):
                return None
            total += (steps - done) / sps if sps else 0
        return (self.seconds or total / runs) * math.ceil(runs / self.at_once)

    def describe_size(self) -> str:
        """Such as `12 runs (3 ent_coef x 4 seeds)`."""
        factors = [f"{len(values)} {name.removeprefix('train.')}" for name, values in self.sweep.grid.items()]
        factors += [f"{self.sweep.seeds} seeds"] * (self.sweep.seeds > 1)
        return f"{self.sweep.size} runs" + f" ({' x '.join(factors)})" * (len(factors) > 1)

    def describe_time(self, catalog: Catalog) -> str:
        if (seconds := self.estimate(catalog)) is None:
            return "no run to time it by"
        at_once = min(self.at_once, self.sweep.size)
        shared = f", {at_once} at a time" if at_once > 1 else " in all" * (self.sweep.size > 1)
        return f"about {formatting.duration(seconds)}{shared}"


def prepare_draft(catalog: Catalog, draft: Draft) -> tuple[Plan, list[Submission]]:
    """Checks all its runs before any is queued. Raises InvalidConfig if it has errors."""
    configs: list[Config] = []
    plan = Plan.of(draft, configs.append)
    if not plan.ok:
        raise InvalidConfig(draft.recipe.name, plan.problems)
    if draft.finishing and draft.parent:
        on = placement.choose(draft.workspace, plan.on)
        submissions = [prepare_resume(catalog, catalog.find(draft.parent.id), {}, on, draft.recipe)]
    else:
        submissions = [
            prepare_submission(catalog, config, None, draft.parent, plan.on, plan.seconds)
            for config in configs
        ]
    plan.labelling.apply(catalog, submissions)
    return plan, submissions


def _passing_on(draft: Draft, sweep: Sweep) -> Recipe:
    """A typed command is given the options that are changed, if its script takes them."""
    if draft.command is None:
        return draft.recipe
    recipe, varied = draft.recipe, [*draft.written, *sweep.varied]
    return load_recipe(draft.workspace, draft.command, recipe.sets, varied).overridden(recipe.override)
