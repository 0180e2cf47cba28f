"""The status line and the row of tabs."""

from __future__ import annotations

from collections import Counter
from itertools import accumulate
from pathlib import Path

from rich.text import Text
from textual import events

from lab import formatting
from lab.store.run import QUEUED, RUNNING
from tui.canvas import Canvas
from tui.pane import Scene
from tui.text import Part, spread, styled


class StatusLine(Canvas):
    scene: Scene | None = None

    def show_scene(self, scene: Scene) -> None:
        self.scene = scene
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if self.scene is None:
            return []
        snapshot, selected = self.scene.snapshot, self.scene.run
        states = Counter(run.state for run in snapshot.catalog.runs)
        parts: list[Part] = [
            (f"  {states[state]} {state}", "accent") for state in (RUNNING, QUEUED) if states[state]
        ]
        parts += [("  queue paused", "warn bold")] * snapshot.queue.paused
        if (campaign := snapshot.campaign) and campaign.state != "finished":
            waiting = campaign.alive and campaign.awaiting_approval
            status = "asks" if waiting else "" if campaign.status == "running" else campaign.status
            parts.append(
                (f"  autopilot {campaign.progress} {status}".rstrip(), "warn" if status else "accent")
            )
        for best in map(snapshot.catalog.get, snapshot.best):
            if best and selected and best.task == selected.task:
                parts += [
                    ("  best training average " if best.imported else "  best ", "dim"),
                    (formatting.with_interval(best.score, best.interval), "good bold"),
                ]
        right = styled(self, *parts, " ")
        root, home = snapshot.catalog.workspace.root, Path.home()
        where = f"~/{root.relative_to(home)}" if root.is_relative_to(home) else str(root)
        room = width - right.cell_len - 8
        where = where if len(where) <= room else "\u2026" + where[len(where) - room + 1 :]
        return [spread(styled(self, (" lab ", "accent bold reverse"), (f" {where}", "dim")), right, width)]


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
