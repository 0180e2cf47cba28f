"""Reads TOML and JSON leniently, with warnings for common mistakes and line numbers in errors."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lab.errors import LabError
from lab.parsing import tokenizer
from lab.parsing.text import decode, encoding_of
from lab.parsing.tokenizer import (
    MAX_DEPTH,
    ODD_SPACES,
    Scan,
    TooDeep,
    name_of,
    scan_json,
    scan_toml,
    without_comments,
)

MAX_BYTES = 1_000_000
# A fence that is never closed ends the search, or each later opening would scan the rest again.
FENCE = re.compile(r"^[ \t]*+```++[ \t]*+(\w*+)(.*?)(?:(?<!`)(```++)[ \t]*+$|\Z)", re.DOTALL | re.MULTILINE)
BLANK = re.compile(rf"[\s\0{ODD_SPACES}]*+")
TOML_PLACE = re.compile(r"(.*) \(at (?:line (\d+), column (\d+)|end of document)\)", re.DOTALL)
# Patterns of common mistakes in a line that fails to parse, each with its remedy.
COMMON_MISTAKES = (
    (r"[:=]\s*+[-+]?\d++,\d", "write a decimal point, and no thousands separator"),
    (r"(?i)[:=]\s*+[-+]?(nan|inf|infinity)\b", "give a finite number"),
    ("[\u2018\u2019\u201c\u201d]", 'use straight quotes (")'),
    (r"[:=]\s*+[-+]?\.\d", "put a 0 before the decimal point"),
    (r"[:=]\s*+(?!true|false|null)[^\W\d]", "put text in double quotes"),
)


@dataclass(frozen=True)
class Document:
    """A file's values under dotted keys, their line numbers, and any warnings."""

    source: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    lines: dict[str, int] = field(default_factory=dict, compare=False)

    def place(self, name: str) -> str:
        """The key's file and line, as a suffix for a message. Empty if it did not come from a file."""
        return f" ({Path(self.source).name}, line {self.lines[name]})" if name in self.lines else ""


def read_text(path: Path) -> str:
    return decode(_read_bytes(path))


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise LabError(f"{path}: {error.strerror}; check the path") from None
    if len(data) > MAX_BYTES:
        raise LabError(f"{path}: larger than 1 MB, so not a config; check the path")
    return data


def is_empty(text: str) -> bool:
    """Whether it holds only space and comments."""
    return bool(BLANK.fullmatch(without_comments(text)))


def read(path: Path) -> Document:
    data = _read_bytes(path)
    text, suffix = decode(data), path.suffix.lower()
    if is_empty(text):
        return Document(str(path))
    is_toml = suffix == ".toml" or (suffix != ".json" and _looks_like_toml(text))
    document = parse_toml(text, str(path)) if is_toml else parse_json(text, str(path))
    if not encoding_of(data).startswith("utf"):
        return replace(document, warnings=(*document.warnings, "not UTF-8, so read as Windows-1252"))
    return document


def _looks_like_toml(text: str) -> bool:
    if any(block[1].lower().startswith("json") for block in FENCE.finditer(text)):
        return False
    return "=" in without_comments(text).partition("{")[0]


def parse_toml(text: str, source: str) -> Document:
    try:
        return _parse(text, source, scan_toml, _load_toml)
    except LabError:
        # The raw text is tried first, since a fence may be part of a string.
        if (inner := _unfenced(text, source, "toml")) is None:
            raise
    return _with_fence_warning(_parse(inner, source, scan_toml, _load_toml))


def parse_json(text: str, source: str) -> Document:
    inner = _unfenced(text, source, "json")
    document = _parse(text if inner is None else inner, source, scan_json, _load_json)
    return document if inner is None else _with_fence_warning(document)


def json_items(text: str, source: str) -> list[str]:
    """The text of each object of a list, on its own lines for `parse_json`. Any other text is one item."""
    inner = _unfenced(text, source, "json") or text
    if not re.match(rf"{BLANK.pattern}\[", without_comments(inner)):
        return [text]
    try:
        scan = scan_json(inner)
        items = json.loads(scan.text)
    except json.JSONDecodeError as error:
        raise _syntax_error(scan, source, "JSON", error.msg, error.lineno, error.colno) from None
    except (TooDeep, tokenizer.TooLong, ValueError):
        return [text]  # `parse_json` says what is wrong with it
    if not items or not all(isinstance(item, dict) for item in items):
        raise LabError(f'{source}: a list must hold objects, such as [{{"train": {{"seed": 1}}}}]')
    texts, end = [], 0
    for _ in items:
        start = scan.text.index("{", end)
        end = json.JSONDecoder().raw_decode(scan.text, start)[1]
        texts.append("\n" * scan.text.count("\n", 0, start) + scan.text[start:end])
    return texts


