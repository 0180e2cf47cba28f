"""What mattered in the runs of one task: the settings ranked, and the lesson of each."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from engines.scores import percent, usual_goal
from lab import formatting
from lab.analysis import scatter, seeds
from lab.analysis.importance import CLEAR, ENOUGH, FOLLOWS, TOO_FEW, UNCLEAR, Effect, rank_settings
from lab.analysis.levels import Levels
from lab.analysis.ranges import ranges_of
from lab.analysis.seeds import SEED
from lab.errors import LabError
from lab.query.keys import Keys
from lab.query.rows import Row, varied
from lab.store.run import FAILED, FINISHED

SCORE, UNRANKED = "score", "not ranked"
NUMERIC_FIELDS = (SCORE, "steps", "time", "sps")
# Scores are seldom read on a log axis, so it takes a longer tail than a setting's.
SCORE_RATIO = 1000


class Outcome(NamedTuple):
    """Of the runs in one range of a setting's values."""

    values: str
    runs: int
    """Those that have a result."""
    failed: int
    median: float | None
    mean: float | None


class Results(NamedTuple):
    """What to explain, where that is not among the rows' own numbers."""

    name: str
    sign: int
    by_run: Mapping[str, float]
    """NaN for a run that ranks last."""
    failed: str = "failed"
    """What such a run did."""


