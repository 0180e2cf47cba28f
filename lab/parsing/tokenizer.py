"""One pass over TOML or JSON before it is parsed: finds key lines, checks depth and fixes small mistakes.

The parsers give no lines, and tomllib takes minutes over a key of many parts, so depth is checked here.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate

import jsonstrip

MAX_DEPTH = 32
# Every key repeats the names of the tables above it, so long ones could fill the memory.
MAX_NAME = 500
# An int in the path distinguishes the items of a list.
KeyPath = tuple[str | int, ...]

STRING = r'"(?:[^"\\\n]|\\.)*+"?'
LITERAL = r"'[^'\n]*+'?"
LONG_STRING = r'"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"{0,5}' + r"|'''(?:[^']|'(?!''))*+'{0,5}"
# Spaces that come along with text copied from a web page or a chat.
ODD_SPACES = "\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"
REST = rf"(?P<odd>[{ODD_SPACES}]++)|(?P<mark>[][{{}},=])|(?P<word>[\w.+-]++)"
JSON_TOKEN = re.compile(rf"(?P<text>{STRING})|{REST}")
TOML_TOKEN = re.compile(
    rf"(?P<text>{LONG_STRING}|{STRING}|{LITERAL})|(?P<comment>#[^\n]*+)|(?P<end>\n[ \t\n]*+)|{REST}"
)
JSON_TEXT = re.compile(STRING)
TOML_TEXT = re.compile(rf"{LONG_STRING}|{STRING}|{LITERAL}|#[^\n]*+")
LONG_KEY = re.compile(rf"\.(?:[ \t\w-]*+\.){{{MAX_DEPTH - 1}}}")
NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
DEPTH_CHANGES = dict(zip(b"[]{}", (1, -1, 1, -1), strict=True))
GROUPED_NUMBER = re.compile(r"-?\d++(?:_\d++)++(?:\.\d++)?")
JSON_WORDS = {"True": "true", "False": "false", "None": "null"}
TOML_WORDS = {"True": "true", "False": "false"}


class TooDeep(Exception):
    pass


class TooLong(Exception):
    """Its argument is the line of the key."""


@dataclass
class Scan:
    """`text` is what the parser should get. Its lines are those of the original."""

    text: str
    lines: dict[KeyPath, int] = field(default_factory=dict)
    repeats: list[tuple[KeyPath, int]] = field(default_factory=list)
    warnings: dict[str, None] = field(default_factory=dict)
    _edits: list[tuple[int, int, str]] = field(default_factory=list)
    _offsets: list[tuple[int, KeyPath]] = field(default_factory=list)
    _line: int = 1

    def key_before(self, line: int, column: int) -> str:
        """The name of the last key that begins on a line, up to a column."""
        start = len(self.text) - len(self.text.split("\n", line - 1)[-1])
        found = [path for offset, path in self._offsets if start <= offset < start + column]
        return name_of(found[-1]) if found else ""

    def record_key(self, path: KeyPath, offset: int) -> None:
        self._line += self.text.count("\n", self._offsets[-1][0] if self._offsets else 0, offset)
        self._offsets.append((offset, path))
        name = name_of(path)
        # A quoted key with dots in it stands for as many tables.
        if name.count(".") >= MAX_DEPTH:
            raise TooDeep
        if len(name) > MAX_NAME:
            raise TooLong(self._line)
        if path in self.lines:
            self.repeats.append((path, self._line))
        self.lines.setdefault(path, self._line)

    def replace(self, token: re.Match[str], warning: str, replacement: str = "") -> None:
        """Pads the replacement, so that column numbers do not change."""
        padded = replacement.ljust(len(token[0])) if replacement else re.sub(r"[^\n]", " ", token[0])
        self._edits.append((*token.span(), padded))
        self.warnings[warning] = None

    def tokens(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        for token in pattern.finditer(self.text):
            if token.lastgroup == "odd":
                self.replace(token, "read no-break or invisible spaces as plain ones")
            else:
                yield token
        pieces, done = [], 0
        for start, end, replacement in sorted(self._edits):
            pieces += [self.text[done:start], replacement]
            done = end
        self.text = "".join(pieces) + self.text[done:]


def name_of(path: KeyPath) -> str:
    return ".".join(part for part in path if isinstance(part, str))


def _check_depth(bare: str) -> None:
    """A fast check for excessive nesting, on text without strings or comments."""
    brackets = bare.encode(errors="replace").translate(None, NOT_BRACKETS)
    if max(accumulate(map(DEPTH_CHANGES.__getitem__, brackets)), default=0) > MAX_DEPTH or LONG_KEY.search(
        bare
    ):
        raise TooDeep


def without_comments(text: str) -> str:
    """JSON's `//`, `#` and `/* */`. Everything else keeps its line and column."""
    # jsonstrip drops a line end that follows a star in a block comment, as in `/**`.
    return str(jsonstrip.strip(text.replace("*\n", "* \n")))


