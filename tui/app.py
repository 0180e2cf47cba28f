"""The cockpit app: its layout, message routing and key actions."""

from __future__ import annotations

import gc
import importlib
import threading
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from textual import events, on
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.widgets import Footer

from engines import registry
from lab.store.run import Run
from lab.store.workspace import Workspace
from lab.system.log_reader import ERROR_WORDS
from tui import keys
from tui.actions.launch import Launch
from tui.actions.manage import Manage
from tui.panes.base import DraftSubmitted, Pane, RunRequested
from tui.panes.live import LivePane
from tui.state.failures import ReadFailed, ReadRecovered
from tui.state.key_queue import KeyQueue
from tui.state.metrics_store import MetricsLoaded, MetricsStore
from tui.state.view_state import ViewState
from tui.state.workspace_watcher import (
    InboxChanged,
    MachineRead,
    RunsChanged,
    WorkspaceWatcher,
)
from tui.widgets.dialogs import Prompt, Reader
from tui.widgets.gauges import Gauges
from tui.widgets.proposal_banner import ProposalBanner
from tui.widgets.run_list import RunList
from tui.widgets.status_line import StatusLine
from tui.widgets.tab_row import TabRow
from tui.widgets.virtual_list import VirtualList

if TYPE_CHECKING:
    from lab.scheduling.drafts import Draft

# All but the first are imported and mounted when first opened.
PANES = {
    "Live": "tui.panes.live:LivePane",
    "Compare": "tui.panes.compare:ComparePane",
    "Override": "tui.panes.override:OverridePane",
    "Labbook": "tui.panes.labbook:LabbookPane",
    "Autopilot": "tui.panes.autopilot:AutopilotPane",
    "Watch": "tui.panes.watch:WatchPane",
}


