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

    def _tabs(self) -> list[Text]:
        """Each keeps its number, however little room there is."""
        for gap, letters in ((" ", None), ("", None), ("", 4), ("", 0)):
            tabs = []
            for place, title in enumerate(self.titles):
                number, name = f" {place + 1}", f" {title[:letters]}".rstrip()
                if place == self.active:
                    tabs.append(styled(self, (f"{number} {title} ", "accent bold reverse")))
                else:
                    tabs.append(
                        styled(
                            self,
                            (number, "accent"),
                            (name + (" " if place + 1 == self.active else gap), "dim"),
                        )
                    )
            if sum(tab.cell_len for tab in tabs) <= self.size.width:
                break
        return tabs

    def draw(self, width: int, height: int) -> list[Text]:
        return [Text().join(self._tabs())]

    async def on_click(self, event: events.Click) -> None:
        for place, end in enumerate(accumulate(tab.cell_len for tab in self._tabs())):
            if event.x < end:
                await self.app.run_action(f"pane({place})")
                return
