"""The footer: the keys that apply now, as many as there is room for."""

from __future__ import annotations

from collections.abc import Callable

from rich.text import Text
from textual import events
from textual.binding import Binding

from tui.keys import ALWAYS_OFFERED, Hint
from tui.text import spread, styled
from tui.widgets.canvas import Canvas
from tui.widgets.run_lines import RunLines

KEY_NAMES = {"escape": "esc", "enter": "enter"}


class KeyHints(Canvas):
    def __init__(self, of_pane: Callable[[], list[Hint]]) -> None:
        super().__init__()
        self._of_pane = of_pane
        self._places: list[tuple[int, int, str]] = []

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.redraw())

    def _offered(self) -> tuple[list[Hint], list[Hint]]:
        """The focused widget's keys, and those for help and quitting unless it takes them as text."""
        bound, focused = self.screen.active_bindings, self.screen.focused
        always = [hint for name, hint in ALWAYS_OFFERED.items() if name in bound]
        hints: dict[str, Hint] = {}
        for active in bound.values():
            if active.binding.show and active.enabled:
                display = self.app.get_key_display(active.binding)
                hints.setdefault(
                    active.binding.action, Hint(active.binding.key, active.binding.description, display)
                )
        of_runs = focused.hints() if isinstance(focused, RunLines) else []
        return list(
            {hint.key: hint for hint in (*self._of_pane(), *hints.values(), *of_runs)}.values()
        ), always

    def _words(self, hint: Hint) -> Text:
        key = KEY_NAMES.get(hint.key) or hint.display or hint.key
        return styled(self, (f" {key}", "accent bold"), f" {hint.label} ")

    def draw(self, width: int, height: int) -> list[Text]:
        hints, always = self._offered()
        left, right, self._places = Text(end=""), Text(end=""), []
        for hint in always:
            right += self._words(hint)
        for hint in hints:
            if left.cell_len + (words := self._words(hint)).cell_len < width - right.cell_len:
                self._places.append((left.cell_len, left.cell_len + words.cell_len, hint.key))
                left += words
        start = width - right.cell_len
        for hint in always:
            self._places.append((start, start := start + self._words(hint).cell_len, hint.key))
        return [spread(left, right, width)]

    def on_click(self, event: events.Click) -> None:
        for start, end, key in self._places:
            if start <= event.x < end:
                self.app.simulate_key(next(iter(Binding.make_bindings([(key, "")]))).key)  # `/` is `slash`
