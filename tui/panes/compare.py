"""The Compare pane: which config is best and whether that is clear, above their curves and results."""

from __future__ import annotations

import threading
from functools import partial
from typing import TYPE_CHECKING, cast

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.timer import Timer

from lab import formatting
from lab.analysis import compared_text, reach
from lab.analysis.compared_curves import MAX_CHARTED
from lab.analysis.compared_text import DETAIL, GAP, METHOD
from lab.analysis.series import Series
from lab.errors import LabError
from lab.query.rows import Rows
from lab.store.catalog import Catalog, read_run
from lab.store.run_index import Entry
from tui.actions.launch import MANY_RUNS
from tui.keys import Hint
from tui.panes.base import Pane
from tui.state.comparer import MAX_RUNS, Compared, Comparer, Findings, Question
from tui.state.run_metrics import LOADING
from tui.state.view_state import ViewState
from tui.text import styled
from tui.widgets.canvas import Paragraphs
from tui.widgets.chart import Chart, ChartGrid, Curve
from tui.widgets.dialogs import Prompt
from tui.widgets.results_box import MARGINS, TONES, ResultsBox

if TYPE_CHECKING:
    from lab.analysis.more_seeds import Plan
    from tui.app import Cockpit

DARK_PENS = ("#56b4e9", "#f0a030", "#3fc98f", "#e07bc0", "#e8dc5a", "#a390f5")
LIGHT_PENS = ("#0066a8", "#b85400", "#007a55", "#ad3585", "#7a6c00", "#5b3fd0")
SWATCH = "\u2501 "
CHART_WIDTH, NARROW_CHARTED = 66, 3
ROOMY_HEIGHT, SHORT_BOX = 30, 6
STALE_SECONDS = 0.4


