"""The Watch pane: plays the selected run's newest checkpoint."""

from __future__ import annotations

import threading
import time
from contextlib import closing
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message

from engines.util.scenes import Scene
from lab.analysis import evaluate, playback
from lab.analysis.playback import SPEEDS, Pace
from lab.store.catalog import Catalog
from tui.panes.base import Pane
from tui.state.view_state import ViewState
from tui.text import Line, error_text, styled
from tui.widgets.canvas import Canvas
from tui.widgets.virtual_list import VirtualList

# Scrolling through the run list should not start a player for every run that it passes.
DEBOUNCE_SECONDS = 0.4


class Stage(Canvas, can_focus=True):
    showing: Scene | str = ""

    def show(self, title: Text, showing: Scene | str) -> None:
        self.showing = showing
        self.set_titles(title, None if isinstance(showing, str) else styled(self, showing["caption"]))
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line] | list[Text]:
        if isinstance(self.showing, str):
            return list(styled(self, (self.showing, "dim")).wrap(self.app.console, width))
        return list[Line](playback.terminal_lines(self.showing, width, height))


class WatchPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "hold(True)", "pause"),
        Binding("space", "hold(False)", "play"),
        Binding("plus,equals_sign", "speed(1)", "faster", key_display="+"),
        Binding("minus", "speed(-1)", "slower"),
        Binding("up,k", "move(-1)", "run", key_display="\u2191\u2193"),
        Binding("down,j", "move(1)", show=False),
    ]

    @dataclass
    class Played(Message):
        pace: Pace
        showing: Scene | str

        def can_replace(self, message: Message) -> bool:
            return isinstance(message, WatchPane.Played)

    def __init__(self) -> None:
        super().__init__()
        self.stage = Stage(id="stage")
        self._watched: tuple[str, bool] | None = None
        self._title, self._pace = "Watch", Pace(stopped=True)

    def compose(self) -> ComposeResult:
        yield self.stage

    def enter(self) -> None:
        self.stage.focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        pace = self._pace
        if action == "hold":
            return not pace.stopped and parameters != (pace.paused,)
        if action == "speed":
            return not pace.stopped and pace.speed != SPEEDS[-1 if parameters == (1,) else 0]
        return True

    def action_hold(self, paused: bool) -> None:
        self._pace.paused = paused
        self._show_pace(self.stage.showing)

    def action_speed(self, steps: int) -> None:
        self._pace.speed = SPEEDS[SPEEDS.index(self._pace.speed) + steps]
        self._show_pace(self.stage.showing)

    def action_move(self, rows: int) -> None:
        self.screen.query_one("#runs", VirtualList).action_move(rows)

    def show_state(self, view_state: ViewState) -> None:
        run = view_state.run
        watched = (run.id, run.checkpoint is not None) if run else None
        if run and watched == self._watched:
            return
        self._stop()
        self._watched, self._title = watched, (run.name or run.id) if run else "Watch"
        if run is None or run.checkpoint is None:
            self._show_pace("There is no checkpoint yet." if run else "Select a run to watch it play.")
            return
        self._pace = Pace(self._pace.speed)
        self._show_pace("Starting the player.")
        threading.Thread(
            target=self._play, args=(view_state.snapshot.catalog, run.id, self._pace), daemon=True
        ).start()

    def _play(self, catalog: Catalog, run_id: str, pace: Pace) -> None:
        time.sleep(DEBOUNCE_SECONDS)
        if pace.stopped:
            return
        try:
            target = evaluate.resolve_target(catalog, run_id, None, None, {})
            with closing(playback.scenes(target, follow=True, live=True)) as scenes:
                for scene in pace.play(scenes):
                    self.post_message(self.Played(pace, scene))
        except Exception as error:
            self.post_message(self.Played(pace, error_text(error)))

    def on_watch_pane_played(self, played: Played) -> None:
        if played.pace.stopped:
            return
        if isinstance(played.showing, str):
            played.pace.stopped = True
            self._show_pace(played.showing)
        elif not played.pace.paused or isinstance(self.stage.showing, str):
            self._show(played.showing)

    def _show_pace(self, showing: Scene | str) -> None:
        self._show(showing)
        self.refresh_bindings()

    def _show(self, showing: Scene | str) -> None:
        pace, title = self._pace, styled(self, self._title)
        if not pace.stopped:
            title += styled(self, f"  {pace.speed:g}x", ("  paused" * pace.paused, "warn bold"))
        self.stage.show(title, showing)

    def _stop(self) -> None:
        self._pace.stopped = True
        self._watched = None

    def on_hide(self) -> None:
        self._stop()

    def on_unmount(self) -> None:
        self._stop()