def _unfenced(text: str, source: str, language: str) -> str | None:
    """The contents of the Markdown fence, padded to keep their line numbers."""
    blocks = [block for block in FENCE.finditer(text) if block[3]]
    blocks = [block for block in blocks if block[1].lower().startswith(language)] or blocks
    if len(blocks) > 1:
        raise LabError(f"{source}: holds {len(blocks)} Markdown fences; keep the one that is meant")
    return "\n" * text.count("\n", 0, blocks[0].start(2)) + blocks[0][2] if blocks else None


def _with_fence_warning(document: Document) -> Document:
    return replace(document, warnings=("read from inside a Markdown fence", *document.warnings))


def _parse(
    text: str, source: str, scanner: Callable[[str], Scan], load: Callable[[Scan, str], Any]
) -> Document:
    try:
        scan = scanner(text)
        leaves = list(_leaves(load(scan, source), ()))
    except (TooDeep, RecursionError):
        raise LabError(f"{source}: nested more than {MAX_DEPTH} deep, so not a config; flatten it") from None
    except tokenizer.TooLong as long:
        message = f"the key on line {long} has over {tokenizer.MAX_NAME} characters; shorten it"
        raise LabError(f"{source}: {message}") from None
    except ValueError:
        raise LabError(f"{source}: holds a number with thousands of digits; shorten it") from None
    paths: dict[str, tuple[str, ...]] = {}
    for path, _ in leaves:
        if (first := paths.setdefault(name_of(path), path)) != path:
            raise _duplicate_key_error(source, name_of(path), scan.lines.get(first), scan.lines.get(path))
    lines = {name_of(path): line for path, line in reversed(scan.lines.items())}
    return Document(source, {name_of(path): value for path, value in leaves}, tuple(scan.warnings), lines)


def _load_toml(scan: Scan, source: str) -> Any:
    try:
        return tomllib.loads(scan.text)
    except tomllib.TOMLDecodeError as error:
        found = TOML_PLACE.match(str(error))
        cause, at_line, at_column = found.groups() if found else (str(error), None, None)
    line = int(at_line or scan.text.rstrip().count("\n") + 1)
    for path, repeated in scan.repeats:
        if repeated <= line and cause.startswith(("Cannot", "Duplicate")):
            raise _duplicate_key_error(source, name_of(path), scan.lines[path], repeated)
    raise _syntax_error(scan, source, "TOML", cause, line, int(at_column or 1))


def _load_json(scan: Scan, source: str) -> Any:
    try:
        nested = json.loads(scan.text)
    except json.JSONDecodeError as error:
        raise _syntax_error(scan, source, "JSON", error.msg, error.lineno, error.colno) from None
    if not isinstance(nested, dict):
        raise LabError(f'{source}: must hold one object, such as {{"train": {{"seed": 1}}}}')
    for path, repeated in scan.repeats[:1]:
        raise _duplicate_key_error(source, name_of(path), scan.lines[path], repeated)
    return nested


def _syntax_error(scan: Scan, source: str, language: str, cause: str, line: int, column: int) -> LabError:
    near = scan.text.split("\n")[line - 1][max(0, column - 24) : column + 12]
    remedy = next(
        (remedy for pattern, remedy in COMMON_MISTAKES if re.search(pattern, near)), "mend that line"
    )
    key = scan.key_before(line, column)
    where = f"line {line}, column {column}" + (f", in {key[:80]}" if key else "")
    return LabError(f"{source}: not valid {language} at {where}: {cause[:200]}; {remedy}")


def _duplicate_key_error(source: str, name: str, first: int | None, second: int | None) -> LabError:
    return LabError(f"{source}: {name} is given twice, {on_lines(first, second)}; keep one")


def on_lines(first: int | None, second: int | None) -> str:
    return f"on line {first}" if first == second else f"on line {first} and line {second}"


def _leaves(table: dict[str, Any], within: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in table.items():
        path = (*within, name)
        yield from _leaves(value, path) if isinstance(value, dict) else [(path, value)]
