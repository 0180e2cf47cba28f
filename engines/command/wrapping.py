"""Makes a config of a command as it was typed. Its options become keys of `[train]`."""

from __future__ import annotations

import difflib
import math
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from engines.command import guessing, names
from engines.command.script import Script, script_place
from engines.command.template import RUN_PLACEHOLDERS, literal, placeholders
from engines.settings import MAX_SEED, PLAIN_WORD
from engines.spec import Values, Wrapped
from engines.util.secret_names import SECRET_NAME

NAME = r"[A-Za-z_][\w-]*(?:\.[A-Za-z_][\w-]*)*"
# `--lr=1`, and Hydra's `lr=1`, `+lr=1` and `++lr=1`.
ASSIGNMENT = re.compile(rf"((?:--?|\+{{0,2}})({NAME})=)(.+)", re.DOTALL)
FLAG = re.compile(rf"--?({NAME})")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
SEED = re.compile(r"(\w+\.)*((random|rng|manual)_)?seed")
TASK = re.compile(
    r"(\w+\.)*(env|environment|task|game|dataset|domain|scenario|suite|map)([._](id|name|env_name))?"
    r"|gym_id|data(_(dir|path|root))?"
)
# In an option's declaration.
FLOAT = re.compile(r"type ?= ?float\b|^: float$")
NO_SINGLE_VALUE = re.compile(
    r"""action ?=(?! ?["']store["'])|nargs ?=(?! ?["']\?)|is_flag|^: (bool|[Ll]ist|[Tt]uple)$"""
)
SEED_KEY, TOTAL_KEY, DEVICE_KEY = "seed", "total_timesteps", "device"
# Distinctive enough that, if the script does not declare one, it was meant for the lab.
LAB_FLAGS = ("--seeds", "--set", "--grid", "--knob", "--headless", "--detach", "--max-time", "--objective")
NO_SEED = "warning: the command has no --seed, so a script that seeds itself gives one result for all seeds"


class Option(NamedTuple):
    place: int
    before: str
    """What stands before the value in its word."""
    name: str
    text: str


def wrap(typed: Sequence[str], folder: Path, sets: Values, varied: Collection[str]) -> Wrapped:
    """`varied` are the keys that will be changed, which the command is given if the script takes them."""
    if typed[0].endswith(".py") and not shutil.which(folder / typed[0]):
        typed = ["python", *typed]
    runs_a_file = len(typed) > 1 and Path(typed[0]).name.startswith("python") and typed[1].endswith(".py")
    if (
        runs_a_file
        and not placeholders(typed[1:2])
        and "cwd" not in sets
        and not (folder / typed[1]).exists()
    ):
        raise LookupError(f"there is no {typed[1]} in {folder}; give its path from there")
    command, script = [literal(word, RUN_PLACEHOLDERS) for word in typed], Script(typed, folder)
    train: dict[str, Any] = {}
    for option in _keyed(list(_options(typed))):
        command[option.place] = f"{option.before}{{train.{option.name}}}"
        train[option.name] = _as_declared(script, option.name, _value(option))
    lines = [f"settings from the command: {', '.join(f'train.{name}' for name in train) or 'none'}"]
    lines += _remarks(typed, script, sets)
    for name in dict.fromkeys(key.removeprefix("train.") for key in varied if key.startswith("train.")):
        if name in train or name.lower().replace("-", "_") in train:
            continue
        if flag := script.flag_for(name):
            if flag in typed or NO_SINGLE_VALUE.search(script.declaration(name)):
                raise LookupError(f"{flag} takes no single value, so it is no key; type it in the command")
            value, first = f"{{train.{name}}}", script_place(typed)
            end = command.index("--", first) if "--" in command[first:] else len(command)
            command[end:end] = [flag + value] if flag.endswith("=") else [flag, value]
            lines.append(f"the script takes {flag}, so train.{name} is passed on")
            default = None if name == SEED_KEY or f"train.{name}" in sets else script.default(name)
            if default is not None and _fits(name, default):
                train[name] = _as_declared(script, name, default)
                lines[-1] += f"; its default, {default}, is the baseline's value"
        elif name == SEED_KEY:
            lines.append(NO_SEED)
        elif name != TOTAL_KEY:
            close = difflib.get_close_matches(name, [*train, *script.options], 1)
            remedy = f"did you mean train.{close[0]}?" if close else "add its option to the command"
            raise LookupError(f"train.{name} would never reach the script; {remedy}")
    given = dict.fromkeys([*(f"train.{name}" for name in train), *sorted(placeholders(command))])
    task_keys = [key for key in given if key.startswith("train.") and TASK.fullmatch(key)]
    opened = [
        key for name in train if (key := f"train.{name}") not in task_keys and _is_tunable(name, train[name])
    ]
    entry = script.entries[0] if script.entries else folder / Path(typed[script_place(typed)]).name[:40]
    name = entry.parent.name if entry.stem in ("__main__", "__init__") else entry.name
    values = {
        "env_name": f"{entry.parent.name}/{entry.name}",
        "command": command,
        "snapshot": True,
        "stop_on_nan": True,
        "objective_window": guessing.usual_window(sets.get("objective") or ""),
        **({"task_keys": task_keys} if task_keys else {}),
        **{f"train.{name}": value for name, value in train.items()},
        **{f"knobs.{key}.open": True for key in opened},
    }
    return Wrapped(name, values, tuple(lines))


