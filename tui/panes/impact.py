"""The Impact pane: the settings ranked by how much they mattered, and the score against one of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message

from lab.analysis import scatter
from lab.analysis.importance import CLEAR, Effect
from lab.query.impact import SCORE, Impact, bar
from lab.query.keys import Keys
from lab.query.rows import Row
from tui.panes.base import Pane, RunRequested
from tui.state.key_queue import HOLDS_KEYS
from tui.state.view_state import ViewState
from tui.text import error_text, fitted, styled
from tui.widgets.canvas import Canvas, Paragraphs
from tui.widgets.dialogs import Picker
from tui.widgets.virtual_list import VirtualList

PENS = {
    scatter.AXIS: "dim",
    scatter.RUN: "accent",
    scatter.BETTER: "good",
    scatter.FAILED: "bad",
    scatter.MISSING: "dim",
    scatter.BEST: "warn bold",
    scatter.SELECTED: "bold",
}
BAR_WIDTHS = 10, 40


class Ranking(VirtualList[Effect]):
    impact: Impact

    def describe(self, item: Effect, line: int, width: int) -> Text:
        impact, clear = self.impact, item.verdict == CLEAR
        name_width = min(width * 2 // 5, max(cell_len(impact.keys.label(one.key)) for one in self.items))
        room = width - name_width - len("  100%  ")
        verdicts = {one.key: impact.verdict(one) for one in self.items}
        if room - max(map(cell_len, verdicts.values())) < BAR_WIDTHS[0]:
            verdicts = {one.key: one.verdict for one in self.items}
        verdict_width = max(map(cell_len, verdicts.values()))
        spare = room - verdict_width
        bar_width = max(0, spare if spare < BAR_WIDTHS[1] else min(spare // 2, BAR_WIDTHS[1]))
        solid, seeming = bar(item, bar_width)
        role = "good" if clear else "dim"
        text = fitted(styled(self, (impact.keys.label(item.key), "bold" if clear else "")), name_width)
        text += styled(self, " ", (solid, role), (seeming.ljust(bar_width - len(solid)), "faint"))
        text += fitted(
            styled(self, (f" {impact.share(item):>4} {verdicts[item.key]}", role)), verdict_width + 6
        )
        if spare > bar_width:
            text += styled(self, (f"   {impact.tried(item)}", "" if clear else "dim"))
        return fitted(text, width)


class Plot(Canvas, can_focus=True):
    def __init__(self) -> None:
        super().__init__()
        self.add_class("boxed")
        self.shown: tuple[Impact, str, str | None, bool, bool] | None = None
        """The setting, the selected run, and whether each axis is logarithmic."""
        self._runs: dict[tuple[int, int], int] = {}

    def draw(self, width: int, height: int) -> list[Text]:
        if self.shown is None:
            return []
        impact, key, selected, log_x, log_y = self.shown
        drawn = scatter.plot(impact.points(key, selected), width - 1, height, log_x, log_y)
        legend = Text("  ").join(styled(self, (text, PENS[pen])) for text, pen in impact.legend(drawn))
        self.set_titles(styled(self, impact.title(key, log_x, log_y)), legend)
        self._runs = drawn.runs
        return [styled(self, *((text, PENS[pen]) for text, pen in line)) for line in drawn.lines]

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if self.shown and offset and (offset.x, offset.y) in self._runs:
            self.post_message(RunRequested(self.shown[0].rows[self._runs[offset.x, offset.y]].id))


class ImpactPane(Pane):
    ENLARGES_WHOLE = True
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "pick_setting", "setting", priority=True),
        Binding("v", "pick_metric", "metric"),
        Binding("s", "log('x')", "log x"),
        Binding("y", "log('y')", "log y"),
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
    ]

    @dataclass
    class Ranked(Message):
        result: Impact | Exception
        marked: bool

    def __init__(self) -> None:
        super().__init__()
        self.ranking, self.lesson, self.plot = Ranking(), Paragraphs(max_lines=6), Plot()
        self.ranking.add_class("boxed")
        self.impact: Impact | None = None
        self.metric = SCORE
        self._picked: str | None = None
        """The setting that the user chose. Until then the cursor stays on the strongest."""
        self._log: dict[tuple[str, str], bool] = {}
        """By axis and key, where the user chose."""
        self._view_state: ViewState | None = None
        self._asked: object = None
        self._working = False

    def compose(self) -> ComposeResult:
        yield from (self.ranking, self.lesson, self.plot)

    def enter(self) -> None:
        self.ranking.focus()

    def on_resize(self) -> None:
        self._arrange()

    def _arrange(self) -> None:
        """The sentence keeps room for a usual one, so that the plot holds still from setting to setting."""
        lines = max(1, min(len(self.ranking.items), self.size.height // 4 - 1))
        self.ranking.styles.height = lines + 2
        self.lesson.styles.min_height = 3 if self.size.width < 80 else 2

    # Which runs, and ranking them.

    def show_state(self, view_state: ViewState) -> None:
        self._view_state = view_state
        if view_state.snapshot.rows is None:
            self._show_nothing("Reading the runs...")
            return
        rows, marked = _rows_of(view_state)
        if not rows:
            self._show_nothing("No training run is shown. Runs that differ in a setting show what it does.")
            return
        # A run that is training changes every second, but has no result until it ends.
        asked = self.metric, marked, [row.id if row.entry.active else row.entry.stamp for row in rows]
        if asked != self._asked and not self._working:
            self._asked, self._working = asked, True
            self._rank(rows, marked)
        self._show_setting()

    def _rank(self, rows: list[Row], marked: bool) -> None:
        metric = self.metric

        def work() -> None:
            try:
                result: Impact | Exception = Impact(rows, metric if metric in Keys(rows).all else SCORE)
            except Exception as error:
                result = error
            self.post_message(self.Ranked(result, marked))

        # Keys typed ahead are meant for the ranking, unless it is only being brought up to date.
        awaited = self.impact is None or (self.impact.metric != metric and self.has_focus_within)
        self.run_worker(work, group=HOLDS_KEYS if awaited else "impact", thread=True)

    def on_impact_pane_ranked(self, ranked: Ranked) -> None:
        self._working, asked = False, self._asked
        if isinstance(ranked.result, Exception):
            self._show_nothing(f"Cannot rank the settings: {error_text(ranked.result)}")
            self._asked = asked
        else:
            self.impact = self.ranking.impact = impact = ranked.result
            self.ranking.border_title = styled(self, impact.describe_runs(ranked.marked))
            self.ranking.border_subtitle = styled(self, "; ".join(impact.notes()))
            self._list(impact)
        if self._view_state:
            self.show_state(self._view_state)

    # Drawing.

    def _show_nothing(self, why: str) -> None:
        self.impact = self._asked = self.plot.shown = None
        self.ranking.border_title, self.ranking.border_subtitle = "Settings", ""
        self.ranking.show_items([])
        self.lesson.show_text([styled(self, (why, "dim"))])
        self.plot.display = False
        self._arrange()
        self.refresh_bindings()

    def _list(self, impact: Impact) -> None:
        effects, keys = list(impact.effects), [effect.key for effect in impact.effects]
        if self._picked and self._picked in impact.keys.all and self._picked not in keys:
            effects, keys = [*effects, impact.effect(self._picked)], [*keys, self._picked]
        self.ranking.show_items(effects, keys.index(self._picked) if self._picked in keys else 0)
        self._arrange()

    def _show_setting(self) -> None:
        if (impact := self.impact) is None:
            return
        key = self.ranking.current.key if self.ranking.current else None
        lines = [styled(self, impact.lesson(key))]
        lines += [styled(self, (warning, "warn"))] if (warning := impact.warning()) else []
        self.lesson.show_text(lines)
        shown = None
        if key:
            log_x, log_y = impact.suits_log(key)
            log_x, log_y = self._log.get(("x", key), log_x), self._log.get(("y", impact.metric), log_y)
            run = self._view_state and self._view_state.run
            shown = impact, key, run.id if run else None, log_x, log_y
        if shown != self.plot.shown:
            self.plot.shown = shown
            self.plot.redraw()
            self.refresh_bindings()
        self.plot.display = bool(shown)

    # Keys.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "log":
            if not self.plot.shown:
                return False
            impact, key, *_ = self.plot.shown
            return scatter.can_be_log(impact.levels(key).numbers if parameters == ("x",) else impact.values)
        return self.impact is not None

    def action_move(self, rows: int) -> None:
        self.ranking.action_move(rows)

    def on_virtual_list_moved(self) -> None:
        self._picked = self.ranking.current.key if self.ranking.current else None
        self._show_setting()

    def action_log(self, axis: str) -> None:
        if self.plot.shown:
            impact, key, _, log_x, log_y = self.plot.shown
            self._log |= {("x", key): not log_x} if axis == "x" else {("y", impact.metric): not log_y}
            self._show_setting()

    def action_pick_setting(self) -> None:
        def chosen(key: str | None) -> None:
            if key and self.impact:
                self._picked = key
                self._list(self.impact)
                self._show_setting()

        if impact := self.impact:
            options = {effect.key: impact.verdict(effect) for effect in impact.effects}
            options |= {key: "" for key in (*impact.keys.settings, *impact.metrics) if key not in options}
            self.app.push_screen(Picker("Plot against", list(options.items())), chosen)

    def action_pick_metric(self) -> None:
        def chosen(metric: str | None) -> None:
            if metric and self._view_state:
                self.metric = metric
                self.show_state(self._view_state)

        if self.impact:
            self.app.push_screen(Picker("Metric", [(name, "") for name in self.impact.metrics]), chosen)


def _rows_of(view_state: ViewState) -> tuple[list[Row], bool]:
    """The training runs of one task, and whether they are the marked ones."""
    rows: Mapping[str, Row] = view_state.snapshot.rows or {}
    marked = {entry.id for entry in view_state.marked if entry.trains}
    several = len(marked) > 1
    entries = [entry for entry in view_state.shown if entry.trains and (not several or entry.id in marked)]
    shown = [rows[entry.id] for entry in entries if entry.id in rows]
    task = rows[view_state.run.id].task if view_state.run and view_state.run.id in rows else None
    if shown and all(row.task != task for row in shown):
        task = shown[-1].task
    return [row for row in shown if row.task == task], several
