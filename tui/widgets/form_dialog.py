"""A dialog of several fields, which stays open until what was typed is accepted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widget import Widget
from textual.widgets import Input, Label, Static

from tui.text import Part, styled
from tui.widgets.dialogs import Dialog


@dataclass(frozen=True)
class Field:
    label: str
    meaning: str
    blank: str = ""
    """What it comes to if it is left empty."""
    value: str = ""
    choices: tuple[str, ...] = ()


class Choice(Widget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "step(-1)", show=False),
        Binding("right,space", "step(1)", show=False),
        Binding("enter", "screen.submit", show=False),
    ]

    def __init__(self, field: Field) -> None:
        super().__init__()
        self.field, self.value = field, field.value

    def render(self) -> Text:
        chosen = "accent bold reverse" if self.has_focus else "bold"
        parts: list[Part] = []
        for choice in self.field.choices:
            parts += [(choice or self.field.blank, chosen if choice == self.value else "faint"), "  "]
        return styled(self, *parts)

    def action_step(self, places: int) -> None:
        choices = self.field.choices
        self.value = choices[(choices.index(self.value) + places) % len(choices)]
        self.refresh()


class FormDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "app.focus_previous", show=False, priority=True),
        Binding("down", "app.focus_next", show=False, priority=True),
    ]

    def __init__(
        self,
        title: str,
        verb: str,
        fields: Sequence[Field],
        first: str,
        submit: Callable[[FormDialog], object],
    ) -> None:
        """`first` has the focus. `submit` is to call `dismiss` or `refuse`."""
        super().__init__()
        self.heading, self.verb, self.fields, self.first, self.submit = title, verb, fields, first, submit
        self.inputs: dict[str, Input | Choice] = {
            field.label: Choice(field) if field.choices else Input(field.value, field.blank, compact=True)
            for field in fields
        }
        self.rows = VerticalScroll(
            *(Horizontal(Label(label, markup=False), widget) for label, widget in self.inputs.items()),
            id="fields",
            can_focus=False,
        )
        self.rows.styles.height = len(fields)
        self.remark, self.mistake = Static(id="remark"), ""

    def compose(self) -> ComposeResult:
        keys = f"enter {self.verb}, \u2191\u2193 field, \u2190\u2192 choice, esc cancels"
        yield self.frame(self.heading, keys, self.rows, self.remark)

    def on_mount(self) -> None:
        self.inputs[self.first].focus()

    @property
    def values(self) -> dict[str, str]:
        return {label: widget.value.strip() for label, widget in self.inputs.items()}

    def refuse(self, mistake: str, label: str | None) -> None:
        """Shows the mistake until the next try, and goes to the field that it is in."""
        self.mistake = mistake
        if widget := self.inputs.get(label or ""):
            if isinstance(widget, Input) and not widget.has_focus:
                widget.select_on_focus = False  # the next key would replace all of it
            widget.focus()
        self._explain()

    @on(events.DescendantFocus)
    @on(events.Resize)
    def _explain(self) -> None:
        meaning = ""
        for field, label in zip(self.fields, self.query(Label), strict=False):
            current = self.inputs[field.label] is self.focused
            meaning = field.meaning if current else meaning
            label.set_class(current, "current")
        text = styled(self, (meaning, "accent"), (self.mistake and f"\n{self.mistake}", "bad"))
        self.remark.update(text)
        # The fields give way to it and scroll. The frame takes two lines, and 92% of the screen at most.
        width = min(100, self.size.width * 9 // 10) - 4
        room = self.size.height * 92 // 100 - 2 - len(text.wrap(self.app.console, max(1, width)))
        self.remark.styles.margin = (int(room > len(self.fields)), 0, 0, 0)
        self.rows.styles.height = min(len(self.fields), max(4, room))
        if self.focused:
            self.call_after_refresh(self.focused.scroll_visible, animate=False)

    @on(Input.Submitted)
    def action_submit(self) -> None:
        self.submit(self)
