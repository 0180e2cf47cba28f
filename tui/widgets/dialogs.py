"""Small modal screens: pick one, type a line, confirm, read."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, TypeVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, Static

from tui.text import fitted, styled
from tui.widgets.virtual_list import VirtualList

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", show=False)]

    def dismiss(self, result: T | None = None) -> AwaitComplete:
        """Textual closes whichever screen is on top, so a second answer would close the cockpit's own."""
        return super().dismiss(result) if self.is_active else AwaitComplete()

    def frame(self, title: str, keys: str, *children: Widget) -> Vertical:
        frame = Vertical(*children, classes="dialog")
        frame.border_title, frame.border_subtitle = styled(self, title), styled(self, keys)
        return frame


class Options(VirtualList[tuple[str, str]], can_focus=False):
    name_width = 0

    def describe(self, item: tuple[str, str], line: int, width: int) -> Text:
        return fitted(styled(self, (f" {item[0]:<{self.name_width}}  ", "bold"), (item[1], "dim")), width)


class Picker(Dialog[str]):
    """Options are names with descriptions. Typing narrows them."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
    ]

    def __init__(
        self, title: str, options: list[tuple[str, str]], verb: str = "picks", other: str = ""
    ) -> None:
        """With `other` to describe it, whatever is typed is an option too."""
        super().__init__()
        self.other = other
        self.heading, self.options, self.verb = title, options, verb
        self.rows = Options()

    def compose(self) -> ComposeResult:
        search = Input(placeholder=f"type to narrow{self.other and ', or '}{self.other}", compact=True)
        yield self.frame(self.heading, f"enter {self.verb}, esc closes", search, self.rows)

    def on_mount(self) -> None:
        self.rows.name_width = max((len(name) for name, _ in self.options), default=0)
        self.rows.styles.height = min(14, max(1, len(self.options)))
        self.rows.show_items(self.options)

    def on_input_changed(self, typed: Input.Changed) -> None:
        text = typed.value.strip()
        shown = [option for option in self.options if text.lower() in option[0].lower()]
        shown.sort(key=lambda option: option[0] != text)
        if self.other and text and text not in dict(self.options):
            shown.append((text, self.other))
        self.rows.show_items(shown, 0)

    def action_move(self, rows: int) -> None:
        self.rows.action_move(rows)

    @on(Input.Submitted)
    @on(VirtualList.Chosen)
    def choose(self) -> None:
        if self.rows.current:
            self.dismiss(self.rows.current[0])


class Prompt(Dialog[str]):
    def __init__(
        self,
        title: str,
        value: str = "",
        typing: Callable[[str], object] | None = None,
        keys: str = "enter, or esc",
        placeholder: str = "",
        appending: bool = False,
    ) -> None:
        """What is typed replaces `value`, unless it is `appending`."""
        super().__init__()
        self.heading, self.value, self.typing = title, value, typing
        self.keys, self.placeholder, self.appending = keys, placeholder, appending

    def compose(self) -> ComposeResult:
        field = Input(self.value, self.placeholder, compact=True, select_on_focus=not self.appending)
        yield self.frame(self.heading, self.keys, field)

    def on_input_changed(self, typed: Input.Changed) -> None:
        if self.typing:
            self.typing(typed.value)

    def on_input_submitted(self, typed: Input.Submitted) -> None:
        self.dismiss(typed.value)


class Confirm(Dialog[bool]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,y", "dismiss(True)", show=False),
        Binding("n,q", "dismiss(None)", show=False),
    ]

    def __init__(self, title: str, lines: list[str], verb: str) -> None:
        super().__init__()
        self.heading, self.text, self.verb = title, "\n".join(lines), verb

    def compose(self) -> ComposeResult:
        yield self.frame(self.heading, f"enter {self.verb}, esc cancels", Static(styled(self, self.text)))


class Reader(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter,q,question_mark", "dismiss(None)", show=False)]

    def __init__(self, title: str, text: Text) -> None:
        super().__init__()
        self.heading, self.text = title, text

    def compose(self) -> ComposeResult:
        yield self.frame(self.heading, "esc closes", VerticalScroll(Static(self.text)))
