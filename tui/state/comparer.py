"""Compares runs in a thread, and hands over what it has found in stages: scores first, then curves."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from textual.message import Message

from lab.analysis import compared_text, lineage, reach, reported
from lab.analysis.compare import Comparison, LeftOut, shortlist
from lab.analysis.compared_curves import Charted, ComparedCurves
from lab.analysis.compared_text import Said, Table
from lab.analysis.lineage import Generation
from lab.analysis.reach import Reach
from lab.query.rows import Rows
from lab.store.catalog import read_run
from lab.store.run import Run
from lab.store.run_index import Entry
from tui.state.workspace_watcher import CoalescedMessage
from tui.text import error_text

MAX_RUNS, MAX_LISTED = 400, 60
DEBOUNCE_SECONDS, REFRESH_SECONDS, PATIENCE_SECONDS = 0.05, 3.0, 0.15


@dataclass(frozen=True)
class Question:
    entries: list[Entry]
    picked: tuple[str | None, ...]
    """For each chart, its metric, unless that is the default."""
    most_charted: int
    width: int
    score: float | None
    rows: Rows | None = field(compare=False)
    """Needed to choose among more than `MAX_RUNS`."""

    def compare(self, read: Callable[[Entry], Run]) -> Comparison:
        entries, left_out = self.entries, LeftOut()
        if self.rows and len(entries) > MAX_RUNS:
            trainings = {entry.id: self.rows[entry.id].training for entry in entries}
            entries, left_out = shortlist(entries, trainings, MAX_RUNS)
        return Comparison(list(map(read, entries)), left_out)

    def is_about(self, entries: list[Entry]) -> bool:
        return entries is self.entries or [one.id for one in entries] == [one.id for one in self.entries]

    def only_updates(self, other: Question | None) -> bool:
        """Whether it asks the same of the same runs, which have gone on meanwhile."""
        if other is None or replace(self, entries=[]) != replace(other, entries=[]):
            return False
        return [(one.id, one.state) for one in self.entries] == [(one.id, one.state) for one in other.entries]


@dataclass(frozen=True)
class Findings:
    comparison: Comparison
    sentences: list[Said]
    listed: list[int]
    tables: dict[bool, Table]
    """Against time, and against steps."""
    ancestry: list[Generation]
    names: list[str]
    """The metrics, those to chart by default first."""
    scoring: str | None
    loaded: frozenset[str] = frozenset()
    charted: list[Charted] = field(default_factory=list)
    reach: Reach | None = None


@dataclass
class Compared(CoalescedMessage):
    question: Question
    findings: Findings | None
    error: str = ""


class _Superseded(Exception):
    pass


class Comparer:
    def __init__(self, runs: Path, post: Callable[[Message], object], give_way: Callable[[], object]) -> None:
        self._runs, self._post, self._give_way = runs, post, give_way
        self._curves = ComparedCurves(self._pause)
        self._question: Question | None = None
        self._asked, self._changed = threading.Event(), threading.Event()
        self._closed = False
        self._early: tuple[float, Compared] | None = None

    def ask(self, question: Question) -> None:
        before = self._question
        if question != before:
            self._question = question
            if not question.only_updates(before):
                self._changed.set()
            self._asked.set()

    def close(self) -> None:
        self._closed = True
        self._changed.set()
        self._asked.set()

    def serve(self) -> None:
        while self._asked.wait() and not self._closed:
            time.sleep(DEBOUNCE_SECONDS)
            self._asked.clear()
            fresh, started = self._changed.is_set(), time.monotonic()
            self._changed.clear()
            if self._closed or (question := self._question) is None:
                continue
            try:
                self._post(Compared(question, self._answer(question, fresh)))
            except _Superseded:
                continue
            except Exception as error:
                self._post(Compared(question, None, error_text(error)))
            finally:
                self._early = None
            self._changed.wait(max(REFRESH_SECONDS, 4 * (time.monotonic() - started)))

    def _pause(self) -> None:
        if self._changed.is_set():
            raise _Superseded
        # Findings without their curves are shown only if those are slow, or the pane would flicker.
        if self._early and time.monotonic() > self._early[0]:
            self._post(self._early[1])
            self._early = None
        self._give_way()

    def _answer(self, question: Question, fresh: bool) -> Findings:
        due = time.monotonic() + PATIENCE_SECONDS
        comparison = question.compare(self._read)
        places, listed = comparison.ranked[: question.most_charted], comparison.ranked[:MAX_LISTED]
        leader = comparison.groups[places[0]].first
        names = reported.metric_names([run for place in places for run in comparison.groups[place].seeds])
        scoring = reach.score_curve(leader, names)
        names = list(dict.fromkeys([*filter(None, [scoring]), *leader.headline_first(names)]))

        def tables(reached: Reach | None) -> dict[bool, Table]:
            return {
                by_time: compared_text.table(comparison, listed, question.width, reached, by_time)
                for by_time in (False, True)
            }

        ancestry = (
            lineage.ancestry(leader) if [len(group.seeds) for group in comparison.groups] == [1] else []
        )
        sentences = compared_text.answer(comparison)
        findings = Findings(comparison, sentences, listed, tables(None), ancestry, names, scoring)
        self._early = (due, Compared(question, findings)) if fresh else None
        shown = {
            pick if pick in names else usual for pick, usual in zip(question.picked, names, strict=False)
        }
        loaded = frozenset(filter(None, (*shown, scoring)))
        self._curves.begin(comparison)
        findings = replace(findings, loaded=loaded, charted=self._curves.charted(comparison, places, loaded))
        self._early = (due, Compared(question, findings)) if fresh else None
        reached = self._curves.reach(comparison, scoring, question.score) if scoring else None
        return replace(findings, reach=reached, tables=tables(reached))

    def _read(self, entry: Entry) -> Run:
        """Not through the catalog, which would keep every record."""
        self._pause()
        return read_run(self._runs / entry.id)
