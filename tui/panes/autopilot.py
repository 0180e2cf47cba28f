"""The Autopilot pane: the campaign, its trials, and its report or output."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar, cast

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from autopilot.campaign import ASK, PAUSE, REJECT, RUNNING, Campaign
from autopilot.report.document import MARKDOWN
from lab.errors import LabError
from tui.actions.campaign import Campaigns
from tui.panes.base import Pane, RunRequested
from tui.state.view_state import ViewState
from tui.text import styled
from tui.widgets.canvas import Paragraphs
from tui.widgets.dialogs import Prompt
from tui.widgets.log_view import LogView
from tui.widgets.report_view import ReportView
from tui.widgets.trial_plot import TrialPlot

if TYPE_CHECKING:
    from tui.app import Cockpit

REPORT, AGENT, CAMPAIGN = "Report", "Agent", "Campaign"
# A lower pane cannot show both the trials and enough of the report, which has their chart too.
ROOM_FOR_BOTH = 34


class AutopilotPane(Pane, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "start", "start"),
        Binding("p", "pause", "pause"),
        Binding("g", "ask", "ask"),
        Binding("a", "steer('approve')", "approve"),
        Binding("d", "reject", "reject"),
        Binding("x", "stop", "stop"),
        Binding("r", "resume", "resume"),
        Binding("v", "switch", "view"),
        # Where they do not apply, these must not reach the queue or the selected run instead.
        Binding("p,x,r", "app.bell", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.summary, self.chart, self.log_view = Paragraphs("summary"), TrialPlot(), LogView()
        self.report = ReportView()
        self.report.display = False
        self.campaign: Campaign | None = None
        self._views: list[str] = []
        """What can be shown beneath the trials, the default first."""
        self._picked = 0
        self._report_version: object = None

    def compose(self) -> ComposeResult:
        yield from (self.summary, self.chart, self.report, self.log_view)

    def enter(self) -> None:
        # As late as `focus` acts, but chosen only then, since the report may arrive meanwhile.
        self.app.call_later(lambda: self.screen.set_focus(self.report if self.report.display else self))

    def on_resize(self) -> None:
        self._arrange()

    @property
    def actions(self) -> Campaigns:
        return Campaigns(cast("Cockpit", self.app))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        campaign = self.campaign
        if action in ("steer", "reject"):
            return bool(campaign and campaign.alive and campaign.awaiting_approval)
        if action == "switch":
            return len(self._views) > 1
        if action == "resume":
            unfinished = campaign and campaign.status in ("stopped", "halted", "interrupted")
            return bool(unfinished or (campaign and campaign.can_take_more_time))
        return bool(campaign and campaign.alive) if action in ("pause", "ask", "stop") else True

    def show_state(self, view_state: ViewState) -> None:
        campaign, before = view_state.snapshot.campaign, self.campaign
        self.campaign = campaign
        if campaign is None:
            self.chart.display = self.log_view.display = False
            about = "A campaign tunes a config run after run, then tests its best idea on fresh seeds. "
            self.summary.show_text([styled(self, about, ("n", "accent bold"), " starts one.")])
            return
        if campaign is not before:
            self._find_views(campaign)
            self.chart.show_campaign(campaign)
            self.refresh_bindings()
        self._arrange()

    def _find_views(self, campaign: Campaign) -> None:
        """A campaign that goes on has outgrown the report of its last stop."""
        self._report_version = None
        with suppress(OSError):
            if campaign.state != RUNNING:
                self._report_version = (campaign.dir / MARKDOWN).stat().st_mtime_ns
        views = [REPORT] * bool(self._report_version) + [AGENT] * (campaign.plan.proposer == "agent")
        if [*views, CAMPAIGN] != self._views:
            self._views, self._picked = [*views, CAMPAIGN], 0

    def _arrange(self) -> None:
        if (campaign := self.campaign) is None:
            return
        view = self._views[self._picked]
        reads, focused = view == REPORT, self.screen.focused
        changed = reads != self.report.display
        self.report.display, self.log_view.display = reads, not reads
        self.chart.display = not reads or self.size.height >= ROOM_FOR_BOTH
        if focused and ((changed and focused is self) or (focused.parent is self and not focused.display)):
            self.enter()
        if reads:
            self.report.open(campaign.dir, self._report_version)
        else:
            self.log_view.heading = view + " (v switches)" * (len(self._views) > 1)
            self.log_view.open(campaign.agent_log if view == AGENT else campaign.log)
            if changed:
                self.log_view.redraw()
        self._summarise(campaign, briefly=reads)

    def _summarise(self, campaign: Campaign, briefly: bool) -> None:
        """Above the report, its first line is enough."""
        first, *rest = campaign.describe()[: 1 if briefly else None]
        role = {"running": "accent", "finished": "good", "halted": "bad"}.get(campaign.status, "warn")
        asking = " (asks before each run)" if campaign.alive and campaign.has_request(ASK) else ""
        lines = [styled(self, (line, "warn bold" if line.startswith("proposed") else "")) for line in rest]
        self.summary.max_lines = max(5, self.size.height // 4)
        self.summary.show_text([styled(self, (first, f"{role} bold"), asking), *lines])

    def on_trial_plot_opened(self, opened: TrialPlot.Opened) -> None:
        self.post_message(RunRequested(opened.run_id))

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

    def action_switch(self) -> None:
        self._picked = (self._picked + 1) % len(self._views)
        self._arrange()