def _as_declared(script: Script, name: str, value: Any) -> Any:
    """`--weight-decay 0` would otherwise be searched in whole numbers."""
    is_float = isinstance(value, int) and name != TOTAL_KEY and FLOAT.search(script.declaration(name))
    return float(value) if is_float else value


def _fits(name: str, value: Any) -> bool:
    """The two keys that the lab declares as counts."""
    counts = isinstance(value, int) and (0 <= value <= MAX_SEED if name == SEED_KEY else value > 0)
    return counts or name not in (SEED_KEY, TOTAL_KEY)


def _remarks(typed: Sequence[str], script: Script, sets: Values) -> Iterator[str]:
    for flag in LAB_FLAGS if script.entries else ():
        if flag in typed and not script.flag_for(flag.removeprefix("--")):
            yield f"warning: {flag} goes to the script; if it is meant for the lab, put it before --"
    if (objective := sets.get("objective")) and sets.get("goal") == "max" and not names.is_result(objective):
        yield f"a higher {objective} is taken as better; --goal min turns that round"


def _options(words: Sequence[str]) -> Iterator[Option]:
    def is_value(place: int) -> bool:
        word = words[place] if place < len(words) else "-"
        return bool(NUMBER.fullmatch(word) or (word and word[0] != "-" and not ASSIGNMENT.fullmatch(word)))

    for place in range(script_place(words) + 1, len(words)):
        if assignment := ASSIGNMENT.fullmatch(words[place]):
            yield Option(place, assignment[1], assignment[2].replace("-", "_"), assignment[3])
        elif (flag := FLAG.fullmatch(words[place])) and is_value(place + 1):
            # `--layers 64 64` is a list, which stays as it was typed.
            following = words[place + 1 : place + 3]
            if len(following) < 2 or not all(map(NUMBER.fullmatch, following)):
                yield Option(place + 1, "", flag[1].replace("-", "_"), words[place + 1])


def _keyed(options: list[Option]) -> Iterator[Option]:
    """Those that can be keys, under their keys' names."""
    given = Counter(option.name for option in options)
    seeds = [name for name in given if SEED.fullmatch(name)]
    for option in options:
        name = SEED_KEY if [option.name] == seeds else option.name
        # Hydra has `optimizer=adam optimizer.lr=0.1`, and a key cannot also be a table.
        if any(name.startswith(f"{other}.") for other in (*given, SEED_KEY, TOTAL_KEY, DEVICE_KEY)):
            name = name.replace(".", "_")
        option = option._replace(name=name)
        if (
            given[name] <= 1
            and not placeholders([option.text])
            and not SECRET_NAME.search(name)
            and _fits(name, _value(option))
        ):
            yield option


def _value(option: Option) -> Any:
    """A number, unless writing it again could change its meaning, as for `007`, `1.10` or hash `123e45`."""
    text = option.text
    if not NUMBER.fullmatch(text) or option.name == DEVICE_KEY or re.match(r"[-+]?0\d|\+|\d{3,}[eE]\d", text):
        return text
    if text.lstrip("-").isdigit():
        return int(text) if len(text) < 19 else text
    number = float(text)
    if option.name == TOTAL_KEY and number.is_integer():
        return int(number)
    return number if math.isfinite(number) and not re.fullmatch(r"[1-9]\d*\.\d+0", text) else text


def _is_tunable(name: str, value: Any) -> bool:
    """A proposal may change neither a path nor how a run is scored."""
    declared = name in (SEED_KEY, TOTAL_KEY, DEVICE_KEY)
    return not declared and not names.held_out(name) and bool(PLAIN_WORD.fullmatch(str(value)))
