"""A campaign's trials as marks, coloured by role, with the best so far."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from autopilot.campaign import Campaign
from autopilot.report import document, progress, text_charts
from autopilot.report.document import Mark, Trials
from autopilot.wording import describe_setting
from lab import formatting
from tui.text import styled
from tui.widgets.canvas import Canvas

PENS = {
    text_charts.AXIS: "dim",
    text_charts.BEST: "",
    text_charts.LEVEL: "faint",
    text_charts.CHOSEN: "bold reverse",
    document.BASELINE: "bold",
    document.EARLY: "dim",
    document.SEARCH: "accent",
    document.REPEAT: "magenta",
    document.FINALIST: "good",
    document.CONTROL: "warn",
    document.FAILED: "bad",
}


class TrialPlot(Canvas, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right", "step(1)", "trial", key_display="\u2190\u2192"),
        Binding("left", "step(-1)", show=False),
        Binding("enter", "open", "its run"),
        Binding("w", "against(True)", "time"),
        Binding("w", "against(False)", "runs"),
        Binding("0", "reset", show=False),
    ]

    @dataclass
    class Opened(Message):
        run_id: str

    def __init__(self) -> None:
        super().__init__()
        self.add_class("boxed")
        self.campaign: Campaign | None = None
        self.chart: Trials | None = None
        self._by_time = True
        self._chosen: int | None = None
        self._marks: dict[tuple[int, int], Mark] = {}

    def show_campaign(self, campaign: Campaign) -> None:
        if not self.campaign or campaign.id != self.campaign.id:
            self._chosen = None
        before, self.campaign, self.chart = self.chart, campaign, progress.chart_of(campaign, self._by_time)
        if self.chart != before:
            self.redraw()
            self.refresh_bindings()

    @property
    def chosen(self) -> Mark | None:
        return (
            next((mark for mark in self.chart.marks if mark.number == self._chosen), None)
            if self.chart
            else None
        )

    def draw(self, width: int, height: int) -> list[Text]:
        chart, campaign = self.chart, self.campaign
        if not (chart and chart.marks and campaign):
            self.set_titles(styled(self, "Trials"))
            return [styled(self, (" no trial has ended yet", "dim"))]
        if chosen := self.chosen:
            trial = campaign.ledger.trials[chosen.number - 1]
            setting = describe_setting(trial.changes, trial.patch, width - 20)
            self.set_titles(styled(self, (f"trial {chosen.label}", "bold")), styled(self, setting))
        else:
            best = f", search's best {formatting.number(chart.best[-1][1])}" if chart.best else ""
            self.set_titles(styled(self, chart.title, (best, "accent bold")))
        drawing = text_charts.draw_trials(chart, width - 1, height, self._chosen)
        self._marks = drawing.marks
        lines = drawing.lines or [[(" too small; z enlarges it", text_charts.AXIS)]]
        return [styled(self, *((text, PENS[pen]) for text, pen in line)) for line in lines]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if not (self.chart and self.chart.marks):
            return False
        if action == "against":
            return not self._by_time if parameters[0] else self.chart.time
        return action != "open" or self.chosen is not None

    def _choose(self, number: int | None) -> None:
        self._chosen = number
        self.redraw()
        self.refresh_bindings()

    def action_step(self, places: int) -> None:
        """From the newest, in the order in which they are drawn."""
        numbers = [
            mark.number for mark in sorted(self.chart.marks if self.chart else (), key=lambda mark: mark.x)
        ]
        place = numbers.index(self._chosen) + places if self._chosen in numbers else len(numbers)
        self._choose(numbers[max(0, min(place, len(numbers) - 1))])

    def action_reset(self) -> None:
        self._choose(None)

    def action_against(self, time: bool) -> None:
        self._by_time = time
        if self.campaign:
            self.show_campaign(self.campaign)
        self.refresh_bindings()

    def action_open(self) -> None:
        chosen, campaign = self.chosen, self.campaign
        if chosen and campaign and (run_id := campaign.ledger.trials[chosen.number - 1].run_id):
            self.post_message(self.Opened(run_id))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and (mark := self._marks.get((offset.x, offset.y))):
            self._choose(mark.number)
            if event.chain > 1:
                self.action_open()
