"""The editor's rows: a run's options, the keys that proposals may change, and all the others."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from rich.text import Text

from engines.settings import Key
from engines.spec import Problem
from lab import formatting
from lab.config.layers import canonical
from lab.config.proposals import BASELINE_FIELD
from lab.config.resolve import Config
from lab.scheduling.drafts import Draft
from lab.scheduling.plans import OPTIONS, Plan
from lab.scheduling.preview import HIDDEN, shown
from tui.text import fitted, styled
from tui.widgets.virtual_list import VirtualList

LONGEST_NUMBER = len("-1.2345678901234567e-100")
LONGEST_DEFAULT, RANGE_WIDTH = 500, 25
RUN, TUNABLE, OTHERS = "Run", "Settings", "Closed to proposals"
HINTS = {TUNABLE: "A, B makes a grid", OTHERS: "ctrl+f adds a key"}


@dataclass(frozen=True)
class Field:
    key: Key
    text: str = ""
    baseline: str = ""
    """For an option, what holds if it is left empty."""
    changed: bool = False
    problem: Problem | None = None

    @property
    def is_option(self) -> bool:
        return self.key.name in OPTIONS

    @property
    def label(self) -> str:
        return self.key.name.removeprefix("--")


def rows_of(draft: Draft, plan: Plan, config: Config, added: Collection[str]) -> list[Field | str]:
    """Headings and fields. `config` is the last that had keys, and `added` are keys that were asked for."""
    problems = {problem.key: problem for problem in plan.problems[::-1]}
    values, written = config.values, {canonical(name): name for name in draft.written}
    keys = {name: key for name, key in config.keys.items() if name in written or _applies(key, draft, config)}
    for name in [*draft.written, *added]:
        if canonical(name) not in keys and name != BASELINE_FIELD and not name.startswith("knobs."):
            keys[name] = config.keys.get(name, Key(name))

    def field(key: Key) -> Field:
        name, problem = key.name, problems.get(key.name)
        baseline, value = config.baseline.get(name), values.get(name)
        text, changed = shown(name, value), value != baseline
        if problem or name in draft.grid or config is not plan.config:
            typed = draft.text_of(name, baseline)
            text = HIDDEN if shown(name, typed) == HIDDEN else formatting.one_line(typed)
            changed = changed or name in draft.grid
        if name in config.derived:
            changed = canonical(name) in written
        return Field(key, text, "" if key.derived else shown(name, baseline), changed, problem)

    fields = sorted(map(field, keys.values()), key=_place)
    return [
        RUN,
        *_options(draft, plan, problems),
        TUNABLE,
        *(one for one in fields if one.key.tunable),
        OTHERS,
        *(one for one in fields if not one.key.tunable),
    ]


def _applies(key: Key, draft: Draft, config: Config) -> bool:
    if key.name.startswith("autopilot.resume_"):
        return not draft.finishing
    return config.baseline.get(key.name) is not None or not key.name.startswith("env.")


def _place(field: Field) -> tuple[bool, bool]:
    """What shapes the training comes before the lab's own bookkeeping."""
    return "." not in field.key.name, field.key.name.startswith(("autopilot.", "git.", "environ."))


def _options(draft: Draft, plan: Plan, problems: dict[str, Problem]) -> Iterator[Field]:
    for flag, default in plan.defaults.items():
        text = draft.options.get(flag, "")
        default = formatting.one_line(default[:LONGEST_DEFAULT])
        yield Field(OPTIONS[flag], text, default, bool(text), problems.get(flag))


class Form(VirtualList[Field | str], can_focus=False):
    _widths = 0, 0, 0

    @property
    def fields(self) -> list[Field]:
        return [row for row in self.items if isinstance(row, Field)]

    @property
    def field(self) -> Field | None:
        return self.current if isinstance(self.current, Field) else None

    def show_rows(self, rows: list[Field | str]) -> None:
        """The cursor stays on its key. It starts on the first setting."""
        name = self.field.key.name if self.field else None
        start = self.cursor if self.items else rows.index(TUNABLE) + 1
        settings = [row for row in rows if isinstance(row, Field) and not row.is_option]
        self._widths = (
            min(30, max((len(one.label) for one in settings), default=8) + 1),
            _column(13, (one.text for one in settings)),
            _column(11, (one.baseline for one in settings)),
        )
        place = _place_of(rows, name)
        self.show_items(rows, _nearest_field(rows, start, 1) if place is None else place)

    def pick(self, name: str) -> None:
        if (place := _place_of(self.items, name)) is not None:
            self.move_to(place)

    def move_to(self, index: int) -> None:
        if self.items:
            super().move_to(_nearest_field(self.items, index, 1 if index >= self.cursor else -1))
            if self.cursor == 1:
                self.scroll_home(animate=False, immediate=True)

    def describe(self, row: Field | str, line: int, width: int) -> Text:
        if isinstance(row, str):
            hint = f" {HINTS[row]} " if row in HINTS else ""
            rule = "\u2500" * max(1, width - len(row) - len(hint) - 2)
            return fitted(styled(self, (f"{row} ", "bold"), (rule, "faint"), (hint, "dim")), width)
        role = "accent bold" if row.changed else ""
        if row.problem:
            role = "bad bold" if row.problem.level == "error" else "warn"
        mark = "!" if row.problem else "*" if row.changed else " "
        names, values, baselines = self._widths
        if row.is_option:
            text = styled(self, (mark + row.label.ljust(names if width >= 70 else 7), role))
            text += styled(self, (row.text, role) if row.text else (row.baseline, "dim"))
            before_meaning = names + values + baselines + RANGE_WIDTH + 3
            if width >= 110 and text.cell_len <= before_meaning:
                text = fitted(text, before_meaning) + styled(self, (f" {row.key.meaning}", "dim"))
            return fitted(text, width)
        value = styled(self, (row.text, role or "dim" * row.key.derived))
        label = f"{mark}{row.label} "
        if width < 70 or (value.cell_len > values and row.changed):
            room = min(names + 1, width - value.cell_len)
            return fitted(styled(self, (label.ljust(room), role)) + value, width)
        text = styled(self, (label.ljust(names + 1), role))
        text += fitted(value, values) + " " + fitted(styled(self, (row.baseline, "dim")), baselines) + " "
        text += fitted(styled(self, (row.key.allowed, "dim")), RANGE_WIDTH)
        if width >= 110:
            text += styled(self, (f" {row.key.meaning}", "dim"))
        return fitted(text, width)


def _place_of(rows: Iterable[Field | str], name: str | None) -> int | None:
    return next((at for at, row in enumerate(rows) if isinstance(row, Field) and row.key.name == name), None)


def _nearest_field(rows: Iterable[Field | str], index: int, direction: int) -> int:
    places = [at for at, row in enumerate(rows) if isinstance(row, Field)]
    return min(places, key=lambda at: ((at - index) * direction < 0, abs(at - index)))


def _column(least: int, cells: Iterable[str]) -> int:
    """Wide enough for every digit of a number. Longer text is cut, and shown whole when its key is picked."""
    return max([least, *(len(cell) for cell in cells if len(cell) <= LONGEST_NUMBER)])
