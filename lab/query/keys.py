"""The keys of rows, and the shorter names that people type for them."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase

from lab.errors import LabError, suggestion
from lab.query.rows import FIELDS, FINAL, LAST, Row

ALIASES = {"id": "run_id", "run": "run_id", "tag": "tags", "seconds": "time"}


class Keys:
    def __init__(self, rows: Iterable[Row]) -> None:
        shapes = {row.facts.shape: row.shape for row in rows}.values()
        self.settings = dict.fromkeys(
            name for shape in shapes for name in shape.settings if name not in FIELDS
        )
        self.metrics = dict.fromkeys(name for shape in shapes for name in shape.metrics)
        self.all = dict.fromkeys([*FIELDS, *self.settings, *self.metrics])

    def resolve(self, typed: str) -> str:
        """A key's full name. `lr` may stand for `train.lr`, and `loss` for `metrics.loss`."""
        meant = self._candidates(typed)
        if len(meant) > 1:
            raise LabError(f"{typed} could be {' or '.join(meant[:5])}; give its full name")
        if not meant:
            known = [*self.all, *(name.partition(".")[2] for name in self.all)]
            remedy = suggestion(typed, known, "`lab ls --csv --columns '*'` has them all")
            raise LabError(f"no run has a field, setting or metric called {typed}; {remedy}")
        return meant[0]

    def resolve_sort(self, typed: str) -> str:
        if typed == "-":
            raise LabError("--sort - lacks its key; write it as --sort -train.lr")
        return "-" * typed.startswith("-") + self.resolve(typed.removeprefix("-"))

    def _candidates(self, typed: str) -> list[str]:
        if typed in self.all:
            return [typed]
        if typed in ALIASES:
            return [ALIASES[typed]]
        # `lab export` writes the final evaluation's metrics as final/NAME.
        final = FINAL + typed.removeprefix("final/")
        metric = [name for name in (LAST + typed, final) if name in self.all][:1]
        if f"train.{typed}" in self.all:
            return [f"train.{typed}"]
        return metric or [name for name in self.settings if name.endswith(f".{typed}")]

    def expand(self, typed: Iterable[str]) -> list[str]:
        """Full names. One with a `*` stands for all that it matches."""
        names: list[str] = []
        for text in typed:
            matching = [name for name in self.all if fnmatchcase(name, text)] if "*" in text else []
            names += matching or [self.resolve(text)]
        return list(dict.fromkeys(names))

    def label(self, key: str) -> str:
        """The short name, where that means this key."""
        short = key.partition(".")[2] if key.startswith(("train.", LAST)) else key
        return short if self._candidates(short) == [key] else key
