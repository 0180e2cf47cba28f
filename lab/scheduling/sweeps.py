"""Several runs from one recipe, and what a person calls them."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from engines.settings import Key
from lab.config.commands import parse_list
from lab.config.lists import unquoted
from lab.config.recipes import Recipe, parse_assignments
from lab.config.resolve import Config
from lab.errors import LabError
from lab.parsing.text import decode_argument
from lab.scheduling import control, placement
from lab.scheduling.submit import Submission, capture_code, submit
from lab.store import inbox
from lab.store.catalog import Catalog
from lab.store.labels import checked_name, checked_tags
from lab.store.run import Run
from lab.store.workspace import Workspace

MAX_RUNS = 1000
SEED = "train.seed"


@dataclass(frozen=True)
class Sweep:
    """Every combination of the grid's values, each on consecutive seeds."""

    grid: Mapping[str, Sequence[str]] = field(default_factory=dict)
    seeds: int = 1

    @classmethod
    def of_flags(cls, grid: Sequence[str], seeds: int | None) -> Sweep:
        axes = {
            key: [unquoted(item) for item in parse_list("--grid", key, values)]
            for key, values in parse_assignments(grid, "--grid").items()
        }
        if len(axes) < len(grid):
            raise LabError(
                "--grid names a key twice; list all its values once, as in --grid train.seed=1,2,3"
            )
        return cls(axes, seeds or 1)

    @property
    def size(self) -> int:
        return self.seeds * math.prod(map(len, self.grid.values()))

    @property
    def varied(self) -> list[str]:
        return [*self.grid, *[SEED] * (self.seeds > 1)]

    def configs(
        self,
        workspace: Workspace,
        recipe_with: Callable[[dict[str, str]], Recipe],
        on: str | None,
    ) -> Iterator[Config]:
        """`recipe_with` gives the recipe for one of the grid's combinations."""
        if self.size > MAX_RUNS:
            raise LabError(
                f"the seeds and the grid come to {self.size} runs; ask for at most {MAX_RUNS} at a time"
            )
        keys: dict[str, Key] = {}

        def resolved(recipe: Recipe) -> Config:
            nonlocal keys
            config = placement.resolve_on(workspace, recipe, on)
            keys = config.keys = keys if keys == config.keys else config.keys  # most of a config's memory
            return config

        for values in itertools.product(*self.grid.values()):
            variant = recipe_with(dict(zip(self.grid, values, strict=True)))
            yield (first := resolved(variant))
            for offset in range(1, self.seeds if first.ok else 0):
                yield resolved(variant.setting({SEED: first.values[SEED] + offset}))


@dataclass(frozen=True)
class Labelling:
    """What a person says of the runs that they queue."""

    name: str | None = None
    group: str | None = None
    tags: tuple[str, ...] = ()
    why: str = ""

    @classmethod
    def checked(
        cls,
        name: str | None = None,
        group: str | None = None,
        tags: Iterable[str] | None = None,
        why: str | None = None,
    ) -> Labelling:
        return cls(
            checked_name(name and decode_argument(name)),
            checked_name(group and decode_argument(group), "--group"),
            checked_tags(map(decode_argument, tags or ())),
            decode_argument(why or "").strip(),
        )

    def apply(self, catalog: Catalog, submissions: Sequence[Submission], swept: bool = False) -> None:
        """Several runs get a group, to be stopped as one. So does a named sweep that came to one run."""
        several, group = len(submissions) > 1, self.group
        if several or swept:
            group = group or self.name or (_new_group(catalog) if several else None)
        for number, submission in enumerate(submissions, 1):
            if self.name:
                submission.name = f"{self.name}-{number}" if several else self.name
            submission.group = group or submission.group
            submission.tags = tuple(dict.fromkeys((*submission.tags, *self.tags)))
            submission.why = self.why or submission.why


def submit_all(
    workspace: Workspace, submissions: Sequence[Submission], proposal: str | None = None, notes: str = ""
) -> Iterator[Run]:
    """Queues them in turn, until their group is stopped.

    The first takes the staged `proposal`, whose notes join the reason of each.
    `notes` are those that were read with the proposal, and serve if the inbox has them no longer.
    """

    def explained(submission: Submission) -> Submission:
        return replace(submission, why="\n\n".join(dict.fromkeys(filter(None, [submission.why, notes]))))

    control.prepare(workspace)
    closed = control.last_closed(workspace, submissions[0].group)
    capture_code(workspace, list(submissions))
    with inbox.taking(workspace, proposal):
        if proposal and inbox.holds(workspace, proposal):
            notes = inbox.staged_notes(workspace) or notes
        first = submit(workspace, explained(submissions[0]))
    yield first
    if len(submissions) > 1:
        # Until a supervisor has started, each waking starts another.
        try:
            for other in submissions[1:]:
                with workspace.lock("sweeps"):
                    if control.last_closed(workspace, other.group) != closed:
                        return
                    run = submit(workspace, explained(other), wake=False)
                yield run
        finally:
            control.wake_supervisor(workspace)


def _new_group(catalog: Catalog) -> str:
    """Drawn and not counted, since two commands at once would count alike."""
    taken = {name for entry in catalog.entries for name in (entry.group, entry.name)}
    drawn = (f"sweep-{os.urandom(2).hex()}" for _ in itertools.count())
    return next(name for name in drawn if name not in taken)