class Cockpit(App[None]):
    CSS_PATH = "cockpit.tcss"
    TITLE = "lab"
    AUTO_FOCUS = "#runs, Input, VerticalScroll"
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(len(PANES))

    def __init__(self, workspace: Workspace, run_id: str | None = None) -> None:
        super().__init__()
        self.animation_level = "none"
        self.workspace = workspace
        self.watcher, self.metrics = (
            WorkspaceWatcher(workspace, self.post_message),
            MetricsStore(self.post_message),
        )
        self.snapshot = self.watcher.snapshot
        self.launch, self.manage = Launch(self), Manage(self)
        self.key_queue = KeyQueue(self, super().on_event)
        self.status, self.tabs, self.banner = StatusLine(), TabRow(list(PANES)), ProposalBanner()
        self.runs, self.gauges, self.live = RunList(self.snapshot), Gauges(), LivePane()
        self.runs.pending_selection = run_id
        self.panes: dict[str, Any] = {"Live": self.live}
        self.pane: Pane = self.live
        self.main = Vertical(self.tabs, self.live, id="main")

    def compose(self) -> ComposeResult:
        yield self.status
        yield Horizontal(Vertical(self.runs, self.gauges, id="side"), self.main, id="body")
        yield self.banner
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self.run_worker(self.key_queue.serve())
        self.runs.update()
        self.show_state()
        self.theme_changed_signal.subscribe(self, lambda _: self.call_after_refresh(self._recolour))
        self.call_after_refresh(self.set_timer, 0.1, self._start_readers)

    def _recolour(self) -> None:
        self.runs.update()
        self.show_state()
        self.banner.show_checked()

    def _start_readers(self) -> None:
        for reader in (self.watcher.run, self.metrics.serve):
            threading.Thread(target=reader, daemon=True).start()
        self.set_timer(0.3, lambda: self.run_worker(_load_engines, thread=True, exit_on_error=False))

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.metrics.pause_briefly()
            self.key_queue.add(event)
        else:
            await super().on_event(event)

    def on_unmount(self) -> None:
        self.watcher.stopped.set()
        self.metrics.close()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for command in keys.COMMANDS:
            run = partial(self.run_action, command.action)
            yield SystemCommand(command.meaning, f"key: {command.key}", run)
        for place, title in enumerate(PANES):
            yield SystemCommand(f"Open {title}", f"key: {place + 1}", partial(self.action_pane, place))
        yield from (command for command in super().get_system_commands(screen) if command.title == "Theme")

    # Updates from the workspace.

    def on_runs_changed(self, changed: RunsChanged) -> None:
        self.snapshot = changed.snapshot
        self.runs.update(self.snapshot)
        self.show_state()

    @on(VirtualList.Moved, "#runs")
    @on(MetricsLoaded)
    def show_state(self) -> None:
        by_id = {entry.id: entry for entry in self.snapshot.catalog.entries}
        marked = [by_id[run_id] for run_id in self.runs.marked if run_id in by_id]
        run = self.runs.current
        selected = [by_id[run.id]] if run else []
        view_state = ViewState(
            self.snapshot, run, selected, marked, self.snapshot.catalog.entries, self.metrics
        )
        self.metrics.request(self.pane.charted_runs(view_state))
        self.status.show_state(view_state)
        self.gauges.show_run(view_state.run)
        self.pane.show_state(view_state)

    def on_machine_read(self, read: MachineRead) -> None:
        self.gauges.show_machine(read.reading)

    def on_inbox_changed(self, changed: InboxChanged) -> None:
        self.banner.show_proposal(changed.catalog, changed.text)

    def on_read_failed(self, failed: ReadFailed) -> None:
        message = f"Cannot read the {failed.subject}: {failed.error}"
        self.notify(message, severity="error", markup=False, timeout=10)
        self.status.show_unread(self.status.unread | {failed.subject})

    def on_read_recovered(self, recovered: ReadRecovered) -> None:
        self.status.show_unread(self.status.unread - {recovered.subject})

    # Navigation.

    async def open(self, title: str) -> Any:
        self.screen.minimize()
        if title not in self.panes:
            module, _, name = PANES[title].partition(":")
            self.panes[title] = getattr(importlib.import_module(module), name)()
            self.panes[title].display = False
            await self.main.mount(self.panes[title])
        if self.panes[title] is not self.pane:
            self.runs.focus()
            self.pane.display, self.pane = False, self.panes[title]
        self.pane.display, self.tabs.active = True, list(PANES).index(title)
        self.tabs.redraw()
        self.show_state()
        self.pane.enter()
        return self.pane

    async def action_pane(self, place: int) -> None:
        title = list(PANES)[place]
        if title == "Override" and title not in self.panes:
            self.action_edit()
        else:
            await self.open(title)

    def show_run(self, run_id: str) -> None:
        self.runs.select(run_id)
        self.call_later(self.open, "Live")

    def on_run_requested(self, requested: RunRequested) -> None:
        self.show_run(requested.run_id)

    @on(VirtualList.Chosen, "#runs")
    async def focus_log(self) -> None:
        await self.open("Live")
        self.live.log_view.focus()

    async def action_back(self) -> None:
        if self.runs.has_focus:
            self.runs.search("")
        self.runs.focus()

    def action_enlarge(self) -> None:
        if self.screen.maximized:
            self.screen.minimize()
        elif self.focused:
            self.screen.maximize(self.focused, container=False)

    def action_help(self) -> None:
        self.push_screen(Reader("Keys", keys.help_text(self)))

    def action_search(self) -> None:
        labbook = self.panes.get("Labbook")
        if self.pane is self.live and self.live.has_focus_within:
            log = self.live.log_view
            log.focus()
            self.push_screen(Prompt("Search the log"), lambda text: log.search([text]) if text else None)
        else:
            target = labbook if labbook and labbook.has_focus_within else self.runs
            title = "Filter the runs" if target is self.runs else "Search the labbook"
            self.push_screen(
                Prompt(title, target.filter, target.search), lambda text: target.search(text or "")
            )

    async def action_next_error(self) -> None:
        await self.focus_log()
        self.live.log_view.search(ERROR_WORDS, backwards=self.live.log_view.match is None)

    async def action_open_entry(self) -> None:
        if (run := self._selected()) and not (await self.open("Labbook")).find_run(run):
            self.notify("The labbook has no entry for this run yet")

    async def action_quit(self) -> None:
        if "Override" in self.panes and self.panes["Override"].dirty:
            self.manage.confirm("Quit?", ["The override you edited was not queued."], "quits", self.exit)
        else:
            self.exit()

    # Actions on runs and proposals.

    def _selected(self) -> Run | None:
        if self.runs.current is None:
            self.notify("There is no run yet; n starts one")
        return self.runs.current

    def edit(self, draft: Draft) -> None:
        async def load() -> None:
            (await self.open("Override")).load(draft)

        editor = self.panes.get("Override")
        if editor and editor.draft is draft:
            self.call_later(self.open, "Override")
        elif editor and editor.dirty:
            lines = ["The editor holds changes that were not queued."]
            self.manage.confirm("Replace your edit?", lines, "replaces it", lambda: self.call_later(load))
        else:
            self.call_later(load)

    def on_draft_submitted(self, submitted: DraftSubmitted) -> None:
        self.launch.start(submitted.draft, lambda: setattr(self.panes["Override"], "dirty", False))

    def action_new(self) -> None:
        self.launch.pick_baseline("Start a baseline or an environment", "queues it", self.launch.start)

    def action_edit_baseline(self) -> None:
        self.launch.pick_baseline("Edit an override of", "opens it", self.edit)

    def action_edit(self) -> None:
        if self.runs.current:
            self.launch.clone(self.runs.current, self.edit)
        else:
            self.action_edit_baseline()

    def action_continue_from(self, source: str) -> None:
        if run := self._selected():
            self.launch.continue_from(run, source)

    def action_finish(self) -> None:
        if run := self._selected():
            self.launch.finish(run)

    def action_stop(self) -> None:
        if run := self._selected():
            self.manage.stop(run)

    def action_reorder(self, places: int) -> None:
        if run := self._selected():
            self.manage.reorder(run, places)

    def action_pause(self) -> None:
        self.manage.toggle_pause()

    def action_note(self) -> None:
        self.manage.add_note()

    def _with_proposal(self, then: Callable[[Draft], object]) -> None:
        proposal = self.banner.checked
        if proposal and proposal.draft:
            then(proposal.draft)
        elif proposal and proposal.candidates:
            self.launch.pick_proposal_baseline(proposal.text, proposal.candidates, then)

    def action_accept(self) -> None:
        campaign = self.snapshot.campaign
        if self.banner.checked and campaign and campaign.alive and campaign.plan.proposer == "watch":
            self.notify("The campaign takes this proposal when its next run is due")
        else:
            self._with_proposal(self.launch.start)

    def action_edit_proposal(self) -> None:
        self._with_proposal(self.edit)

    def action_reject(self) -> None:
        if self.banner.checked:
            self.launch.reject(self.banner.checked.text)


def _load_engines() -> None:
    """Preloads in the background, so that the first proposal or edit is checked without delay.

    An engine that cannot load says so when it is used.
    """
    importlib.import_module("lab.scheduling.drafts")
    importlib.import_module("lab.scheduling.submit")
    for name in registry.names():
        registry.load(name)
    gc.freeze()  # or each full collection would walk every module, and delay key presses
