"""Converts a user-written value to its key's type, or explains why it is invalid."""

from __future__ import annotations

import json
import math
import re
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from lab import formatting
from lab.config.lists import split_items, unquoted
from lab.errors import LabError, suggestion

if TYPE_CHECKING:
    from engines.settings import Key

BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}
UNSET = ("", "none", "null", "unset")
WITH_COMMA = re.compile(r"\s*[-+]?\d++(,\d++)++(\.\d++)?([eE][-+]?\d++)?\s*")
WITH_EXPONENT = re.compile(r"\s*[-+]?[\d.]++[eE]\+?\d++\s*")
WITH_PREFIX = re.compile(r"\s*([-+]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30}))\s*([kKmMgGtT])\s*")
IN_A_LIST = re.compile(r"(?<=[\[,])[^\[\],]++(?=[\],])")


class Refused(Exception):
    def __init__(self, message: str, nearest: Any = None) -> None:
        super().__init__(message)
        self.nearest = nearest


def coerce(key: Key, value: Any, from_text: bool = False) -> Any:
    """`from_text` marks command-line or form input, which must be parsed even for an untyped key."""
    word = value.strip().lower() if isinstance(value, str) else None
    if key.nullable and (value is None or word in UNSET or (word == "auto" and key.kind is int)):
        return None
    if word == "auto" and key.auto is not None:
        return key.auto
    if key.required and word == "":
        raise Refused("is empty; give it a value")
    if key.or_list and not key.choices and (items := _items(value)) is not None:
        if not items and key.default != []:
            raise Refused("is an empty list; give one value or more")
        return [coerce(replace(key, or_list=False), item) for item in items]
    if isinstance(value, str) and key.kind is list and value.lstrip().startswith("["):
        value = _literal(_balanced(value))
    elif from_text and isinstance(value, str) and key.kind in (object, list):
        value = _literal(value)
    elif (
        from_text
        and key.kind is str
        and isinstance(value, str)
        and formatting.setting(unquoted(value)) == value
    ):
        value = unquoted(value)  # text is shown in quotes if it is empty or has odd spaces
    if key.choices:
        return _choice(key, value)
    if key.kind is bool:
        if isinstance(value, bool) or word in BOOLEANS:
            return BOOLEANS[word] if word else value
        raise Refused(f"{show(value)} is not a boolean; use true or false")
    if key.kind in (int, float):
        return _within_range(key, _number(key, value))
    if key.kind is list and not isinstance(value, list):
        raise Refused(f'{show(value)} is not a list; write each item in quotes, as ["first", "second"]')
    if key.kind is list:
        return [_text(item) for item in value]
    return _text(value) if key.kind is str else _require_json_value(value)


def coerce_untyped(key: Key, value: Any, example: Any, from_text: bool) -> Any:
    """Coerces the value of a key with no declared type, guided by a known valid `example`."""
    if isinstance(example, float) and isinstance(value, str) and WITH_COMMA.fullmatch(value):
        raise _comma_error(value)
    if example in ("True", "False") and str(value).lower() in ("true", "false"):
        return str(value).capitalize()  # as the script spells it
    if isinstance(example, str) and isinstance(value, str) and re.fullmatch(r"[\d.]+", example):
        return value  # a version or an id, in which 1.10 is not 1.1
    if example is not None and isinstance(value, str) and value.lstrip().startswith("{"):
        return _text(value)  # as a table, it would replace the key with others
    if isinstance(example, list) and isinstance(value, str) and value.lstrip().startswith("["):
        return coerce(key, _with_counts(_balanced(value), example), from_text=True)
    is_number = _is_number(example)
    read = coerce(key, _with_counts(value, example), from_text or is_number or isinstance(example, bool))
    # A script that counts with int() cannot read 10000000.0.
    if is_number and isinstance(example, int) and isinstance(value, str) and WITH_EXPONENT.fullmatch(value):
        return int(read) if isinstance(read, float) and read.is_integer() else read
    return read


def expand_prefix(value: Any) -> Any:
    """The exact number that text such as `150k` or `1.5M` stands for. Anything else is left as it is."""
    match = WITH_PREFIX.fullmatch(value) if isinstance(value, str) else None
    if match is None:
        return value
    digits, prefix = match.groups()
    if prefix not in formatting.PREFIXES:
        meant = digits + prefix.swapcase()
        raise Refused(
            f"{show(value)} is ambiguous; write {meant} for {expand_prefix(meant)}, or give all its digits"
        )
    exact = Fraction(digits) * 1000 ** formatting.PREFIXES.index(prefix)
    return int(exact) if exact.denominator == 1 else float(exact)


