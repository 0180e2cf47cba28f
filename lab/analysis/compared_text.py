"""A comparison in words, and as a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lab import formatting
from lab.analysis import welch
from lab.analysis.compare import MAX_RIVALS, Comparison, Group, Verdict
from lab.analysis.reach import Reach
from lab.store.run import EVALUATED

CELL_WIDTH, MIN_NAME_WIDTH, GAP = 40, 17, 2
OF_A_TASK = ("env", "engine", "wrappers", "objective", "eval.final_episodes", "eval.seed")
MAX_SECONDARY, MAX_SETTINGS, MAX_SIDE_BY_SIDE = 6, 7, 4
SCORE, CLEAR, UNCLEAR, CAVEAT, DETAIL, METHOD = "score", "clear", "unclear", "caveat", "detail", "method"
"""The tones of sentences and cells."""


class Said(NamedTuple):
    text: str
    tone: str = ""


def answer(comparison: Comparison) -> list[Said]:
    """Which config is best and how sure that is, then its closest rivals, and what casts doubt on it."""
    verdicts = comparison.against_leader()
    if not verdicts:
        return [*_without_rivals(comparison), *_caveats(comparison)]
    leader, unclear = comparison.labels[verdicts[0].a], [one for one in verdicts if not one.clear]
    if len(verdicts) == 1:
        rival, gap = (
            comparison.labels[verdicts[0].b],
            _gap(verdicts[0], comparison.groups[verdicts[0].a].sign),
        )
        verb = "ties with" if not verdicts[0].difference else "leads" if unclear else "is clearly better than"
        text = f"{leader} {verb} {rival}" + f", by {gap}" * bool(verdicts[0].difference)
        text += f". That is not clear: {_remedy(comparison, unclear[0])}." if unclear else "."
        details = []
    else:
        others = f"the {'next' if comparison.left_out.configs else 'other'} {len(verdicts)}"
        text = f"{leader} is clearly better than {others}."
        if len(unclear) == len(verdicts):
            text = f"{leader} leads, but is not clearly better than any of {others}."
        elif unclear:
            text = f"{leader} leads, and is clearly better than {len(verdicts) - len(unclear)} of {others}."
        details = [Said(_against(comparison, one), DETAIL) for one in (unclear or verdicts)[:MAX_RIVALS]]
    lines = [Said(text, UNCLEAR if unclear else CLEAR), *details, *_caveats(comparison)]
    if any(verdict.interval for verdict in verdicts):
        allowance = f", widened for {comparison.comparisons:,} comparisons" * (comparison.comparisons > 1)
        lines.append(Said(f"Differences have Welch's 95% interval over seeds{allowance}.", METHOD))
    return lines


def _without_rivals(comparison: Comparison) -> list[Said]:
    if not comparison.leagues:
        return [Said("None of these runs has a score yet.", UNCLEAR)]
    if len(comparison.leagues) > 1:
        return []
    place = comparison.ranked[0]
    group, alone = comparison.groups[place], " No other config has a score." * (len(comparison.groups) > 1)
    return [
        Said(f"{comparison.labels[place]} scores {group.describe()}, on {_seeds(len(group.scores))}.{alone}")
    ]


def _caveats(comparison: Comparison) -> list[Said]:
    lines = []
    if len(comparison.leagues) > 1:
        kinds = (_kind(comparison, comparison.groups[league[0]]) for league in comparison.leagues)
        lines.append(f"Some scores are not comparable: {formatting.listed(kinds, 100)}.")
        tasks = {comparison.groups[league[0]].kind.task for league in comparison.leagues}
        if len(tasks) > 1 and (
            keys := [name for name in comparison.differences if name.startswith(OF_A_TASK)]
        ):
            lines.append(f"They are of different tasks, and differ in {formatting.listed(keys, 70)}.")
    lacking = {place: group for place in comparison.ranked if (group := comparison.groups[place]).unscored}
    if count := sum(len(group.unscored) for group in lacking.values()):
        whose = (
            f"{len(group.unscored)} of " * (len(lacking) > 1)
            + f"{comparison.labels[place]} ({_states(group)})"
            for place, group in lacking.items()
        )
        lines.append(f"No score from {_seeds(count)}: {formatting.listed(whose, 70)}.")
    return [Said(line, CAVEAT) for line in lines]


def _states(group: Group) -> str:
    return ", ".join(dict.fromkeys("void" if run.void else run.state for run in group.unscored))


def _kind(comparison: Comparison, group: Group) -> str:
    """What sets its scores apart from the others'."""

    def words(each: Group) -> list[str]:
        kind, goal = each.kind, each.kind.objective
        metric = f"{goal.goal} {goal.metric}" if goal else ""
        return [kind.task, f"{kind.job} runs", metric, " and ".join(sorted(kind.sources))]

    columns = zip(*(words(comparison.groups[league[0]]) for league in comparison.leagues), strict=True)
    apart = [word for word, all_ in zip(words(group), columns, strict=True) if len(set(all_)) > 1]
    return formatting.one_line(apart[0] if apart[:1] == [group.kind.task] else " ".join(apart))