class ComparePane(Pane):
    def __init__(self) -> None:
        super().__init__()
        self.answer, self.grid, self.legend = Paragraphs("answer"), ChartGrid(), Paragraphs("legend")
        self.box = ResultsBox()
        self.findings: Findings | None = None
        self._entries: list[Entry] = []
        self._marked = False
        self._rows: Rows | None = None
        self._answered: Question | None = None
        self._score: float | None = None
        self._theme = ""
        self._timer: Timer | None = None

    @property
    def cockpit(self) -> Cockpit:
        return cast("Cockpit", self.app)

    def compose(self) -> ComposeResult:
        yield from (self.answer, self.grid, self.legend, self.box)

    def on_mount(self) -> None:
        self._comparer = Comparer(
            self.cockpit.workspace.runs, self.post_message, self.cockpit.metrics.give_way
        )
        threading.Thread(target=self._comparer.serve, daemon=True).start()
        self._say("")

    def on_unmount(self) -> None:
        self._comparer.close()

    async def on_resize(self) -> None:
        await self.grid.fit(max(1, min(2, self.size.width // CHART_WIDTH)), 1)
        self._ask()
        self._show()

    def show_state(self, view_state: ViewState) -> None:
        marked, before = view_state.marked, self._entries
        self._marked, self._rows = bool(marked), view_state.snapshot.rows
        both = {entry.id: entry for entry in (*marked, *view_state.selected)} if len(marked) == 1 else {}
        self._entries = list(both.values()) or marked or view_state.selected
        if {entry.task for entry in before[:1]} != {entry.task for entry in self._entries[:1]}:
            self._score = None
        if not self._entries:
            self._answered = None
            self._say("There is no run to compare.")
        elif self._entries != before:
            if self._timer:
                self._timer.stop()
            self._timer = self.set_timer(STALE_SECONDS, self._clear_if_stale)
        self._ask()
        if self._theme != self.app.theme:
            self._show()

    @property
    def _up_to_date(self) -> bool:
        return self._answered is not None and self._answered.is_about(self._entries)

    def _clear_if_stale(self) -> None:
        """An answer about other runs must not pass for one about these."""
        if self._entries and not self._up_to_date:
            self._answered = None
            self._say(f"Reading {len(self._entries):,} runs...")

    @on(Chart.Changed)
    def _chart_changed(self) -> None:
        self._ask()
        self._show()

    def _question(self) -> Question | None:
        if not self._entries or (self._rows is None and len(self._entries) > MAX_RUNS):
            return None
        width, picked = self.size.width, tuple(chart.picked for chart in self.grid.charts)
        most = MAX_CHARTED if width >= CHART_WIDTH else NARROW_CHARTED
        return Question(self._entries, picked, most, width - MARGINS, self._score, self._rows)

    def _ask(self) -> None:
        if self.grid.charts and (question := self._question()):
            self._comparer.ask(question)

    def on_compared(self, compared: Compared) -> None:
        if not compared.question.is_about(self._entries):
            return
        self.findings, self._answered = compared.findings, compared.question
        if compared.error:
            self._say(f"Cannot compare these runs: {compared.error}", "bad")
        self._show()

    def _say(self, text: str, role: str = "dim") -> None:
        self.findings, self.grid.display, self.box.styles.height = None, False, "1fr"
        self.box.show_pages("Results", [[]])
        self.answer.show_text([styled(self, (text, role))] if text else [])
        self.legend.show_text([])

    def _show(self) -> None:
        self.call_later(self.cockpit.hints.redraw)
        self._theme = self.app.theme
        if (findings := self.findings) is None or not self.grid.charts:
            return
        height, pens = self.size.height, DARK_PENS if self.app.current_theme.dark else LIGHT_PENS
        charted = [one for one in findings.charted if one.series]
        roles = {one.place: pen for one, pen in zip(charted, pens, strict=False)}
        roomy = height >= ROOMY_HEIGHT
        self.answer.max_lines = max(6, height // 4)
        self.answer.show_text(self._answer(findings, roomy))
        self.legend.show_text(self._legend(findings, roles))

        unread: dict[str, Series] = {name: LOADING for name in findings.names if name not in findings.loaded}
        curves = [Curve(one.legend, roles[one.place], unread | one.series) for one in charted]
        self.grid.display = bool(charted or (findings.names and not findings.loaded))
        self.grid.show_curves(curves or [Curve("", "", unread)], findings.names)

        width = self.size.width - MARGINS
        if findings.ancestry:
            self.box.show_ancestry(findings.ancestry, width)
        else:
            table = findings.tables[self.grid.charts[0].view.time]
            colours = [roles.get(place, "") for place in findings.listed]
            self.box.show_table(table, colours, [] if roomy else findings.sentences[1:], width)
        room = 2 * height // 5 if roomy or findings.ancestry else max(SHORT_BOX, 2 * (height - 5) // 5)
        self.box.styles.height = min(len(self.box.pages[0]) + 2, room) if self.grid.display else "1fr"

    def _answer(self, findings: Findings, roomy: bool) -> list[Text]:
        if findings.ancestry:
            return [styled(self, ("space", "accent bold"), (" marks runs to compare with this one.", "dim"))]
        sentences = [said for said in findings.sentences if roomy or said.tone not in (DETAIL, METHOD)]
        lines = [
            styled(self, (text, f"{TONES.get(tone, '')} {'' if place else 'bold'}".strip()))
            for place, (text, tone) in enumerate(sentences)
        ]
        for line in () if roomy else lines[1:]:  # the box has them in full
            line.truncate(self.size.width - 2, overflow="ellipsis")
        if count := findings.comparison.seeds_to_queue():
            hint = styled(self, ("S", "accent bold"), f" queues {count} seed{'s' * (count > 1)}.")
            lines = [*lines, hint] if roomy else [lines[0] + Text(" ") + hint, *lines[1:]]
        return lines

    def _legend(self, findings: Findings, roles: dict[int, str]) -> list[Text]:
        if findings.ancestry or not roles:
            return []
        drawn = (one for one in findings.charted if one.place in roles)
        entries = [styled(self, (SWATCH, f"{roles[one.place]} bold"), one.legend) for one in drawn]
        if hidden := len(findings.comparison.groups) + findings.comparison.left_out.configs - len(roles):
            entries.append(styled(self, (f"{hidden:,} more not drawn", "dim")))
        lines = compared_text.wrapped([entry.cell_len for entry in entries], self.size.width - 2)
        return [Text(" " * GAP).join(entries[place] for place in line) for line in lines]

    def hints(self) -> list[Hint]:
        if (findings := self.findings) is None or findings.ancestry:
            return []
        hints = [Hint("S", "more seeds")] * bool(findings.comparison.seeds_to_queue())
        if self.grid.display and self.grid.charts:
            hints.append(Hint("w", "steps" if self.grid.charts[0].view.time else "time"))
        return hints + [Hint("g", "reach")] * bool(findings.scoring)

    def action_against(self) -> None:
        for chart in self.grid.charts[:1]:
            chart.action_against(not chart.view.time)

    def action_reach(self) -> None:
        def typed(text: str | None) -> None:
            if text is not None:
                try:
                    self._score = reach.parse_score(text) if text.strip() else None
                except LabError as error:
                    self.notify(formatting.plain(str(error)), severity="error", markup=False)
                self._ask()

        shown = self.findings and self.findings.reach
        value = formatting.setting(shown.score) if shown else ""
        self.app.push_screen(Prompt("The score to reach; empty chooses one", value), typed)

    def action_more_seeds(self) -> None:
        if (question := self._question()) is None:
            return
        cockpit, actions = self.cockpit, self.cockpit.launch
        marked = [entry.id for entry in self._entries] if self._marked else []

        def plan() -> Plan:
            from lab.analysis import more_seeds

            comparison = question.compare(lambda entry: read_run(cockpit.workspace.runs / entry.id))
            return more_seeds.plan(Catalog(cockpit.workspace), comparison)

        def planned(plan: Plan) -> None:
            from lab.scheduling.sweeps import submit_all

            def enqueue() -> list[str]:
                return [run.id for run in submit_all(cockpit.workspace, plan.submissions)]

            if plan.submissions:
                title = f"Queue {len(plan.submissions)} more seed{'s' * (len(plan.submissions) > 1)}?"
                queue = partial(
                    actions.perform, enqueue, queued, holds_keys=len(plan.submissions) < MANY_RUNS
                )
                actions.confirm(title, [*plan.lines, *plan.left_out], "queues them", queue)
            else:
                self.notify(f"Nothing to queue: {plan.lines[0]}", markup=False)

        def queued(run_ids: list[str]) -> None:
            # Without marks a sweep is compared, and the new runs are in its group.
            if marked:
                cockpit.mark([*marked, *run_ids])
            self.notify(f"Queued {len(run_ids)}; they join the comparison as they finish")

        actions.perform(plan, planned)
