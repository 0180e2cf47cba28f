"""Reads TOML and JSON files as people and agents write them."""

from __future__ import annotations

import codecs
import json
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lab.errors import LabError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
FENCE = re.compile(r"^[ \t]*```[a-zA-Z5]*[ \t]*\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)
STRING = r'"(?:[^"\\\n]|\\.)*+"?'
COMMENT = re.compile(rf"{STRING}|(//[^\n]*|#[^\n]*|/\*.*?(?:\*/|\Z))", re.DOTALL)
TRAILING_COMMA = re.compile(rf"{STRING}|(,)(?=\s*+[}}\]])")


@dataclass(frozen=True)
class Document:
    """A file's values under dotted keys, and what was odd about it."""

    source: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def encoding_of(data: bytes) -> str:
    if data.startswith(codecs.BOM_UTF16_LE) or data[1:4:2] == b"\0\0":
        return "utf-16-le"
    if data.startswith(codecs.BOM_UTF16_BE) or data[0:3:2] == b"\0\0":
        return "utf-16-be"
    return "utf-8"


def decode(data: bytes) -> str:
    text = data.decode(encoding_of(data), errors="replace")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise LabError(f"{path}: {error.strerror}; check the path") from None
    if len(data) > MAX_BYTES:
        raise LabError(f"{path}: larger than 1 MB, so not a config; check the path")
    return decode(data)


def read(path: Path) -> Document:
    text = read_text(path)
    is_toml = path.suffix.lower() == ".toml" or (path.suffix.lower() != ".json" and "=" in text.split("{")[0])
    return parse_toml(text, str(path)) if is_toml else parse_json(text, str(path))


def parse_toml(text: str, source: str) -> Document:
    try:
        return Document(source, _dotted(tomllib.loads(text), source))
    except tomllib.TOMLDecodeError as error:
        raise LabError(f"{source}: not valid TOML: {error}; mend that line") from None
    except RecursionError:
        raise _too_deep(source) from None


def parse_json(text: str, source: str) -> Document:
    warnings = []
    if fenced := FENCE.search(text):
        warnings.append("read from inside a Markdown fence")
        text = "\n" * text.count("\n", 0, fenced.start(1)) + fenced[1]
    for pattern, what in ((COMMENT, "comments"), (TRAILING_COMMA, "a trailing comma")):
        cleaned = pattern.sub(_blank_out, text)
        if cleaned != text:
            warnings.append(f"ignored {what}, which JSON does not allow")
        text = cleaned
    try:
        nested = json.loads(text, object_pairs_hook=lambda pairs: _without_repeats(pairs, source))
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise LabError(f"{source}: not valid JSON at {where}: {error.msg}; mend that line") from None
    except ValueError as error:
        raise LabError(f"{source}: not valid JSON: {error}") from None
    except RecursionError:
        raise _too_deep(source) from None
    if not isinstance(nested, dict):
        raise LabError(f'{source}: must hold one object, such as {{"train": {{"seed": 1}}}}')
    return Document(source, _dotted(nested, source), tuple(warnings))


def _blank_out(match: re.Match[str]) -> str:
    """Leaves strings alone, and keeps line and column numbers true."""
    return match[0] if match[1] is None else re.sub(r"[^\n]", " ", match[0])


def _without_repeats(pairs: list[tuple[str, Any]], source: str) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for name, value in pairs:
        if name in table:
            raise LabError(f"{source}: {name} is given twice; keep one")
        table[name] = value
    return table


def _dotted(table: dict[str, Any], source: str, prefix: str = "", depth: int = 1) -> dict[str, Any]:
    pairs: list[tuple[str, Any]] = []
    for name, value in table.items():
        if depth + name.count(".") > MAX_DEPTH:
            raise _too_deep(source)
        if isinstance(value, dict):
            pairs += _dotted(value, source, f"{prefix}{name}.", depth + 1).items()
        else:
            _check_depth(value, source, depth)
            pairs.append((prefix + name, value))
    return _without_repeats(pairs, source)


def _check_depth(value: Any, source: str, depth: int) -> None:
    if isinstance(value, list | dict):
        if depth >= MAX_DEPTH:
            raise _too_deep(source)
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, source, depth + 1)


def _too_deep(source: str) -> LabError:
    return LabError(f"{source}: nested more than {MAX_DEPTH} deep, so not a config; flatten it")