def _with_counts(value: Any, example: Any) -> Any:
    """With `2M` spelt out, if the example is a number or a list of numbers."""
    items = _literal(example) if isinstance(example, str) else example
    if isinstance(value, str) and isinstance(items, list) and items and all(map(_is_number, items)):
        spelt = IN_A_LIST.sub(lambda item: str(expand_prefix(item[0])), value)
        return value if spelt == value else _literal(spelt)
    return expand_prefix(value) if _is_number(example) else value


def coerce_choice(key: Key, value: Any, current: Any) -> Any:
    """One of a knob's choices. For an untyped key, `2M` is a number only where its value is one."""
    return coerce(key, _with_counts(value, current) if key.kind is object else value)


def parse_seconds(flag: str, text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*)\s*([smhd]?)", text.strip().lower())
    if match is None or not float(match[1]):
        raise LabError(f"{flag} {text} is not a length of time; write it as 45s, 90m or 8h")
    return float(match[1]) * {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}[match[2]]


def show(value: Any) -> str:
    try:
        text = json.dumps(value, default=str, ensure_ascii=False)
    except (ValueError, RecursionError):
        return "a value this large"
    return text if len(text) <= 60 else text[:57] + "..."


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _balanced(text: str) -> str:
    try:
        split_items(text)
    except ValueError as error:
        raise Refused(f"in {show(text)}, {error}") from None
    return text


def _items(value: Any) -> list[Any] | None:
    """Of a list, or of text in brackets, whose items need no quotes. None for anything else."""
    if isinstance(value, str) and (text := value.strip()).startswith("[") and _balanced(text).endswith("]"):
        return [unquoted(item) for item in split_items(_balanced(text[1:-1])) if item]
    return value if isinstance(value, list) else None


def _literal(text: str) -> Any:
    for parse in (json.loads, int, float, lambda word: BOOLEANS[word.strip().lower()]):
        try:
            return parse(text)
        except (ValueError, KeyError, RecursionError):
            continue
    return text


def _require_json_value(value: Any) -> Any:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        raise Refused(f"{show(value)} cannot be stored; use a finite number, text or a boolean") from None
    return value


def _text(value: Any) -> str:
    if (
        isinstance(value, bool)
        or not isinstance(value, str | int | float)
        or "\0" in str(_require_json_value(value))
    ):
        raise Refused(f"{show(value)} is not text; put it in quotes")
    return str(value)


def _choice(key: Key, value: Any) -> Any:
    literal = _literal(value) if isinstance(value, str) else _require_json_value(value)
    if all(map(_is_number, key.choices)):
        literal = expand_prefix(literal)
    for choice in key.choices:
        same_kind = isinstance(choice, bool) == isinstance(literal, bool)
        if (same_kind and choice == literal) or str(choice).lower() == str(value).strip().lower():
            return choice
    remedy = suggestion(str(value).lower(), map(str, key.choices), "")
    raise Refused(f"{show(value)} is not one of {key.allowed}" + (f"; {remedy}" if remedy else ""))


def _number(key: Key, value: Any) -> float:
    if isinstance(value, str):
        if key.or_list and "," in value:
            raise Refused(
                f"{show(value)} has a comma; write a list as [{value.strip()}], or one number without it"
            )
        if WITH_COMMA.fullmatch(value):
            raise _comma_error(value)
        value = expand_prefix(_literal(value.strip()))
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Refused(
            f"{show(value)} is not a number; give one" + (f" in {key.allowed}" if key.allowed else "")
        )
    if not -1e300 < value < 1e300:
        raise Refused(f"{show(value)} is not a finite number; give one")
    if key.kind is int and value != math.floor(value):
        nearest = _clamp(key, round(value))
        raise Refused(f"{value} is not a whole number; use {nearest}", nearest)
    return int(value) if key.kind is int else float(value)


def _comma_error(text: str) -> Refused:
    return Refused(f"{show(text)} has a comma; write a decimal point, and no thousands separator")


def _within_range(key: Key, value: float) -> float:
    nearest = _clamp(key, value)
    if nearest != value:
        given, valid = (str(number).removesuffix(".0") for number in (value, nearest))
        raise Refused(f"{given} is outside {key.allowed}; the nearest valid value is {valid}", nearest)
    return value


def _clamp(key: Key, value: float) -> float:
    low, high = -math.inf if key.low is None else key.low, math.inf if key.high is None else key.high
    clamped = min(max(value, low), high)
    return int(clamped) if key.kind is int else float(clamped)
