"""What all commands share: common flags, and printing."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, Token, validators

from engines.scores import usual_goal
from engines.util.files import to_json, user_path
from lab.cli import completers
from lab.config.coerce import Refused, expand_prefix
from lab.config.commands import parse_knobs
from lab.config.recipes import parse_assignments
from lab.errors import LabError
from lab.formatting import plain

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
Json = Annotated[
    bool, Parameter(name="--json", help="Print one JSON document, and all else on standard error.")
]
Sets = Annotated[
    list[str] | None,
    Parameter(name="--set", help="KEY=VALUE. Changes any key; repeat for more.", completer=completers.keys),
]
Override = Annotated[Path | None, Parameter(help="A JSON or TOML file of changes to tunable keys.")]
Task = Annotated[
    str | None, Parameter(help="The task that `latest` and `best` refer to.", completer=completers.tasks)
]
RunName = Annotated[
    str, Parameter(help="An id, a unique part of one, a name, `latest` or `best`.", completer=completers.runs)
]
RunNames = Annotated[
    str,
    Parameter(
        help="Each an id, a part of one, a name, `latest`, `best`, a group, `tag:T` or a glob of names.",
        completer=completers.runs,
    ),
]
Where = Annotated[
    str | None, Parameter(help="Only the runs that meet this, as in 'train.lr < 0.01 and score > 0.5'.")
]
ConfigName = Annotated[
    str,
    Parameter(
        help="A config's path, a baseline's name, an environment, or `--` and a command.",
        completer=completers.configs,
    ),
]
EngineName = Annotated[
    str | None, Parameter(help="The engine for an environment. By default the lab chooses.")
]
ObjectiveName = Annotated[
    str | None,
    Parameter(
        help="The metric that ranks runs, such as a script's val_loss or an environment's info/profit."
    ),
]
Goal = Annotated[
    Literal["max", "min"] | None,
    Parameter(
        help="Whether more of it is better. With --objective, the default is min for a loss or an error."
    ),
]
Knobs = Annotated[
    list[str] | None,
    Parameter(name="--knob", help="KEY=LOW..HIGH, KEY=LOW..HIGH:log or KEY=A,B. Opens a key to the search."),
]


def _count(_: Any, tokens: Sequence[Token]) -> int:
    try:
        return int(str(expand_prefix(tokens[0].value)))
    except (Refused, ValueError):
        raise ValueError("Give a whole number, such as 200 or 2k.") from None


Count = Annotated[int | None, Parameter(converter=_count, validator=validators.Number(gte=1))]


def with_flags(
    sets: dict[str, str], engine: str | None = None, objective: str | None = None, goal: str | None = None
) -> dict[str, str]:
    """The `--set` values, with those that have a flag of their own."""
    goal = goal or sets.get("goal") or (objective and usual_goal(objective))
    flags = {"engine": engine, "objective": objective, "goal": goal}
    return sets | {name: value for name, value in flags.items() if value}


def knob_table(knobs: list[str] | None) -> dict[str, dict[str, Any]]:
    return parse_knobs(parse_assignments(knobs or [], "--knob"))


def figure_path(given: Path) -> Path:
    """The value of `--plot`."""
    path = user_path(given)
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise LabError(f"--plot {path}: end the name with one of {', '.join(FIGURE_SUFFIXES)}")
    if not path.parent.is_dir():
        raise LabError(f"--plot {path}: there is no folder {path.parent}; make it first")
    return path


def load(target: str) -> Any:
    module, _, name = target.partition(":")
    return getattr(importlib.import_module(module), name)


def on_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def say(text: str, as_json: bool = False) -> None:
    """Prints human-readable text. With `as_json` it goes to stderr, leaving stdout for the JSON."""
    stream = sys.stderr if as_json else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(plain(text).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def print_result(document: Any, text: str, as_json: bool) -> None:
    if as_json:
        print(to_json(document, indent=2))
    elif text:
        say(text)