class Impact:
    """`rows` are training runs of one task, oldest first."""

    def __init__(self, rows: Sequence[Row], metric: str | Results = SCORE) -> None:
        self.keys, self.task = Keys(rows), rows[0].task
        self._given = given = None if isinstance(metric, str) else metric
        self.metric = self.keys.resolve(metric) if isinstance(metric, str) else metric.name
        if not given and self.metric not in self.metrics:
            raise LabError(f"{metric} is no metric; give one, or {', '.join(NUMERIC_FIELDS)}")
        configs = seeds.fold({row.id: row.training for row in rows})
        resumed = {run_id for config in configs for run_id in config.interrupted}
        self.rows = [row for row in rows if row.id not in resumed]
        self.resumed = len(rows) - len(self.rows)
        self.places = {row.id: place for place, row in enumerate(self.rows)}
        lower = self.metric == "time" or usual_goal(self.metric) == "min"
        self.sign = (
            max(reversed(rows), key=lambda row: row.entry.scored).sign
            if self.metric == SCORE
            else -1
            if lower
            else 1
        )
        self.sign, self._failed = (given.sign, given.failed) if given else (self.sign, "failed")

        results = [self._result(row) for row in self.rows]
        self.failed = np.array([result is not None and not math.isfinite(result) for result in results])
        self.values = np.where(self.failed, np.nan, np.array(results, float))
        self.missing = np.isnan(self.values) & ~self.failed
        self._scores = np.where(self.failed, -np.inf, self.sign * self.values)
        # A repeated seed is no further evidence, so its newest run stands for it.
        newest = {
            (row.training.config, row.training.seed): place
            for place, row in enumerate(self.rows)
            if not self.missing[place]
        }
        self.counted = np.isin(np.arange(len(self.rows)), list(newest.values()))
        scored = np.flatnonzero(~np.isnan(self.values)).tolist()
        self.best = max(scored, key=self._order, default=None)

        settings = varied(self.rows, seed=True)
        table = zip(*(list(map(row.settings.get, settings)) for row in self.rows), strict=True)
        self._levels = dict(zip(settings, map(Levels.of, table), strict=True))
        columns = {key: self.levels(key).at(self.counted) for key in settings if key != SEED}
        self.effects = rank_settings(columns, self._scores[self.counted])
        self.effects += [Effect(SEED, UNRANKED)] * (SEED in settings)
        # Only where there is an effect: the best of many cuts through noise would look like one.
        self._ranges = {
            effect.key: ranges_of(columns[effect.key], self._scores[self.counted])
            for effect in self.effects
            if effect.verdict in (CLEAR, FOLLOWS)
        }
        self._sources = Counter(self.rows[place].source for place in scored)

    def _result(self, row: Row) -> float | None:
        """Not finite for a run that failed. One that is going on, or broke off, has no last value yet."""
        entry = row.entry
        if self._given:
            return self._given.by_run.get(row.id)
        if self.metric == SCORE:
            return math.nan if entry.score is None and entry.state == FAILED else entry.score
        value: float | None = row.get(self.metric)
        cut_short = entry.active or not (entry.state == FINISHED or entry.score is not None)
        return None if cut_short and value is not None and math.isfinite(value) else value

    def _order(self, place: int) -> tuple[float, ...]:
        return (self.metric == SCORE and self.rows[place].entry.rank) or (self._scores[place],)

    @property
    def metrics(self) -> list[str]:
        return [*NUMERIC_FIELDS, *self.keys.metrics]

    def levels(self, key: str) -> Levels:
        if key not in self._levels:
            self._levels[key] = Levels.of([row.get(key) for row in self.rows])
        return self._levels[key]

    def effect(self, key: str) -> Effect:
        return next((effect for effect in self.effects if effect.key == key), Effect(key, UNRANKED))

    # One setting.

    def outcomes(self, key: str) -> list[Outcome]:
        """Best first."""
        outcomes = []
        for codes, text in self._ranges.get(key, []):
            runs = np.isin(self.levels(key).codes, codes) & self.counted
            values = self.values[runs & ~self.failed]
            median, mean = (float(np.median(values)), float(values.mean())) if values.size else (None, None)
            outcomes.append(Outcome(text, len(values), int((runs & self.failed).sum()), median, mean))
        return outcomes

    def points(self, key: str, selected: str | None = None) -> scatter.Points:
        levels, ranges = self.levels(key), self._ranges.get(key, [])
        better = np.isin(levels.codes, ranges[0].codes if ranges else [])
        chosen = self.places.get(selected or "")
        return scatter.Points(levels, self.values, self.failed, better, self.best, chosen)

    def suits_log(self, key: str) -> tuple[bool, bool]:
        """For the setting's axis, and for the metric's."""
        return scatter.suits_log(self.levels(key).numbers), scatter.suits_log(self.values, SCORE_RATIO)

    # In words.

    def lesson(self, key: str | None) -> str:
        metric, counted = self.keys.label(self.metric), int(self.counted.sum())
        if not counted:
            return f"No run has a {'score' if self.metric == SCORE else f'last value of {metric}'} yet."
        if key is None:
            return "No setting varies among these runs." if counted > 1 else "One run is too few to tell."
        name, effect, levels = self.keys.label(key), self.effect(key), self.levels(key)
        scores = self._scores[self.counted]
        if len(levels.counts) == 1:
            return f"{name} is {levels.show(0)} in every run."
        if counted > 1 and scores.min() == scores.max():
            same = formatting.number(float(self.sign * scores[0]))
            return f"Every run {self._failed if np.isinf(scores[0]) else f'has a {metric} of {same}'}."
        if effect.verdict == UNRANKED:
            return f"{name} is not ranked, as it is {'chance' if key == SEED else 'no setting'}."
        if effect.verdict == TOO_FEW:
            return f"Too few runs to tell whether {name} matters. {self._remedy(levels)}"
        if not (outcomes := self.outcomes(key)):
            if self.effects[0].verdict != CLEAR:
                return f"No setting has a clear effect in {_runs(counted)}; more runs may tell."
            return f"{name} has no clear effect beyond the stronger settings in {_runs(counted)}."
        return f"{_contrast(name, metric, outcomes, self._failed)} {self._caveat(effect)}".rstrip()

    def _remedy(self, levels: Levels) -> str:
        if levels.is_label:
            return "No two runs share a value."
        if self.counted.sum() >= ENOUGH and (others := levels.at(self.counted).differing) < ENOUGH / 2:
            return f"All but {others} have one value." if others else "All that have a result have one value."
        return f"It takes {ENOUGH} configs or more, or a grid of it with 5 seeds."

    def _caveat(self, effect: Effect) -> str:
        if effect.confounded:
            others = formatting.listed(map(self.keys.label, effect.confounded), 40)
            return f"These runs cannot tell it from {others}."
        return f"But {self.keys.label(effect.follows)} accounts for that." if effect.follows else ""

    def verdict(self, effect: Effect) -> str:
        if effect.confounded and effect.verdict != UNCLEAR:
            return f"{'clear, ' * (effect.verdict == CLEAR)}tied with {self.keys.label(effect.confounded[0])}"
        return f"follows {self.keys.label(effect.follows)}" if effect.follows else effect.verdict

    def tried(self, effect: Effect) -> str:
        """Its values, and the best of them if that is clear."""
        levels, ranges = self.levels(effect.key), self._ranges.get(effect.key)
        count, numbers = len(levels.counts), levels.numbers
        if len(numbers) > 1 and count > 3:
            text = f"{count:,} values, {' to '.join(_rounded(levels, end) for end in (0, len(numbers) - 1))}"
        else:
            text = (
                formatting.listed(map(levels.show, range(count)), 40) if count <= 3 else f"{count:,} values"
            )
        return f"{text}; {self._top} at {ranges[0].text}" if ranges and effect.verdict == CLEAR else text

    @property
    def _top(self) -> str:
        return "best" if self.metric == SCORE or self._given else "highest" if self.sign > 0 else "lowest"

    def share(self, effect: Effect) -> str:
        return "" if effect.verdict in (TOO_FEW, UNRANKED) else percent(round(effect.share, 2))

    def describe_runs(self, marked: bool = False) -> str:
        return f"{_runs(len(self.rows), 'marked ' * marked)} of {self.task}"

    def notes(self) -> list[str]:
        """Which runs are not simply a point with a score."""
        repeats = int((~self.missing & ~self.counted).sum())
        counts = {
            f"{self._failed}, ranked last": int(self.failed.sum()),
            "unscored" if self.metric == SCORE else "without a last value": int(self.missing.sum()),
            "repeating a seed": repeats,
            "joined to a resume": self.resumed,
        }
        return [f"{count:,} {what}" for what, count in counts.items() if count]

    def warning(self) -> str | None:
        if self.metric != SCORE or len(self._sources) < 2:
            return None
        return f"Scores of different kinds: {', '.join(f'{n} {kind}' for kind, n in self._sources.items())}."

    def document(self, key: str | None) -> dict[str, Any]:
        def shown(effect: Effect) -> dict[str, Any]:
            ranked = effect.verdict not in (TOO_FEW, UNRANKED)
            return {
                "key": effect.key,
                "share": effect.share if ranked else None,
                "alone": effect.alone if ranked else None,
                "clear": effect.verdict == CLEAR,
                "verdict": effect.verdict,
                "follows": effect.follows,
                "confounded": list(effect.confounded),
                "ranges": [outcome._asdict() for outcome in self.outcomes(effect.key)],
            }

        points = zip(self.rows, self.values.tolist(), self.failed.tolist(), strict=True)
        return {
            "task": self.task,
            "metric": self.metric,
            "goal": "max" if self.sign > 0 else "min",
            "runs": len(self.rows),
            "counted": int(self.counted.sum()),
            "failed": int(self.failed.sum()),
            "unscored": int(self.missing.sum()),
            "settings": [shown(effect) for effect in self.effects if effect.verdict != UNRANKED],
            "key": key,
            "lesson": self.lesson(key),
            "points": [
                {"run_id": row.id, "x": row.get(key), "y": None if math.isnan(y) else y, "failed": failed}
                for row, y, failed in points
                if key
            ],
        }

    def title(self, key: str, log_x: bool, log_y: bool) -> str:
        """Of the plot."""
        log_x, log_y = (
            log_x and scatter.can_be_log(self.levels(key).numbers),
            log_y and scatter.can_be_log(self.values),
        )
        return f"{self.keys.label(self.metric)}{' (log)' * log_y} by {self.keys.label(key)}{' (log)' * log_x}"

    def legend(self, drawn: scatter.Scatter) -> scatter.Line:
        names = {scatter.BEST: f" {self._top}", scatter.SELECTED: " selected"}
        return [(mark + names.get(pen, ""), pen) for mark, pen in drawn.legend]


