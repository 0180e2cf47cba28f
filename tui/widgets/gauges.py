"""SPS, CPU, memory and GPU, each with its recent history."""

from __future__ import annotations

from collections import deque
from typing import Any

from rich.text import Text

from engines.scores import finite
from lab import formatting
from lab.store.run import RUNNING, Run
from lab.system.gauges import Reading
from lab.system.tail import Tail
from tui.text import fitted, styled
from tui.widgets.canvas import Canvas

HISTORY = 120
BARS = "\u2581\u2582\u2583\u2584\u2585\u2586"  # never the full block, or the rows would run together
# Label, key, and the minimum full-scale value.
GAUGES = (
    ("SPS", "sps", 0),
    ("CPU run", "cpu", 100),
    ("CPU all", "machine_cpu", 100),
    ("Mem run", "memory", 0),
    ("Mem all", "machine_memory", 100),
    ("GPU", "gpu", 100),
)
# On a short screen they stand side by side, without their history.
PAIRS = ((0, 5), (1, 2), (3, 4))


class Gauges(Canvas):
    """Shows a running run's recorded gauges, which are its node's. Otherwise shows this machine's."""

    def __init__(self) -> None:
        super().__init__(id="gauges")
        self.run: Run | None = None
        self._tail: Tail | None = None
        self._recorded: deque[dict[str, Any]] = deque(maxlen=HISTORY)
        self._machine: deque[dict[str, Any]] = deque(maxlen=HISTORY)

    def show_run(self, run: Run | None) -> None:
        path = run and run.dir / "gauges.jsonl"
        if path != (self._tail and self._tail.path):
            self._recorded.clear()
            self._tail = Tail(path) if path else None
            if self._tail and self._tail.behind:
                self._tail.skip_to(max(0, self._tail.path.stat().st_size - 200 * HISTORY))
        self.run = run
        self._recorded.extend(self._tail.rows() if self._tail else ())
        self.redraw()

    def show_machine(self, reading: Reading) -> None:
        self._machine.append(reading)
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        live = self.run is not None and self.run.state == RUNNING
        self.set_titles(
            styled(
                self,
                f"Gauges of {self.run.launch.host}"
                if live and self.run and self.run.launch.slurm
                else "Gauges",
            )
        )
        lines, paired = [], height < len(GAUGES)
        for label, key, scale in GAUGES:
            of_run = key in ("sps", "cpu", "memory")
            values = [finite(row.get(key)) for row in (self._recorded if live or of_run else self._machine)]
            latest = values[-1] if values else None
            if of_run and not live and self.run:
                latest = finite(self.run.progress.usage.get(key))
            role = "dim" if latest is None or (of_run and not live) else "bold"
            history = _sparkline(values[-max(1, width - 16) :], scale)
            parts = (f"{label:<8}", "dim"), (f"{_reading(key, latest):>6}", role), (f" {history}", "accent")
            shown = styled(self, " ", *parts[: 2 if paired else 3])
            lines.append(fitted(shown, width // 2 if paired else width))
        return [lines[left] + lines[right] for left, right in PAIRS] if paired else lines


def _reading(key: str, value: float | None) -> str:
    if value is None or key == "sps":
        return formatting.count(value)
    return f"{formatting.count(value)}B" if key == "memory" else f"{value:.0f}%"


def _sparkline(values: list[float | None], scale: float) -> str:
    top = max([scale, *(value for value in values if value is not None)]) or 1
    return "".join(
        " " if value is None else BARS[max(0, round((len(BARS) - 1) * value / top))] for value in values
    )
