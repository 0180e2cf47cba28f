"""The language of `--where`. It is parsed into comparisons of a key with values, and never run as code."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce
from typing import Any, NamedTuple, NoReturn

from lab import formatting
from lab.config.coerce import UNSET, WITH_COMMA, Refused, expand_prefix, parse_seconds
from lab.errors import LabError, suggestion
from lab.query.keys import Keys
from lab.query.rows import FIELDS, Row, Rows, is_number
from lab.store.run import STATES

Test = Callable[[Row], bool]
TOKEN = re.compile(
    r"""\s*(?:(?P<quoted>"[^"]*"|'[^']*'|`[^`]*`)"""
    r"""|(?P<symbol>[<>=!]=|&&|\|\||[<>=~()\[\],])"""
    r"""|(?P<word>[^\s<>=!~()\[\],"'`&|]+))"""
)
# As a word processor or a chat writes them.
TYPESET = dict(
    zip(
        map(ord, "\u201c\u201d\u2018\u2019\u2212\u2264\u2265\u2260"),
        [*"\"\"''-", "<=", ">=", "!="],
        strict=True,
    )
)
SPELLINGS = {"==": "=", "&&": "and", "||": "or", "[": "(", "]": ")"}
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
COMPARISONS = (*ORDERS, "=", "!=", "~", "in")
NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?inf")
CLOCK = re.compile(r"\d{1,9}(:\d\d){1,2}")
DATE = re.compile(
    r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::(\d\d))?)?(Z|[+-]\d\d:\d\d)?)?)?)?"
)
DATES = ("created_at", "started_at", "ended_at")
NUMERIC_FIELDS = ("score", "steps", "time", "sps")
LOOKS_LIKE_ONE = re.compile(r"[<>=~]|\bin *[(\[]")
EXAMPLE = "as in 'train.lr < 0.01 and score > 0.5'"
MAX_DEPTH = 50


class Token(NamedTuple):
    kind: str
    text: str

    @property
    def symbol(self) -> str:
        """What it means as an operator or a keyword. Nothing in quotes is one."""
        return "" if self.kind == "quoted" else SPELLINGS.get(self.text, self.text.lower())


END = Token("end", "")


def is_condition(text: str) -> bool:
    """Whether a filter is meant as a condition, and not as words to look for."""
    return bool(LOOKS_LIKE_ONE.search(text.translate(TYPESET)))


def parse(text: str, rows: Rows) -> Test:
    """The rows are all those of the workspace. They tell which keys and values can be meant."""
    return _Parser(text, rows).whole()