def _gap(verdict: Verdict, sign: int) -> str:
    # Subtracting leaves noise: 2.3 - 1.3 is 0.9999999999999998.
    difference, *ends = (
        float(f"{sign * v:.12g}") + 0.0 for v in (verdict.difference, *(verdict.interval or ()))
    )
    return formatting.with_interval(difference, sorted(ends))


def _against(comparison: Comparison, verdict: Verdict) -> str:
    rival, gap = comparison.labels[verdict.b], _gap(verdict, comparison.groups[verdict.a].sign)
    lead = f"Its lead over {rival} is {gap}" if verdict.difference else f"It ties with {rival}"
    return f"{lead}." if verdict.clear else f"{lead}: {_remedy(comparison, verdict)}."


def _remedy(comparison: Comparison, verdict: Verdict) -> str:
    a, b = comparison.groups[verdict.a], comparison.groups[verdict.b]
    if a.config == b.config:
        return "they are one config, on a repeated seed"
    if verdict.more_seeds is None:
        return f"even {welch.MAX_MORE_SEEDS} more seeds each would hardly tell"
    (first, second), waiting = verdict.more_seeds, len(a.waiting) + len(b.waiting)
    if not first + second:
        return f"{_seeds(waiting)} under way may tell"
    sides = [(count, comparison.labels[place]) for count, place in ((first, verdict.a), (second, verdict.b))]
    more = " and ".join(f"{_seeds(count, 'more ')} of {label}" for count, label in sides if count)
    more = f"{_seeds(first, 'more ')} each" if first == second else more
    if min(len(a.scores), len(b.scores)) < 2:
        return f"one seed cannot tell; start with {more}"
    return f"about {more} would tell" + f", beyond the {waiting} under way" * bool(waiting)


def _seeds(count: int, more: str = "") -> str:
    return f"{count} {more}seed{'s' * (count != 1)}"


class Table(NamedTuple):
    """Its first row and first column are headings."""

    cells: list[list[Said]]
    by_rows: bool
    """Each config is a row, and not a column."""
    hidden_configs: int = 0
    hidden_settings: int = 0

    def pages(self, width: int) -> list[Table]:
        """Each has the first column, and as many of the others as fit."""
        first, *widths = self.widths
        return [
            self._replace(cells=[[row[0], *(row[1 + column] for column in columns)] for row in self.cells])
            for columns in wrapped(widths, width - first - GAP)
        ]

    def describe_hidden(self) -> str:
        counts = {"config": self.hidden_configs, "setting": self.hidden_settings}
        parts = [f"{count:,} more {what}{'s' * (count > 1)}" for what, count in counts.items() if count]
        return f"not shown: {', '.join(parts)}" if parts else ""

    @property
    def widths(self) -> list[int]:
        return [max(len(cell.text) for cell in column) for column in zip(*self.cells, strict=True)]


