"""The cockpit app: its layout, message routing and key actions."""

from __future__ import annotations

import gc
import importlib
import threading
from collections.abc import Iterable
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

from textual import events, on
from textual.app import App, ComposeResult, SystemCommand
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import Screen

from engines import registry
from lab.query import views
from lab.query.lines import GROUP
from lab.store.run import Run
from lab.store.run_index import Entry
from lab.store.workspace import Workspace
from lab.system.log_reader import ERROR_WORDS
from tui import keys, notifications
from tui.actions.browse import Browse
from tui.actions.launch import QUEUEING, Launch
from tui.actions.manage import Manage
from tui.panes.base import DraftSubmitted, Pane, RunRequested
from tui.panes.live import LivePane
from tui.state.browser import Browser
from tui.state.failures import ReadFailed, ReadRecovered
from tui.state.key_queue import KeyQueue
from tui.state.metrics_store import MetricsLoaded, MetricsStore
from tui.state.view_state import ViewState
from tui.state.workspace_watcher import (
    InboxChanged,
    MachineRead,
    RunsChanged,
    Snapshot,
    WorkspaceWatcher,
)
from tui.widgets.dialogs import Prompt, Reader
from tui.widgets.gauges import Gauges
from tui.widgets.key_hints import KeyHints
from tui.widgets.proposal_banner import ProposalBanner
from tui.widgets.run_lines import RunLines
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
    "Table": "tui.panes.table:TablePane",
    "Impact": "tui.panes.impact:ImpactPane",
}