class _Parser:
    def __init__(self, text: str, rows: Rows) -> None:
        self.text, self.keys = text.strip().translate(TYPESET), Keys(rows.values())
        self.rows = rows
        self.tokens: list[Token] = []
        self.place = self.depth = end = 0
        while end < len(self.text):
            if not (match := TOKEN.match(self.text, end)):
                stray = self.text[end:].strip()[0]
                self._fail(f"the {stray} is not closed" if stray in "\"'`" else f"{stray} means nothing here")
            kind, end = str(match.lastgroup), match.end()
            self.tokens.append(Token(kind, match[kind][1:-1] if kind == "quoted" else match[kind]))

    def _fail(self, cause: str, remedy: str = f"write a condition {EXAMPLE}") -> NoReturn:
        raise LabError(f"in '{formatting.one_line(self.text)[:100]}', {cause}; {remedy}")

    def _peek(self) -> Token:
        return self.tokens[self.place] if self.place < len(self.tokens) else END

    def _accept(self, *symbols: str) -> str:
        found = self._peek().symbol
        self.place += found in symbols
        return found if found in symbols else ""

    def _unexpected(self, wanted: str) -> NoReturn:
        found = self._peek()
        around = "".join(token.text for token in self.tokens[self.place - 1 : self.place + 2])
        if found.symbol == "," and WITH_COMMA.fullmatch(around):
            self._fail(f"{around} has a comma", "write a decimal with a point, and thousands with nothing")
        self._fail(f"{wanted} is missing " + ("at the end" if found is END else f"before {found.text}"))

    def _operand(self, wanted: str) -> Token:
        token = self._peek()
        if token.kind not in ("word", "quoted") or token.symbol in ("and", "or"):
            self._unexpected(wanted)
        self.place += 1
        return token

    def whole(self) -> Test:
        test = self._either()
        if self._peek() is not END:
            self._unexpected("`and` or `or`")
        return test

    def _either(self) -> Test:
        tests = [self._both()]
        while self._accept("or"):
            tests.append(self._both())
        return tests[0] if len(tests) == 1 else lambda row: any(test(row) for test in tests)

    def _both(self) -> Test:
        tests = [self._factor()]
        while self._accept("and"):
            tests.append(self._factor())
        return _all(tests)

    def _factor(self) -> Test:
        if not (opening := self._accept("not", "(")):
            return self._comparison()
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self._fail("too much is nested", "use fewer brackets")
        test = _negated(self._factor()) if opening == "not" else self._either()
        if opening == "(" and not self._accept(")"):
            self._unexpected("a closing bracket")
        self.depth -= 1
        return test

    def _comparison(self) -> Test:
        first, tests = self._operand("a key"), []
        # As in `0.01 < train.lr <= 0.1`.
        if first.kind == "word" and first.text[0] in "+-.0123456789" and self._peek().symbol in ORDERS:
            order = MIRRORED[self._accept(*ORDERS)]
            key = self.keys.resolve(self._operand("a key").text)
            tests.append(self._ordered(key, order, first))
            if self._peek().symbol not in ORDERS:
                return tests[0]
        else:
            key = self.keys.resolve(first.text)
        negated = self._accept("not")
        sign = self._accept(*(["in"] if negated else COMPARISONS))
        if not sign:
            self._unexpected("a comparison such as < or =")
        if sign in ORDERS:
            return _all([*tests, self._ordered(key, sign, self._operand("a value"))])
        if sign == "~":
            part = self._operand("a value").text.lower()
            return lambda row: (value := row.get(key)) is not None and part in _as_text(value).lower()
        values = self._list() if sign == "in" else [self._operand("a value")]
        self._check_values(key, values, excluding=bool(negated) or sign == "!=")
        test = self._equal(key, values)
        if not negated and sign != "!=":
            return test
        # Or `optimizer != adam` would take in every run of every other task.
        return lambda row: (key in FIELDS or row.get(key) is not None) and not test(row)

    def _list(self) -> list[Token]:
        if not self._accept("("):
            self._unexpected("a list in brackets")
        values = [self._operand("a value")]
        while self._accept(","):
            values.append(self._operand("a value"))
        if not self._accept(")"):
            self._unexpected("a closing bracket")
        return values

    def _number(self, key: str, token: Token) -> float | None:
        if NUMBER.fullmatch(token.text):
            digits = token.text.replace("_", "")
            return int(digits) if digits.lstrip("+-").isdecimal() and len(digits) < 100 else float(digits)
        if key == "time" and CLOCK.fullmatch(token.text):
            return reduce(lambda seconds, part: 60 * seconds + int(part), token.text.split(":"), 0)
        if key == "time":
            return parse_seconds("time", token.text)
        try:
            expanded = expand_prefix(token.text) if token.kind == "word" else ""
        except Refused as refusal:
            self._fail(*str(refusal).split("; ", 1))
        return None if isinstance(expanded, str) else expanded

    def _ordered(self, key: str, sign: str, token: Token) -> Test:
        """A run without the key, or with NaN for it, is neither above nor below anything."""
        compare, text = ORDERS[sign], token.text
        if key in DATES:
            moment = self._moment(token)
            return lambda row: bool(value := row.get(key)) and compare(value[: len(moment)], moment)
        number = self._number(key, token)
        if number is None:
            self._fail(f"{text} is not a number", f"{sign} compares numbers and dates; use = or ~ for text")
        return lambda row: is_number(value := row.get(key)) and compare(value, number)

    def _moment(self, token: Token) -> str:
        """In UTC, and only as exact as it was given, so that `<=` and `=` take in the whole day."""
        if match := DATE.fullmatch(token.text):
            *parts, zone = match.groups()
            given = [int(part) for part in parts if part]
            with suppress(ValueError, OverflowError):
                local = "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}".format(
                    *given, *[0, 1, 1, 0, 0, 0][len(given) :]
                )
                moment = datetime.fromisoformat(local + (zone or "Z")).astimezone(UTC)
                return moment.isoformat()[: 1 + 3 * len(given)]
        return self._fail(f"{token.text} is not a date", "write it as 2026-01-31 or 2026-01-31T18:00, in UTC")

    def _check_values(self, key: str, tokens: list[Token], excluding: bool) -> None:
        """A slip in what is excluded would choose every run."""
        if key in DATES:
            return
        valued = [one for one in tokens if one.kind != "word" or one.text.lower() not in (*UNSET, "nan")]
        words = [one.text for one in valued if self._number(key, one) is None]
        found = [value for row in self.rows.values() if (value := row.get(key)) is not None] if words else []
        if words and (key in NUMERIC_FIELDS or (found and all(type(one) in (int, float) for one in found))):
            self._fail(f"{key} is a number", "compare it with one")
        items = (item for value in found for item in (value if isinstance(value, list) else [value]))
        known = dict.fromkeys(STATES if key == "state" else map(_as_text, items))
        for word in words if excluding or key in ("state", "task") else ():
            if word not in known and word.lower() not in ("true", "false"):
                alike = [f"did you mean {text}?" for text in known if word in text]
                listed = f"there are {formatting.listed(known, 100)}" if known else "none has any"
                self._fail(
                    f"no run's {key} is {word}", alike[0] if alike else suggestion(word, known, listed)
                )

    def _equal(self, key: str, tokens: list[Token]) -> Test:
        """A list, such as the tags, equals each of its items."""
        valued = [token for token in tokens if token.kind != "word" or token.text.lower() not in UNSET]
        if key in DATES and valued:
            moments = tuple(map(self._moment, valued))
            return lambda row: (row.get(key) or "").startswith(moments)
        texts = {token.text for token in tokens}
        words = {token.text.lower() for token in tokens if token.kind == "word"}
        numbers = {self._number(key, token) for token in valued if token.text.lower() != "nan"}

        def equals(value: Any) -> bool:
            if value is None or value == []:
                return len(valued) < len(tokens)
            if isinstance(value, list):
                return any(map(equals, value))
            if isinstance(value, bool) or value != value:
                return str(value).lower() in words
            return value in texts if isinstance(value, str) else is_number(value) and value in numbers

        return lambda row: equals(row.get(key))


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_as_text, value))
    return value if isinstance(value, str) else formatting.setting(value)


def _all(tests: list[Test]) -> Test:
    return tests[0] if len(tests) == 1 else lambda row: all(test(row) for test in tests)


def _negated(test: Test) -> Test:
    return lambda row: not test(row)
