"""A run being edited: a recipe whose override may hold incomplete input."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from engines.util.dotted_keys import nest
from lab.config.coerce import Refused, coerce
from lab.config.layers import canonical
from lab.config.recipes import Recipe, baselines, load_recipe, offered
from lab.config.resolve import Config, resolve
from lab.scheduling import placement
from lab.store import inbox
from lab.store.catalog import Catalog
from lab.store.run import Run
from lab.store.workspace import Workspace


def as_text(value: Any) -> str:
    """A value as one would type it."""
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


@dataclass(frozen=True)
class Draft:
    workspace: Workspace
    recipe: Recipe
    parent: Run | None = None
    proposal: str | None = None
    """The staged proposal that it came from, if any. Queueing the draft clears it from the inbox."""

    @classmethod
    def of_baseline(cls, workspace: Workspace, name: str) -> Draft:
        return cls(workspace, load_recipe(workspace, name))

    @classmethod
    def cloning(cls, workspace: Workspace, run: Run) -> Draft:
        return cls(workspace, Recipe.saved_in(run.dir), run)

    @classmethod
    def of_proposal(cls, catalog: Catalog, text: str) -> Draft:
        """Applies a proposal to the newest run's baseline, keeping that run's untunable `--set` values."""
        workspace, override = catalog.workspace, inbox.parse(catalog.workspace, text)
        latest = catalog.latest(None)
        if latest is None:
            recipe = load_recipe(workspace, offered(catalog)[0][0])
        elif latest.imported and latest.request.baseline in baselines(workspace):
            recipe = load_recipe(workspace, latest.request.baseline)
        else:
            recipe = Recipe.saved_in(latest.dir)
        keys = resolve(workspace, recipe, any_host=True).keys if recipe.sets else {}
        kept = {name: value for name, value in recipe.sets.items() if name in keys and not keys[name].tunable}
        return cls(workspace, replace(recipe, override=override, sets=kept), proposal=text)

    def continuing(self, source: str) -> Draft:
        return self.with_value("autopilot.resume_mode", "continue").with_value(
            "autopilot.resume_from", source
        )

    @property
    def written(self) -> dict[str, Any]:
        return self.recipe.override.values | self.recipe.sets

    def text_of(self, name: str, baseline: Any) -> str:
        matching = (value for other, value in reversed(self.written.items()) if canonical(other) == name)
        return as_text(self.written.get(name, next(matching, baseline)))

    def with_value(self, name: str, value: Any) -> Draft:
        values = self.recipe.override.values
        kept = {other: values[other] for other in values if other == name or canonical(other) != name}
        return self.with_override({**kept, name: value})

    def without(self, name: str) -> Draft:
        recipe = self.with_value(name, None).recipe
        rest = {other: value for other, value in recipe.override.values.items() if other != name}
        return replace(self, recipe=recipe.overridden(rest))

    def with_override(self, values: Mapping[str, Any]) -> Draft:
        # What the override now says must not be outranked by an earlier `--set`.
        sets = {name: value for name, value in self.recipe.sets.items() if name not in values}
        return replace(self, recipe=replace(self.recipe.overridden(values), sets=sets))

    def check(self) -> Config:
        return placement.resolve_on(self.workspace, self.recipe)

    def as_json(self, checked: Config | None) -> str:
        values, keys = dict(self.recipe.override.values), checked.keys if checked else {}
        for name in values.keys() & keys:
            with suppress(Refused):
                values[name] = coerce(keys[name], values[name])
        return json.dumps(nest(values), indent=2)