def scan_json(text: str) -> Scan:
    scan = Scan(without_comments(text))
    _check_depth(JSON_TEXT.sub("", scan.text))
    if scan.text != text:
        scan.warnings["ignored comments, which JSON does not allow"] = None
    brackets: list[tuple[str, KeyPath]] = []
    path: KeyPath = ()
    wants_key, comma = False, None
    for token in scan.tokens(JSON_TOKEN):
        kind, word = token.lastgroup, token[0]
        if kind == "text" and wants_key:
            path = (*brackets[-1][1], _unquoted(word))
            scan.record_key(path, token.start())
        elif kind == "word":
            if word in JSON_WORDS:
                scan.replace(token, f"read {word} as {JSON_WORDS[word]}", JSON_WORDS[word])
            elif "_" in word and GROUPED_NUMBER.fullmatch(word):
                scan.replace(token, "ignored _ in a number, which JSON does not allow", word.replace("_", ""))
        elif word in "]}" and comma:
            scan.replace(comma, "ignored a trailing comma, which JSON does not allow")
        if kind == "mark":
            path = _track_bracket(brackets, path, token)
        wants_key = word in "{," and bool(brackets) and brackets[-1][0] == "{"
        comma = token if word == "," else None
    return scan


def scan_toml(text: str) -> Scan:
    _check_depth(TOML_TEXT.sub("", text))
    scan = Scan(text)
    brackets: list[tuple[str, KeyPath]] = []
    table: KeyPath = ()
    path: KeyPath = ()
    key: list[str] | None = []  # None within a value
    header = start = 0
    for token in scan.tokens(TOML_TOKEN):
        kind, word = token.lastgroup, token[0]
        if kind == "end" and not brackets:
            key, header = [], 0
        elif key is None:
            if word in TOML_WORDS:
                scan.replace(token, f"read {word} as {TOML_WORDS[word]}", TOML_WORDS[word])
            elif kind == "mark":
                path = _track_bracket(brackets, path, token)
                key = [] if word in "{," and brackets and brackets[-1][0] == "{" else None
        elif kind in ("text", "word"):
            start = start if key else token.start()
            key += [_unquoted(word)] if kind == "text" else filter(None, word.split("."))
            if len(key) > MAX_DEPTH:
                raise TooDeep
        elif word == "[" and not (key or brackets):
            header += 1
        elif word == "]" and header:
            table, key = (*key, *[start] * (header > 1)), None
            scan.record_key(table, start)
        elif word == "=":
            path, key = (*(brackets[-1][1] if brackets else table), *key), None
            scan.record_key(path, start)
        elif kind == "mark":
            path, key = _track_bracket(brackets, path, token), None
    return scan


def _track_bracket(brackets: list[tuple[str, KeyPath]], path: KeyPath, token: re.Match[str]) -> KeyPath:
    """Opens or closes a bracket, and gives the path of the value that comes next."""
    mark = token[0]
    if mark in "[{":
        if len(path) >= MAX_DEPTH or len(brackets) >= MAX_DEPTH:
            raise TooDeep
        brackets.append((mark, path))
    elif mark in "]}" and brackets:
        return brackets.pop()[1]
    return (*brackets[-1][1], token.start()) if brackets and brackets[-1][0] == "[" else path


def _unquoted(word: str) -> str:
    if word[0] == '"' and "\\" in word:
        with suppress(ValueError):
            return str(json.loads(word))
    return word[1:-1]
