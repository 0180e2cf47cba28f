"""A config for an environment that comes with none: the lab looks at it, and the engines suggest settings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engines import registry
from engines.gym import spec as gym
from engines.gym.constants import OWN_KEYS
from engines.settings import Key
from engines.spec import Suggestion
from engines.util.dotted_keys import nest
from engines.util.files import user_path
from lab.config.coerce import Refused, coerce
from lab.errors import LabError

# What an environment is made from, besides its name.
MAKING_KEYS = {"wrappers": list, "module_folder": str}


class UnknownEnvironment(LabError):
    pass


@dataclass(frozen=True)
class Choice:
    env_name: str
    suggestion: Suggestion
    lines: tuple[str, ...]
    """What was seen and chosen, for the user."""


def is_surely_environment(text: str) -> bool:
    """A versioned id or a reference. Gymnasium also takes a bare name, as a mistyped baseline would be."""
    return re.search(r"-v\d+$|.:[\w/-]+$", text) is not None


def choose(text: str, sets: Mapping[str, Any]) -> Choice:
    """`sets` may name the engine, and give the environment arguments and wrappers."""
    name = _name(text)
    facts = _measure(name, sets)
    asked = str(sets.get("engine", "")).strip().lower()
    try:
        suggestions = {
            each: registry.load(each).suggest(facts) for each in ([asked] if asked else registry.names())
        }
    except LookupError as error:
        raise LabError(str(error)) from None
    offers = {engine: found for engine, found in suggestions.items() if found and (asked or found.rank)}
    if not offers:
        who = f"the {asked} engine has no settings" if asked else "no installed engine has settings"
        raise LabError(f"{who} for {text}; write a config for it, or see what `lab doctor` says is missing")
    engine = max(offers, key=lambda each: offers[each].rank)
    limit = f"up to {facts['episode_limit']:,} steps" if facts["episode_limit"] else "no known limit"
    lines = (
        f"{name}: observations {facts['observations']}, actions {facts['actions']}, "
        f"episodes of {limit}, {1000 * facts['step_seconds']:.2g} ms a step",
        f"engine {engine}: {'as asked' if asked else offers[engine].reason}",
        *(f"warning: {warning}" for warning in facts["warnings"]),
    )
    return Choice(name, offers[engine], lines)


def _name(text: str) -> str:
    """A file has one name however its path is typed, so that its runs share a task."""
    file, _, attribute = text.rpartition(":")
    if not file.endswith(".py"):
        return text
    path = user_path(file).resolve()
    if not path.is_file():
        raise LabError(f"{text}: there is no file {path}; give its path from this folder")
    return f"{path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path}:{attribute}"


def _measure(name: str, sets: Mapping[str, Any]) -> gym.Facts:
    engines_own = {f"env.{key}" for keys in OWN_KEYS.values() for key in keys}
    values: dict[str, Any] = {}
    for key, value in sets.items():
        kind = (
            str if key.startswith("environ.") else object if key.startswith("env.") else MAKING_KEYS.get(key)
        )
        if kind and key not in engines_own:
            try:
                values[key] = coerce(Key(key, kind), value, from_text=True)
            except Refused as refusal:
                raise LabError(f"--set {key}: {refusal}") from None
    config = {"env_name": name, "env": {}, "environ": {}, **nest(values)}
    config["module_folder"] = gym.module_folder(config, Path.cwd())
    facts = gym.probe(config, gym.MEASURE)
    if errors := [
        problem
        for problem in gym.problems(name, facts, "mend that, or give any arguments as --set env.NAME=VALUE")
        if problem.level == "error"
    ]:
        kind_of_error = UnknownEnvironment if facts.get("unregistered") else LabError
        raise kind_of_error(
            "\n".join(f"{each.key}: {each.message}".removeprefix("env_name: ") for each in errors)
        )
    return facts
