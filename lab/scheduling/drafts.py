"""Runs being edited: a recipe, a grid and options, any of which may hold incomplete input."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from engines.settings import Key
from engines.util.dotted_keys import nest
from lab import formatting
from lab.config import commands, proposals
from lab.config.coerce import Refused, coerce, show
from lab.config.layers import canonical
from lab.config.lists import split_items, unquoted
from lab.config.recipes import Recipe, load_recipe, offered
from lab.config.resolve import Config, resolve
from lab.errors import LabError
from lab.scheduling import placement
from lab.store import inbox
from lab.store.catalog import Catalog
from lab.store.run import Run
from lab.store.workspace import Workspace

# Such a comma may as well be a decimal point, or part thousands.
COMMA_IN_A_NUMBER = re.compile(r"\s*[-+]?\d++(,\d++)++(\.\d++)?([eE][-+]?\d++|[kKmMgG])?\s*")


class WhichBaseline(LabError):
    def __init__(self, cause: str, candidates: list[str]) -> None:
        listed = ", ".join(candidates[:8]) + ", ..." * (len(candidates) > 8)
        super().__init__(f'{cause}; choose one of {listed}, or name it in the proposal as "baseline": "NAME"')
        self.candidates = candidates


def as_text(value: Any) -> str:
    """A value as one would type it."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def values_in(text: str, baseline: Any = None) -> list[str]:
    """The values typed into one field. Where the baseline's own has a comma, only quoted ones are several."""
    items = _items(text)
    quoted = all(unquoted(item) != item for item in items)
    if COMMA_IN_A_NUMBER.fullmatch(text) or (len(_items(as_text(baseline))) > 1 and not quoted):
        return [text]
    return [unquoted(item) for item in items] if "," in text else [text]


def _items(text: str) -> list[str]:
    try:
        return split_items(text)
    except ValueError:
        return [text]


@dataclass(frozen=True)
class Draft:
    workspace: Workspace
    recipe: Recipe
    parent: Run | None = None
    proposal: str | None = None
    """The staged proposal that it came from, if any. Queueing the draft clears it from the inbox."""
    notes: str = ""
    """The proposal's."""
    finishing: bool = False
    """It completes its parent, as `lab resume` does."""
    command: str | None = None
    """The typed command that it came from, whose recipe depends on which keys are changed."""
    grid: Mapping[str, str] = field(default_factory=dict)
    """The keys that have several values, as typed."""
    options: Mapping[str, str] = field(default_factory=dict)
    """Flags of `lab run`, as typed."""

    @classmethod
    def of_baseline(cls, workspace: Workspace, name: str) -> Draft:
        return cls(workspace, load_recipe(workspace, name), command=name if commands.words_of(name) else None)

    @classmethod
    def cloning(cls, workspace: Workspace, run: Run) -> Draft:
        return cls(workspace, Recipe.saved_in(run.dir), run)

    @classmethod
    def to_finish(cls, workspace: Workspace, run: Run, on: str) -> Draft:
        options = {"--on": on} if on != workspace.settings().on else {}
        return cls(workspace, Recipe.saved_in(run.dir), run, finishing=True, options=options)

    @classmethod
    def of_proposal(cls, catalog: Catalog, text: str, baseline: str | None = None) -> Draft:
        """Applies a proposal to the baseline that it names or was briefed for, else to the only one in use.

        Raises WhichBaseline where that is unclear; `baseline` is then one of its candidates.
        """
        workspace, override = catalog.workspace, inbox.parse(catalog.workspace, text)
        known = proposals.known_baselines(catalog)
        if baseline is None:
            found = proposals.candidates(catalog, known, text)
            if not found:
                named = show(override.values[proposals.BASELINE_FIELD])
                choices = list(known) or [name for name, _ in offered(catalog)]
                raise WhichBaseline(f"the proposal is for {named}, which is no baseline here", choices)
            if len(found) > 1:
                raise WhichBaseline("it is unclear which baseline the proposal is for", found)
            baseline = found[0]
        bare = cls.of_recipe(workspace, proposals.recipe_for(workspace, known, baseline))
        recipe = bare.recipe.overridden(proposals.without_baseline(override))
        return cls(workspace, recipe, proposal=text, notes=inbox.staged_notes(workspace))

    @classmethod
    def of_recipe(cls, workspace: Workspace, recipe: Recipe) -> Draft:
        """Its baseline, with only those `--set` values that a proposal could not give."""
        keys = resolve(workspace, recipe, any_host=True).keys if recipe.sets else {}
        kept = {name: value for name, value in recipe.sets.items() if name in keys and not keys[name].tunable}
        return cls(workspace, replace(recipe.overridden({}), sets=kept))

    def continuing(self, source: str) -> Draft:
        return self.with_value("autopilot.resume_mode", "continue").with_value(
            "autopilot.resume_from", source
        )

    @property
    def title(self) -> str:
        if self.parent is None:
            return self.recipe.name
        verb = "finishing" if self.finishing else "cloned from"
        return f"{self.recipe.name}, {verb} {formatting.short_id(self.parent.id)}"

    @property
    def written(self) -> dict[str, Any]:
        return self.recipe.override.values | self.recipe.sets | dict(self.grid)

    def text_of(self, name: str, baseline: Any) -> str:
        matching = (value for other, value in reversed(self.written.items()) if canonical(other) == name)
        return as_text(self.written.get(name, next(matching, baseline)))

    def with_value(self, name: str, value: Any) -> Draft:
        values = self.recipe.override.values
        kept = {other: values[other] for other in values if other == name or canonical(other) != name}
        return self.with_override({**kept, name: value})

    def with_key(self, key: Key, value: Any) -> Draft:
        """A person's choice. A key that no override may change is set, as by `--set`."""
        if key.tunable:
            return self.with_value(key.name, value)
        rest = self.without(key.name)
        return replace(rest, recipe=rest.recipe.setting({key.name: value}))

    def with_typed(self, key: Key, text: str, baseline: Any) -> Draft:
        """Several values make the key a part of the grid."""
        first, *others = values_in(text, baseline)
        if others:
            rest = self.without(key.name)
            return replace(rest, grid={**self.grid, key.name: text})
        return self.with_key(key, first)

    def with_option(self, flag: str, text: str) -> Draft:
        return replace(self, options={**self.options, flag: text})

    def without(self, name: str) -> Draft:
        draft = self.with_value(name, None)
        rest = {other: value for other, value in draft.recipe.override.values.items() if other != name}
        return replace(draft, recipe=draft.recipe.overridden(rest))

    def with_override(self, values: Mapping[str, Any]) -> Draft:
        # What the override now says must not be outranked by an earlier `--set`.
        sets = {name: value for name, value in self.recipe.sets.items() if name not in values}
        grid = {name: text for name, text in self.grid.items() if name not in values}
        return replace(self, recipe=replace(self.recipe.overridden(values), sets=sets), grid=grid)

    def check(self) -> Config:
        return placement.resolve_on(self.workspace, self.recipe)

    def as_json(self, checked: Config | None) -> str:
        values, keys = dict(self.recipe.override.values), checked.keys if checked else {}
        for name in values.keys() & keys:
            with suppress(Refused):
                values[name] = coerce(keys[name], values[name])
        return json.dumps(nest(values), indent=2)
