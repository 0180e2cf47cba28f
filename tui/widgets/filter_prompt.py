"""The prompt for the runs' filter, which is applied as it is typed."""

from __future__ import annotations

from collections.abc import Callable

from textual.app import ComposeResult
from textual.widgets import Input, Static

from tui.text import styled
from tui.widgets.dialogs import Dialog

EXAMPLES = "words, or a condition: lr < 0.01 and score > 0.5"


class FilterPrompt(Dialog[str]):
    def __init__(self, value: str, apply: Callable[[str], str]) -> None:
        """`apply` returns why a filter cannot be applied, or else nothing."""
        super().__init__()
        self.value, self.apply, self.mistake = value, apply, Static()
        self._error = ""

    def compose(self) -> ComposeResult:
        self.mistake.display = False
        field = Input(self.value, EXAMPLES, compact=True)
        yield self.frame("Filter the runs", "enter keeps it, esc clears it", self.mistake, field)

    def on_input_changed(self, typed: Input.Changed) -> None:
        self._error, self.mistake.display = self.apply(typed.value), False

    def on_input_submitted(self, typed: Input.Submitted) -> None:
        # Only now, since every condition is wrong while it is half typed.
        if self._error:
            self.mistake.update(styled(self, (self._error, "bad")))
            self.mistake.display = True
        else:
            self.dismiss(typed.value)
