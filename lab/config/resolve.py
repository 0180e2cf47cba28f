"""Resolves a recipe into a checked config: baseline, then override, then `--set`, then derived values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from engines import registry
from engines.host import Host
from engines.settings import Key, Settings, declaration
from engines.spec import Derived, Engine, Origin, Problem
from engines.util.dotted_keys import flatten, nest
from lab.config import editable
from lab.config.coerce import show
from lab.config.knobs import apply_knobs, split_knobs
from lab.config.layers import LayerReader, canonical
from lab.config.proposals import BASELINE_FIELD, how_to_name, is_for, without_baseline
from lab.config.recipes import Recipe
from lab.errors import LabError
from lab.parsing.documents import Document
from lab.store import secrets
from lab.store.catalog import checkpoint_of
from lab.store.run import task_of
from lab.store.workspace import Workspace


class InvalidConfig(LabError):
    def __init__(self, name: str, problems: list[Problem]) -> None:
        lines = [f"  {problem.key}: {problem.message}" for problem in problems if problem.level == "error"]
        super().__init__("\n".join([f"{name} cannot run:", *lines]))
        self.problems = problems


@dataclass
class Config:
    """A resolved recipe. An invalid value falls back to the lower layer's, so all problems show at once."""

    recipe: Recipe
    host: Host
    problems: list[Problem]
    checked: Engine[Any] | None = None
    keys: dict[str, Key] = field(default_factory=dict)
    baseline: dict[str, Any] = field(default_factory=dict)
    derived: dict[str, Derived] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        return not any(problem.level == "error" for problem in self.problems)

    def require_ok(self) -> Config:
        if not self.ok:
            raise InvalidConfig(self.recipe.name, self.problems)
        return self

    @property
    def engine(self) -> Engine[Any]:
        if self.checked is None:
            raise InvalidConfig(self.recipe.name, self.problems)
        return self.checked

    @property
    def nested(self) -> dict[str, Any]:
        return dict(self.checked.settings.model_dump()) if self.checked else {}

    @property
    def values(self) -> dict[str, Any]:
        return flatten(self.nested)

    @property
    def task(self) -> str:
        return task_of(self.engine)

    def changes_from(self, before: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
        """Old and new value of each key that differs, except derived keys."""
        return {
            name: (before[name], value)
            for name, value in self.values.items()
            if name in before and value != before[name] and name not in self.derived
        }


def resolve(workspace: Workspace, recipe: Recipe, any_host: bool = False) -> Config:
    python = workspace.settings().python
    if python:
        python = Host(workspace.root).locate(python) or python
    host = Host(recipe.folder, python, any_host, partial(checkpoint_of, workspace, require_ended=True))
    config = Config(recipe, host, [])
    for document in (recipe.baseline, recipe.override):
        config.problems += [Problem(document.source, warning, "warning") for warning in document.warnings]
    try:
        _Resolver(config).run()
    except _FatalProblems as fatal:
        config.problems += fatal.problems
    config.problems = sorted(dict.fromkeys(config.problems), key=lambda problem: problem.level)
    return config


class _FatalProblems(Exception):
    def __init__(self, *problems: Problem) -> None:
        self.problems = problems


class _Resolver:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.problems = config.problems
        self.stated, self.knobs = split_knobs(config.recipe.baseline.values)
        asked = {
            name if "." in name else canonical(name): value
            for name, value in (*self.stated.items(), *config.recipe.sets.items())
        }
        place = "" if "engine" in config.recipe.sets else config.recipe.baseline.place("engine")
        self.engine_class = _engine_class(asked, place)
        self.model: type[Settings] = self.engine_class.model(asked)
        self.reader = LayerReader(declaration(self.model), self.knobs, self.problems)
        self.keys = self.reader.keys
        self.defaults = {"engine": self.engine_class.name, **self.engine_class.defaults(asked, config.host)}

    def run(self) -> None:
        config, recipe, reader = self.config, self.config.recipe, self.reader
        baseline = {name: key.default for name, key in self.keys.items() if not key.required}
        unstated = {name: value for name, value in self.defaults.items() if name not in self.stated}
        baseline |= reader.read(Document(values=unstated), {})
        baseline |= reader.read(replace(recipe.baseline, values=self.stated), self.defaults)
        sets = reader.read(Document(values=recipe.sets), baseline, from_text=True)
        for layer in (baseline, sets):
            if "engine" in layer:
                layer["engine"] = self.engine_class.name
        self._require({**baseline, **sets})
        # A proposal replaces the `--set` value of a knob, so the baseline must have the key too.
        kept = (name for name in sets if self.keys[name].required or name in self.knobs)
        baseline = {name: sets[name] for name in kept} | baseline
        config.keys, knob_problems = apply_knobs(self.keys, self.knobs, baseline, sets)
        self.problems += [_with_location(found, recipe.baseline.place(found.key)) for found in knob_problems]
        self.problems += _wrong_baseline(recipe)
        proposed = without_baseline(recipe.override)
        changed, restated = reader.read_override(proposed, config.keys, baseline, sets)
        reader.places |= dict.fromkeys(sets, "")

        tunable = frozenset(name for name, key in config.keys.items() if key.tunable)
        origin = Origin(config.host, self._engine(baseline).settings, frozenset(sets), tunable)
        values = baseline | changed | sets
        config.derived = self._engine(values).derive(origin)
        config.checked = self._engine(values | {name: d.value for name, d in config.derived.items()})
        config.baseline = baseline
        self._check_derived(sets, config.derived)
        self._check_baseline(baseline, origin)
        if any(self.keys[name].derived for name in restated):
            # An override cannot know what `--set` will change after it.
            alone = self._engine(baseline | changed).derive(replace(origin, set_keys=frozenset()))
            right = {name: d.value for name, d in config.derived.items()}
            self._check_derived({name: v for name, v in restated.items() if right.get(name) != v}, alone)
        refused = {problem.key for problem in self.problems}
        self.problems += [
            _with_location(found, reader.places.get(found.key, ""))
            for found in config.checked.problems(origin)
            if found.key not in refused
        ]
        self.problems += _common_problems(config.values)
        place = reader.places.get(editable.KEY, "")
        self.problems += [_with_location(found, place) for found in editable.problems(config)]
        for name, derived in config.derived.items():
            if derived.pinned:
                layer = sets if name in sets else changed if name in changed else baseline
                layer[name] = derived.value
        # Defaults are written in, so that a later release or an edited baseline cannot change this run.
        whole = Document(recipe.baseline.source, baseline | flatten(self.knobs, "knobs."))
        override = Document(recipe.override.source, changed)
        config.recipe = replace(recipe, baseline=whole, override=override, sets=sets)

    def _require(self, values: Mapping[str, Any]) -> None:
        missing = [key for key in self.keys.values() if key.required and key.name not in values]
        refused = {problem.key for problem in self.problems}
        if missing:
            unreported = (key for key in missing if key.name not in refused)
            raise _FatalProblems(
                *(Problem(key.name, f"is missing; add it. {key.meaning}") for key in unreported)
            )

    def _engine(self, values: Mapping[str, Any]) -> Engine[Any]:
        try:
            return self.engine_class(self.model.model_validate({**nest(values), "knobs": self.knobs}))
        except ValidationError as error:
            found = (Problem(".".join(map(str, item["loc"])), item["msg"]) for item in error.errors())
            raise _FatalProblems(*found) from None

    def _check_baseline(self, baseline: Mapping[str, Any], origin: Origin[Any]) -> None:
        """A stale derived value in a baseline is a warning; an invalid one that was chosen is an error."""
        names = [name for name in self.stated if name in self.keys and self.keys[name].derived]
        alone = self._engine(baseline).derive(replace(origin, set_keys=frozenset())) if names else {}
        for name in names:
            if (
                name in alone
                and name not in origin.set_keys
                and baseline[name] not in (None, alone[name].value)
            ):
                right = alone[name]
                message = f"the baseline's {baseline[name]} should be {right.value} ({right.reason})"
                message += self.config.recipe.baseline.place(name)
                self.problems.append(
                    Problem(name, message, "error" if right.chosen else "warning", right.value)
                )

    def _check_derived(self, stated: Mapping[str, Any], derived: Mapping[str, Derived]) -> None:
        for name, value in stated.items():
            right = derived.get(name)
            if right and self.keys[name].derived and value not in (None, right.value):
                message = f"{value} should be {right.value} ({right.reason}); use that, or leave it out"
                self.problems.append(Problem(name, message + self.reader.places[name], nearest=right.value))


def _wrong_baseline(recipe: Recipe) -> list[Problem]:
    if is_for(recipe, recipe.override):
        return []
    named = show(recipe.override.values[BASELINE_FIELD])
    message = f"this is for {named}, not {recipe.name}; use that baseline, or write {how_to_name(recipe)}"
    return [Problem(BASELINE_FIELD, message + recipe.override.place(BASELINE_FIELD))]


def _with_location(problem: Problem, place: str) -> Problem:
    return replace(problem, message=problem.message + place)


def _engine_class(values: Mapping[str, Any], place: str) -> type[Engine[Any]]:
    name = values.get("engine") or registry.engine_for_env(str(values.get("env_name", "")))
    if name is None:
        raise _FatalProblems(Problem("engine", f"is missing; add one of {', '.join(registry.names())}"))
    try:
        return registry.load(str(name).strip().lower())
    except LookupError as error:
        raise _FatalProblems(Problem("engine", f"{error}{place}")) from None


def _common_problems(values: Mapping[str, Any]) -> list[Problem]:
    problems = []
    if values["autopilot.resume_mode"] == "fresh" and values["autopilot.resume_from"]:
        message = "is ignored while autopilot.resume_mode is fresh; set that to continue"
        problems.append(Problem("autopilot.resume_from", message, "warning"))
    stored = "seems to hold a secret, which is stored with the run; pass it in the environment instead"
    problems += [Problem(name, stored, "warning") for name in secrets.in_config(values)]
    return problems