def table(
    comparison: Comparison, places: Sequence[int], width: int, reach: Reach | None = None, time: bool = False
) -> Table:
    """A few configs stand side by side if they fit. Otherwise each is a row."""
    fields = _results(comparison, places, reach, time)
    settings = {name: _setting(comparison, places, name) for name in comparison.differences}
    secondary = _secondary(comparison, places)
    heading = [Said(""), *(Said(comparison.labels[place]) for place in places)]
    hidden = len(comparison.groups) + comparison.left_out.configs - len(places)
    side_by_side = Table([heading, *fields, *secondary, *settings.values()], False, hidden)
    if len(places) <= MAX_SIDE_BY_SIDE and sum(each + GAP for each in side_by_side.widths) - GAP <= width:
        return side_by_side
    named = all(comparison.labels[place] == comparison.settings_label(place) for place in places)
    if named and max(len(cell.text) for cell in heading) > width // 3:
        columns = zip(*(settings[name] for name in comparison.varied), strict=True)
        heading = [Said(", ".join(cell.text for cell in cells)) for cells in columns]
    elif not named:
        heading = [Said(_shortened(cell.text, max(MIN_NAME_WIDTH, width // 3))) for cell in heading]
    unnamed = [] if named else sorted(comparison.varied, key=lambda name: _dullness(name, settings[name]))
    shown = [settings[name] for name in unnamed[:MAX_SETTINGS]]
    rows = [list(row) for row in zip(heading, *fields, *shown, *secondary, strict=True)]
    return Table(rows, True, hidden, len(unnamed) - len(shown))


def _shortened(name: str, width: int) -> str:
    """In the middle, since names mostly differ at their ends."""
    return name if len(name) <= width else f"{name[: (width - 1) // 2]}\u2026{name[-(width // 2) :]}"


def _dullness(name: str, row: list[Said]) -> tuple[bool, bool, int]:
    """Training's settings come first, and of those the ones with the most values. Paths come last."""
    values = {cell.text for cell in row[1:]} - {formatting.setting(None)}
    return max(map(len, values), default=0) > CELL_WIDTH, not name.startswith("train."), -len(values)


def wrapped(widths: Sequence[int], width: int) -> list[list[int]]:
    """The places of items, line by line, where none may be broken."""
    lines: list[list[int]] = []
    used = 0
    for place, item in enumerate(widths):
        if not lines or used + item > width:
            lines.append([])
            used = 0
        lines[-1].append(place)
        used += item + GAP
    return lines


def _results(
    comparison: Comparison, places: Sequence[int], reach: Reach | None, time: bool
) -> list[list[Said]]:
    groups = [comparison.groups[place] for place in places]
    verdicts = {verdict.b: verdict for verdict in comparison.against_leader()}
    rows = [
        [Said("score"), *(Said(group.describe(), SCORE) for group in groups)],
        [Said("verdict"), *(_verdict_cell(comparison, place, verdicts) for place in places)],
        [Said("difference"), *(Said(_behind(verdicts[n]) if n in verdicts else "") for n in places)],
        _row("seeds", groups, _basis),
    ]
    if reach:
        title = f"{'time' if time else 'steps'} to {formatting.setting(reach.score)}"
        found = (reach.groups[place] for place in places)
        rows.append([Said(title), *(Said(one.describe(time) if one else "") for one in found)])
    return [row for row in rows if any(cell.text for cell in row[1:])]


def _verdict_cell(comparison: Comparison, place: int, verdicts: dict[int, Verdict]) -> Said:
    if any(place in league for league in comparison.leagues[1:]):
        return Said("not comparable", CAVEAT)
    if (verdict := verdicts.get(place)) is None:
        return Said("leader" if verdicts and place == comparison.ranked[0] else "", METHOD)
    return Said("worse") if verdict.clear else Said("unclear", UNCLEAR)


def _behind(verdict: Verdict) -> str:
    """Its score minus the leader's."""
    return "+" * (verdict.difference < 0) + _gap(verdict, -1)


def _basis(group: Group) -> str:
    others = Counter("void" if run.void else run.state for run in group.seeds if run.score is None)
    parts = [str(len(group.scores))] * bool(group.scores)
    parts += [f"{count} {'unscored' if state == 'finished' else state}" for state, count in others.items()]
    return " + ".join(parts)


def _secondary(comparison: Comparison, places: Sequence[int]) -> list[list[Said]]:
    groups = [comparison.groups[place] for place in places]
    names = list(dict.fromkeys(name for group in groups for name in group.secondary))[:MAX_SECONDARY]
    rows = [
        [Said(formatting.one_line(name)), *(Said(_measured(group.secondary.get(name))) for group in groups)]
        for name in names
    ]
    rows += [
        _row("steps", groups, lambda group: formatting.count(group.steps) if group.steps else ""),
        _row("time", groups, lambda group: formatting.duration(group.seconds) if group.seconds else ""),
        _row("scored by", groups, lambda group: ", ".join(sorted(group.kind.sources - {EVALUATED}))),
    ]
    return [row for row in rows if any(cell.text for cell in row[1:])]


def _measured(value: float | None) -> str:
    return "" if value is None else formatting.number(value)


def _row(title: str, groups: list[Group], describe: Callable[[Group], str]) -> list[Said]:
    return [Said(title), *(Said(describe(group)) for group in groups)]


def _setting(comparison: Comparison, places: Sequence[int], name: str) -> list[Said]:
    def describe(group: Group) -> str:
        values = (formatting.setting(comparison.setting(name, run)) for run in group.seeds)
        return formatting.listed(dict.fromkeys(values), CELL_WIDTH)

    return _row(name.removeprefix("train."), [comparison.groups[place] for place in places], describe)