class Cockpit(App[None]):
    CSS_PATH = "cockpit.tcss"
    TITLE = "lab"
    AUTO_FOCUS = "#runs, Input, VerticalScroll"
    VERTICAL_BREAKPOINTS = [(0, "-short"), (32, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = keys.bindings(len(PANES))

    def __init__(self, workspace: Workspace, run_id: str | None = None) -> None:
        super().__init__()
        self.animation_level = "none"
        self.workspace = workspace
        self.watcher, self.metrics = (
            WorkspaceWatcher(workspace, self.post_message),
            MetricsStore(self.post_message),
        )
        if (view := views.load(workspace)).filter:
            self.watcher.read_rows()
        self.browser = Browser(self.watcher.snapshot, view)
        self.browse, self.launch, self.manage = Browse(self), Launch(self), Manage(self)
        self.key_queue = KeyQueue(self, super().on_event)
        self.status, self.tabs, self.banner = StatusLine(), TabRow(list(PANES)), ProposalBanner()
        self.runs, self.gauges, self.live = RunList(self.browser), Gauges(), LivePane()
        self.lines: RunLines = self.runs
        """The list of runs, or the table while that takes its place."""
        self._awaited, self._alone = run_id, False
        """A run to select as soon as it appears, and whether its group's line will not do."""
        self.panes: dict[str, Any] = {"Live": self.live}
        self.pane: Pane = self.live
        self.side, self.main = Vertical(self.runs, self.gauges, id="side"), Vertical(self.live, id="main")
        self.hints = KeyHints(lambda: self.pane.hints())

    @property
    def snapshot(self) -> Snapshot:
        return self.browser.snapshot

    def compose(self) -> ComposeResult:
        yield from (
            self.status,
            self.tabs,
            Horizontal(self.side, self.main, id="body"),
            self.banner,
            self.hints,
        )

    def on_mount(self) -> None:
        self.run_worker(self.key_queue.serve())
        self.show_runs()
        self.theme_changed_signal.subscribe(self, lambda _: self.call_after_refresh(self._recolour))
        self.call_after_refresh(self.set_timer, 0.1, self._start_readers)

    def _recolour(self) -> None:
        self.lines.refresh()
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
        before = self.snapshot
        self.browser.update(changed.snapshot)
        notifications.announce(self, before, self.snapshot)
        if (before.queue, before.best) != (self.snapshot.queue, self.snapshot.best):
            self.lines.refresh()
        self.show_runs()
        if before.rows is None and self.snapshot.rows is not None:
            self.run_worker(self.browser.prepare_filter, thread=True, exit_on_error=False)

    def show_runs(self) -> None:
        if arrived := self._awaited if self._awaited and self._awaited in self.snapshot.catalog else None:
            self._awaited = None
            self.browser.reveal(arrived)
        self.lines.update()
        if arrived:
            self.lines.select(arrived, unfolding=self._alone)
        self.show_state()

    @on(VirtualList.Moved, "#runs, #table")
    @on(MetricsLoaded)
    def show_state(self) -> None:
        browser, line = self.browser, self.lines.current
        selected = sorted(line.entries, key=attrgetter("created_at", "id")) if line else []
        view_state = ViewState(
            self.snapshot, self.lines.run, selected, browser.marked, browser.shown, self.metrics
        )
        self.metrics.request(self.pane.charted_runs(view_state))
        self.status.show_state(view_state)
        self.gauges.show_run(view_state.run)
        self.pane.show_state(view_state)
        self.lines.show_titles()
        self.hints.redraw()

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
            pane = getattr(importlib.import_module(module), name)
            self.panes[title] = pane(self.browser) if title == "Table" else pane()
            self.panes[title].display = False
            await self.main.mount(self.panes[title])
        if self.panes[title] is not self.pane:
            self._use_lines(self.panes[title].table if title == "Table" else self.runs)
            self.pane.display, self.pane = False, self.panes[title]
        self.pane.display, self.tabs.active = True, list(PANES).index(title)
        self.tabs.redraw()
        self.show_state()
        self.pane.enter()
        return self.pane

    def _use_lines(self, lines: RunLines) -> None:
        """The cursor stays on its run from the list to the table, and back."""
        line, before, self.lines = self.lines.current, self.lines, lines
        self.side.display = lines is self.runs
        self.runs.focus()
        if lines is not before:
            lines.update()
            if line:
                lines.select(line.leader.id, unfolding=line.kind != GROUP)

    async def action_pane(self, place: int) -> None:
        title = list(PANES)[place]
        if title == "Override" and title not in self.panes:
            self.action_edit()
        elif title in ("Table", "Impact"):
            self.browse.with_rows(partial(self.open, title))
        else:
            await self.open(title)

    def show_run(self, run_id: str, alone: bool = True) -> None:
        async def show() -> None:
            await self.open("Live")
            self._awaited, self._alone = run_id, alone
            self.show_runs()

        self.call_later(show)

    def on_run_requested(self, requested: RunRequested) -> None:
        self.show_run(requested.run_id)

    @on(VirtualList.Chosen, "#runs, #table")
    async def focus_log(self) -> None:
        await self.open("Live")
        self.live.log_view.focus()

    async def action_back(self) -> None:
        if self.lines.has_focus and self.browser.view.filter:
            self.browse.keep_filter("")
        elif self.lines is not self.runs:
            await self.open("Live")
        else:
            self.runs.focus()

    async def action_compare(self, action: str) -> None:
        if self.pane is self.panes.get("Compare"):
            await self.pane.run_action(action)

    def action_enlarge(self) -> None:
        if self.screen.maximized:
            self.screen.minimize()
        elif self.focused:
            whole = self.pane.ENLARGES_WHOLE and self.pane.has_focus_within
            self.screen.maximize(self.pane if whole else self.focused, container=False)

    def action_help(self) -> None:
        self.push_screen(Reader("Keys", keys.help_text(self)))

    def action_search(self) -> None:
        labbook = self.panes.get("Labbook")
        if self.pane is self.live and self.live.has_focus_within:
            log = self.live.log_view
            log.focus()
            self.push_screen(Prompt("Search the log"), lambda text: log.search([text]) if text else None)
        elif labbook and labbook.has_focus_within:
            prompt = Prompt("Search the labbook", labbook.filter, labbook.search)
            self.push_screen(prompt, lambda text: labbook.search(text or ""))
        else:
            self.browse.ask_filter()

    def action_switch_task(self) -> None:
        self.browse.pick_task()

    def mark(self, run_ids: Iterable[str], marked: bool = True) -> None:
        self.browser.mark(run_ids, marked)
        self.lines.refresh()
        self.show_state()

    def action_mark_all(self) -> None:
        self.mark(entry.id for entry in self.browser.shown)

    def action_unmark(self) -> None:
        self.mark(self.browser.marks, False)

    async def action_next_error(self) -> None:
        await self.focus_log()
        self.live.log_view.search(ERROR_WORDS, backwards=self.live.log_view.match is None)

    async def action_open_entry(self) -> None:
        if (run := self._selected()) and not (await self.open("Labbook")).find_run(run):
            self.notify("The labbook has no entry for this run yet")

    async def action_quit(self) -> None:
        if any(worker.group == QUEUEING and worker.is_running for worker in self.workers):
            self.notify("A sweep is still being queued; quit when it is, or stop it with x")
        elif "Override" in self.panes and self.panes["Override"].dirty:
            self.manage.confirm("Quit?", ["The override you edited was not queued."], "quits", self.exit)
        else:
            self.exit()

    # Actions on runs and proposals.

    def _selected(self) -> Run | None:
        if (run := self.lines.run) is None:
            self.notify(
                "No run is shown" if self.snapshot.catalog.entries else "There is no run yet; n starts one"
            )
        return run

    def _targets(self) -> list[Entry]:
        """The marked runs, or else those of the selected line."""
        line = self.lines.current if self._selected() else None
        return self.browser.marked or list(line.entries if line else ())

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
        if run := self.lines.run:
            self.launch.clone(run, self.edit)
        else:
            self.action_edit_baseline()

    def action_continue_from(self, source: str) -> None:
        if run := self._selected():
            self.launch.continue_from(run, source)

    def action_finish(self) -> None:
        if run := self._selected():
            self.launch.finish(run)

    def action_stop(self) -> None:
        if self._selected() and (line := self.lines.current):
            self.manage.stop(self.browser.marked, line)

    def action_remove(self) -> None:
        if targets := self._targets():
            self.manage.remove(targets)

    def action_tag(self) -> None:
        if targets := self._targets():
            self.manage.tag(targets)

    def action_rename(self) -> None:
        if targets := self._targets():
            self.manage.rename(targets)

    def action_reorder(self, places: int) -> None:
        if run := self._selected():
            self.manage.reorder(run, places)

    def action_pause(self) -> None:
        self.manage.toggle_pause()

    def action_note(self, attached: bool = True) -> None:
        self.manage.add_note(self._targets() if attached and self.lines.current else [])

    def action_accept(self) -> None:
        self.launch.accept(self.banner.checked)

    def action_edit_proposal(self) -> None:
        self.launch.with_proposal(self.banner.checked, self.edit)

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