def bar(effect: Effect, width: int) -> tuple[str, str]:
    """What a setting explains, and then what more it would seem to if the stronger were not allowed for."""
    whole, half = divmod(round(2 * width * min(1, effect.share)), 2)
    solid = "\u2501" * whole + "\u2578" * half
    return solid, "\u254c" * (round(width * min(1, effect.alone)) - len(solid))


def _rounded(levels: Levels, code: int) -> str:
    exact = levels.show(code)
    return exact if len(exact) <= 8 else formatting.number(float(levels.numbers[code]))


def _runs(count: int, kind: str = "") -> str:
    return f"{count:,} {kind}run{'s' * (count != 1)}"


def _contrast(name: str, metric: str, outcomes: list[Outcome], failed: str) -> str:
    # Where most runs score alike, as with many zeros, the medians hide the difference.
    measure = "mean" if outcomes[0].median == outcomes[-1].median else "median"
    clauses = []
    for outcome in outcomes:
        value, first = getattr(outcome, measure), outcome is outcomes[0]
        if value is None:
            said = f"{'all ' * (outcome.failed > 1)}{_runs(outcome.failed)} {failed}"
        else:
            over = _runs(outcome.runs) if first else f"{outcome.runs:,}"
            said = f"{f'the {measure} {metric} is ' * first}{formatting.number(value)} over {over}"
            said += f", and {outcome.failed:,} more {failed}" * bool(outcome.failed)
        if first:
            clauses.append(f"With {name} {outcome.values}, {said}")
        elif outcome is outcomes[-1] and len(outcome.values) > 20:
            clauses.append(f"otherwise, {said}")
        else:
            clauses.append(f"with {outcome.values}, {said}")
    return f"{'; '.join(clauses)}."
