"""The Autopilot pane: the campaign, its scores run by run, and the proposer's output."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from autopilot.campaign import ASK, PAUSE, REJECT, Campaign
from lab.analysis.series import Series
from lab.errors import LabError
from tui.actions.campaign import Campaigns
from tui.panes.base import Pane
from tui.state.view_state import ViewState
from tui.text import styled
from tui.widgets.canvas import Paragraphs
from tui.widgets.chart import Chart, Curve
from tui.widgets.dialogs import Prompt
from tui.widgets.log_view import LogView

if TYPE_CHECKING:
    from tui.app import Cockpit


class AutopilotPane(Pane, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "start", "start"),
        Binding("p", "pause", "pause"),
        Binding("g", "ask", "ask"),
        Binding("a", "steer('approve')", "approve"),
        Binding("d", "reject", "reject"),
        Binding("x", "stop", "stop"),
        Binding("r", "resume", "resume"),
        Binding("v", "switch_log", show=False),
        # Where they do not apply, these must not reach the queue or the selected run instead.
        Binding("p,x,r", "app.bell", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.summary, self.chart, self.log_view = Paragraphs("summary"), Chart(), LogView()
        self.campaign: Campaign | None = None
        self._other_log = False

    def compose(self) -> ComposeResult:
        yield from (self.summary, self.chart, self.log_view)

    def enter(self) -> None:
        self.focus()

    @property
    def actions(self) -> Campaigns:
        return Campaigns(cast("Cockpit", self.app))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        campaign = self.campaign
        if action in ("steer", "reject"):
            return bool(campaign and campaign.alive and campaign.awaiting_approval)
        if action == "resume":
            return bool(campaign and campaign.status in ("stopped", "halted", "interrupted"))
        return bool(campaign and campaign.alive) if action in ("pause", "ask", "stop") else True

    def show_state(self, view_state: ViewState) -> None:
        campaign, before = view_state.snapshot.campaign, self.campaign
        self.campaign = campaign
        self.chart.display = self.log_view.display = campaign is not None
        if campaign is None:
            about = "A campaign tunes a config run after run, then tests its best idea on fresh seeds. "
            self.summary.show_text([styled(self, about, ("n", "accent bold"), " starts one.")])
            return
        if campaign is not before:
            self.refresh_bindings()
            self._show_scores(campaign)
        first, *rest = campaign.describe()
        role = {"running": "accent", "finished": "good", "halted": "bad"}.get(campaign.status, "warn")
        asking = " (asks before each run)" if campaign.alive and campaign.has_request(ASK) else ""
        lines = [styled(self, (line, "warn bold" if line.startswith("proposed") else "")) for line in rest]
        self.summary.max_lines = max(5, self.size.height // 4)
        self.summary.show_text([styled(self, (first, f"{role} bold"), asking), *lines])
        self.log_view.open(self._log(campaign))

    def _log(self, campaign: Campaign) -> Path:
        agent = campaign.plan.proposer == "agent"
        shows_agent = agent and not self._other_log
        self.log_view.heading = ("Agent" if shows_agent else "Campaign") + (" (v switches)" if agent else "")
        return campaign.agent_log if shows_agent else campaign.log

    def _show_scores(self, campaign: Campaign) -> None:
        title, trials = f"{campaign.metric} by run", enumerate(campaign.ledger.trials, 1)
        scored = {number: trial.score for number, trial in trials if trial.score is not None}
        lines = [("", "accent", scored)] if scored else []
        for bound in campaign.ledger.verdict().champion.interval or ():
            lines.append(("best's interval", "faint", dict.fromkeys((min(scored), max(scored)), bound)))
        curves = []
        for label, role, points in lines:
            series = Series()
            series.extend(list(points), list(points.values()))
            curves.append(Curve(label, role, {title: series}))
        self.chart.show_curves(curves, title if scored else None)

    def action_start(self) -> None:
        self.actions.start()

    def action_reject(self) -> None:
        if campaign := self.campaign:
            shown = campaign.awaiting_approval

            def reject(why: str) -> None:
                current = Campaign.read(campaign.dir)
                if current.awaiting_approval != shown:
                    raise LabError("that proposal was answered meanwhile; the pane shows what waits now")
                current.steer(REJECT, why)

            def answered(why: str | None) -> None:
                if why is not None:
                    self.actions.perform(lambda: reject(why))

            hint = "optional; the next briefing gives it"
            prompt = Prompt("Why reject it?", keys="enter rejects, esc cancels", placeholder=hint)
            self.app.push_screen(prompt, answered)

    def action_steer(self, action: str) -> None:
        if campaign := self.campaign:
            self.actions.perform(lambda: campaign.steer(action))

    def action_pause(self) -> None:
        self.action_steer("resume" if self.campaign and self.campaign.has_request(PAUSE) else "pause")

    def action_ask(self) -> None:
        self.action_steer("auto" if self.campaign and self.campaign.has_request(ASK) else "ask")

    def action_stop(self) -> None:
        lines = ["Its runs save a checkpoint, and r picks it up again."]
        self.actions.confirm("Stop the campaign?", lines, "stops it", lambda: self.action_steer("stop"))

    def action_resume(self) -> None:
        if self.campaign:
            self.actions.carry_on(self.campaign)

    def action_switch_log(self) -> None:
        self._other_log = not self._other_log
        if self.campaign:
            self.log_view.open(self._log(self.campaign))
