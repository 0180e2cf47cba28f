"""The row of tabs above the panes."""

from __future__ import annotations

from itertools import accumulate

from rich.text import Text
from textual import events

from tui.text import styled
from tui.widgets.canvas import Canvas


class TabRow(Canvas):
    def __init__(self, titles: list[str]) -> None:
        super().__init__()
        self.titles = titles
        self.active = 0

    def _labels(self) -> list[str]:
        for form in (" {0} {1} ", " {1} ", "{1} "):
            labels = [form.format(*numbered) for numbered in enumerate(self.titles, 1)]
            if sum(map(len, labels)) <= self.size.width:
                break
        return labels

    def draw(self, width: int, height: int) -> list[Text]:
        roles = [
            "accent bold reverse" if place == self.active else "dim" for place in range(len(self.titles))
        ]
        return [styled(self, *zip(self._labels(), roles, strict=True))]

    async def on_click(self, event: events.Click) -> None:
        for place, end in enumerate(accumulate(map(len, self._labels()))):
            if event.x < end:
                await self.app.run_action(f"pane({place})")
                return
