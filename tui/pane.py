"""What the panes beside the run list have in common."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.text import Text
from textual.containers import Vertical
from textual.message import Message

from lab.store.run import Run
from tui.canvas import Canvas
from tui.feed import Snapshot
from tui.metrics_store import MetricsStore

if TYPE_CHECKING:
    from lab.scheduling.drafts import Draft


@dataclass(frozen=True)
class Scene:
    snapshot: Snapshot
    run: Run | None
    marked: list[Run]
    metrics: MetricsStore


@dataclass
class RunRequested(Message):
    """Asks the cockpit to select a run and show it live."""

    run_id: str


@dataclass
class DraftSubmitted(Message):
    draft: Draft


class Pane(Vertical):
    """Mounted when first opened, and told of changes only while it is in view."""

    def charted(self, scene: Scene) -> list[Run]:
        """The runs whose metrics it needs."""
        return []

    def show_scene(self, scene: Scene) -> None:
        raise NotImplementedError

    def enter(self) -> None:
        """Takes the focus, if it is a pane to work in rather than look at."""


class Paragraphs(Canvas):
    """Wrapped text that takes only the lines it needs."""

    def __init__(self, id: str | None = None, most_lines: int = 8) -> None:
        super().__init__(id)
        self.paragraphs: list[Text] = []
        self.most_lines = most_lines

    def show_text(self, paragraphs: list[Text]) -> None:
        self.paragraphs = paragraphs
        self.display = bool(paragraphs)
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        lines = [line for text in self.paragraphs for line in text.wrap(self.app.console, width)]
        lines = lines[: self.most_lines]
        self.styles.height = max(1, len(lines)) + self.styles.gutter.height
        return lines
