"""What the panes beside the run list have in common."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from textual.containers import Vertical
from textual.message import Message

from lab.store.run import Run
from tui.keys import Hint
from tui.state.view_state import ViewState

if TYPE_CHECKING:
    from lab.scheduling.drafts import Draft


@dataclass
class RunRequested(Message):
    """Asks the cockpit to select a run and show it live."""

    run_id: str


@dataclass
class DraftSubmitted(Message):
    draft: Draft


class Pane(Vertical):
    """Mounted when first opened, and told of changes only while it is in view."""

    ALLOW_MAXIMIZE = True
    ENLARGES_WHOLE = False
    """Its parts make no sense alone."""

    def charted_runs(self, view_state: ViewState) -> list[Run]:
        """The runs whose metrics it needs."""
        return []

    def show_state(self, view_state: ViewState) -> None:
        raise NotImplementedError

    def hints(self) -> list[Hint]:
        """For the footer: its keys that work wherever the focus is."""
        return []

    def enter(self) -> None:
        """Called when the pane opens. Interactive panes take the focus here."""
