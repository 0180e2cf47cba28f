"""A baseline's `[knobs]` table, which opens keys to proposals or narrows their ranges."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from engines.settings import Key
from engines.spec import Problem
from lab.config.coerce import Refused, coerce, coerce_choice, expand_prefix
from lab.errors import suggestion

KNOB_FIELDS = ("min", "max", "log", "choices", "open")
# Proposals may change neither how a run is scored nor what is executed.
UNTUNABLE_TABLES = ("eval", "metrics", "environ", "knobs", "git")


def split_knobs(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The values without their knobs, and the knobs by key."""
    plain, knobs = {}, defaultdict[str, dict[str, Any]](dict)
    for name, value in values.items():
        if name.startswith("knobs."):
            key, _, part = name.removeprefix("knobs.").rpartition(".")
            knobs[key][part] = value
            if part in ("min", "max"):
                with suppress(Refused):  # `apply_knobs` reports it
                    knobs[key][part] = expand_prefix(value)
        else:
            plain[name] = value
    return plain, dict(knobs)


def apply_knobs(
    keys: Mapping[str, Key],
    knobs: Mapping[str, dict[str, Any]],
    baseline: Mapping[str, Any],
    sets: Mapping[str, Any],
) -> tuple[dict[str, Key], list[Problem]]:
    """The keys with the knobs' ranges and choices applied, and any problems with the knobs."""
    updated, problems = dict(keys), []
    for name, knob in knobs.items():
        try:
            if unknown := sorted(set(knob) - set(KNOB_FIELDS)):
                example = '"train.lr" = { min = 1e-5, max = 1.0, log = true }, or { choices = [...] }'
                raise Refused(f"{unknown[0]} is not a part of a knob; write {example}")
            if name not in keys:
                remedy = "give it a value first, as with --set"
                elsewhere = next((key for key in keys if key.endswith(f".{name}")), None)
                close = f"did you mean {elsewhere}?" if elsewhere else suggestion(name, keys, "")
                raise Refused(
                    f"the baseline has no {name}; " + (f"{close} If not, {remedy}" if close else remedy)
                )
            if "." not in name or name.split(".")[0] in UNTUNABLE_TABLES or keys[name].derived:
                raise Refused(f"no proposal may change {name}; remove this knob")
            updated[name] = _with_knob(keys[name], knob, baseline.get(name), sets.get(name))
        except Refused as refusal:
            problems.append(Problem(f"knobs.{name}", str(refusal)))
    return updated, problems


def _with_knob(key: Key, knob: dict[str, Any], current: Any, given: Any) -> Key:
    if knob.keys() == {"open"}:
        return replace(key, tunable=coerce(Key("open", bool), knob["open"]) or key.tunable)
    if "choices" in knob:
        if not isinstance(knob["choices"], list) or not knob["choices"]:
            raise Refused("choices must be a list of one value or more")
        example = given if current is None else current
        choices = tuple(coerce_choice(key, choice, example) for choice in knob["choices"])
        return replace(key, tunable=True, choices=choices, search=choices)
    if key.kind is object:
        is_integer = all(
            isinstance(value, int) for value in (current, knob.get("min", 0), knob.get("max", 0))
        )
        key = replace(key, kind=int if is_integer else float)
    if key.kind not in (int, float):
        raise Refused(f"{key.name} is not a number; list its choices instead")
    low = coerce(key, knob["min"]) if "min" in knob else key.low
    high = coerce(key, knob["max"]) if "max" in knob else key.high
    log = coerce(Key("log", bool), knob.get("log", key.log))
    if low is None or high is None or low > high:
        raise Refused("needs a min, and a max that is no smaller")
    if log and low <= 0:
        if "log" in knob:
            raise Refused("a log scale needs a min above 0")
        log = False
    return replace(key, tunable=True, low=low, high=high, search=(low, high), log=log)
