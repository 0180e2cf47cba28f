"""A table of runs: its columns, its order, and the value of each cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from statistics import fmean
from typing import Any

from engines.scores import mean_interval
from lab import formatting
from lab.analysis import seeds
from lab.query.lines import CONFIG, GROUP, Line, by_group, by_run
from lab.query.rows import FIELDS, FINAL, LAST, Rows, varied
from lab.store.run import TRAIN, score_mark
from lab.store.run_index import Entry

RESULTS = ("score", "steps", "time")
RUNS, SEEDS, GROUPS = "runs", "seeds", "groups"
"""What is folded into one line: nothing, the seeds of a config, or the runs of a group."""


class Several(int):
    """Stands for the value of a line whose runs have this many different ones."""


def is_measure(key: str) -> bool:
    return key in (*RESULTS, "sps") or key.startswith((LAST, FINAL))


def default_columns(rows: Rows, entries: Sequence[Entry], fold: str = RUNS) -> list[str]:
    """The settings that vary within a task, the newest task's first, then the results."""
    trained = [row for entry in entries if (row := rows[entry.id]).facts.kind == TRAIN]
    tasks: dict[str, list[Any]] = {}
    for row in reversed(trained):
        tasks.setdefault(row.task, []).append(row)
    settings = (name for members in tasks.values() for name in varied(members, seed=fold == RUNS))
    return [*["task"] * (len(tasks) > 1), *dict.fromkeys(settings), *RESULTS]


class Table:
    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def lines(self, entries: Sequence[Entry], sort: str | None = None, fold: str = RUNS) -> list[Line]:
        """`sort` is a key, with `-` before it for the reverse. Without it, the runs keep their order."""
        if fold == SEEDS:
            return self._sorted(self._by_config(entries), sort)
        lines = self._sorted(by_run(entries), sort)
        return self._sorted(by_group(line.entries[0] for line in lines), sort) if fold == GROUPS else lines

    def _by_config(self, entries: Sequence[Entry]) -> list[Line]:
        rows, lines = self.rows, []
        # Oldest first, so that it is the later of two runs on one seed that counts as the repeat.
        named = {entry.id: place for place, entry in enumerate(entries)}
        for config in seeds.fold({run_id: rows[run_id].training for run_id in rows if run_id in named}):
            members = [rows[run_id].entry for run_id in config.seeds + config.interrupted]
            if len(members) == 1:
                lines.append(Line(members[0].id, members))
            else:
                lines.append(
                    Line(f"{CONFIG}/{members[0].id}", members, CONFIG, False, len(config.interrupted))
                )
        return sorted(lines, key=lambda line: named[line.entries[0].id])

    def _sorted(self, lines: list[Line], sort: str | None) -> list[Line]:
        """Lines without a value come last, either way."""
        if sort is None:
            return lines
        key, reverse = sort.removeprefix("-"), sort.startswith("-")
        numbers: list[tuple[Any, Line]] = []
        texts, others = [], []
        order = self._by_score(reverse) if key == "score" else None
        for line in lines:
            value = self.value(line, key)
            if type(value) in (int, float) and value == value:
                numbers.append((order(line, value) if order else value, line))
            elif type(value) in (float, Several) or value in (None, "", []):
                others.append(line)
            else:
                texts.append((str(value).lower(), line))
        parts = (sorted(part, key=itemgetter(0), reverse=reverse) for part in (numbers, texts))
        return [line for part in parts for _, line in part] + others

    def _by_score(self, reverse: bool) -> Callable[[Line, Any], Any]:
        """Best first. Scores compare only within a task, so each has its own stretch, the newest first."""
        newest = {entry.task: entry.created_at for row in self.rows.values() if (entry := row.entry).rank}
        places = {
            task: n for n, task in enumerate(sorted(newest, key=newest.__getitem__, reverse=not reverse))
        }

        def order(line: Line, score: float) -> tuple[int, bool, float, float]:
            first = line.entries[0] if len(line.entries) == 1 else line.best or line.entries[0]
            tie = first.rank[1] if first.rank and len(line.entries) == 1 else 0
            # An evaluation is never the best of its task.
            return places.get(first.task, 0), first.trains == reverse, -self.rows[first.id].sign * score, -tie

        return order

    def value(self, line: Line, key: str) -> Any:
        """A config's measures are means over its scored seeds, and a group's are those of its best run."""
        if len(line.entries) == 1:
            return self.rows[line.entries[0].id].get(key)
        if line.kind == GROUP and is_measure(key):
            return (best := line.best) and self.rows[best.id].get(key)
        if is_measure(key):
            scored = [entry for entry in line.counted if entry.score is not None]
            found = (self.rows[entry.id].get(key) for entry in scored or line.counted)
            known = [value for value in found if value is not None]
            return sum(known) / len(known) if known else None
        values = [self.rows[entry.id].get(key) for entry in line.counted]
        distinct = len(set(map(repr, values)))
        return values[0] if distinct == 1 else Several(distinct)

    def common_value(self, line: Line, key: str) -> Any:
        """None where its runs differ."""
        return None if type(value := self.value(line, key)) is Several else value

    def scores(self, line: Line) -> list[float]:
        return [entry.score for entry in line.counted if entry.score is not None]

    def interval(self, line: Line) -> list[float] | None:
        """Over a config's seeds, or else over the episodes of one run."""
        if line.kind == CONFIG and len(scores := self.scores(line)) > 1:
            return list(mean_interval(scores))
        best = line.best
        return self.rows[best.id].facts.interval if best else None

    def cell(self, line: Line, key: str) -> str:
        value = self.value(line, key)
        if key == "state" and len(line.entries) > 1:
            return ", ".join(f"{count} {state}" for state, count in line.states().items())
        if key != "score" or value is None:
            return shown(key, value)
        mark = score_mark(self.rows[(line.best or line.entries[0]).id].source)
        if line.kind == CONFIG and len(scores := self.scores(line)) > 1:
            return mark + formatting.with_interval(fmean(scores), self.interval(line))
        return ("best " if line.kind == GROUP else "") + mark + formatting.number(value)

    def describe_size(self, line: Line) -> str:
        """How many runs a line holds, and how many of them its mean is of."""
        total = len(line.counted)
        if line.kind != CONFIG:
            return f"{total} run" + "s" * (total > 1)
        scored = len(self.scores(line))
        return (f"{scored} of " if 0 < scored < total else "") + f"{total} seed" + "s" * (total > 1)


def shown(key: str, value: Any) -> str:
    if value is None:
        return ""
    if type(value) is Several:
        return f"{value} values"
    if key not in FIELDS:
        return formatting.number(value) if is_measure(key) else formatting.setting(value)
    if key in ("steps", "sps"):
        return formatting.count(value)
    if key == "time":
        return formatting.duration(value)
    if key.endswith("_at"):
        return str(value)[:16].replace("T", " ")
    return formatting.one_line(", ".join(value) if key == "tags" else str(value))
