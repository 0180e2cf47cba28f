"""The Override pane: a form over a run's options and every key, checked as it is typed."""

from __future__ import annotations

import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.message import Message
from textual.widgets import Input, Static, TextArea

from engines.spec import Problem
from lab.config.resolve import Config
from lab.errors import LabError
from lab.parsing import documents
from lab.scheduling.drafts import Draft, as_text
from lab.scheduling.plans import Plan
from lab.scheduling.preview import HIDDEN, shown
from lab.store import inbox
from lab.store.catalog import Catalog
from tui.panes.base import DraftSubmitted, Pane
from tui.state.key_queue import HOLDS_KEYS
from tui.state.view_state import ViewState
from tui.text import error_text, styled
from tui.widgets import external_editor
from tui.widgets.dialogs import Picker
from tui.widgets.override_form import Field, Form, rows_of
from tui.widgets.override_verdict import Verdict
from tui.widgets.virtual_list import VirtualList


class OverridePane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", show=False),
        Binding("down", "move(1)", show=False),
        Binding("pageup", "move(-8)", show=False, priority=True),
        Binding("pagedown", "move(8)", show=False, priority=True),
        Binding("ctrl+s", "queue", "queue", priority=True),
        Binding("ctrl+f", "find", "find", priority=True),
        Binding("ctrl+n", "nearest", show=False, priority=True),  # the verdict offers it when it applies
        Binding("ctrl+r", "reset", "reset", priority=True),
        Binding("ctrl+t", "toggle_json", "JSON", priority=True),
        Binding("ctrl+o", "external", "$EDITOR", priority=True),
        Binding("ctrl+b", "app.edit_baseline", "baseline", priority=True),
        Binding("escape", "app.back", "back"),
        Binding("/", "app.search", show=False),
    ]

    @dataclass
    class Checked(Message):
        draft: Draft
        plan: Plan | None
        error: str = ""

    def __init__(self) -> None:
        super().__init__()
        self.form, self.label, self.verdict = Form(id="form"), Static(id="label"), Verdict()
        self.input = Input(compact=True, select_on_focus=True)
        self.input.cursor_blink = False
        self.entry = Horizontal(self.label, self.input, id="entry")
        self.json = TextArea(compact=True, id="json", classes="boxed", tab_behavior="focus")
        self.json.cursor_blink = False
        self.draft: Draft | None = None
        self.plan: Plan | None = None
        self.config: Config | None = None
        """The last that had keys. One with an unknown engine, say, has none."""
        self.dirty = False
        self._added: list[str] = []
        self._error = self._json_error = ""
        self._unchecked = False
        self._checking = threading.Lock()
        self._catalog: Catalog | None = None

    def compose(self) -> ComposeResult:
        self.json.display = False
        self.json.border_title = "Override as JSON"
        yield from (self.form, self.json, self.entry, self.verdict)

    def on_resize(self) -> None:
        self.form.border_subtitle = "key, value, baseline, range" if self.size.width > 74 else ""
        self._show_verdict()

    def enter(self) -> None:
        (self.json if self.json.display else self.input).focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("find", "reset") or self.form.display

    def show_state(self, view_state: ViewState) -> None:
        self._catalog = view_state.snapshot.catalog
        self._show_verdict()

    def load(self, draft: Draft) -> None:
        self.plan, self.config, self._added, self._error, self._json_error = None, None, [], "", ""
        self.form.show_items([], 0)
        self.verdict.show_text([styled(self, ("checking...", "dim"))])
        self._change(draft, dirty=draft.proposal is not None)
        self._show_json()

    def _change(self, draft: Draft, dirty: bool = True) -> None:
        """Keys wait for the check only while there is no form to type into."""
        self.draft, self.dirty, self._unchecked = draft, dirty, False
        self.run_worker(
            partial(self._check, draft), group="check" if self.form.items else HOLDS_KEYS, thread=True
        )

    def _check(self, draft: Draft) -> None:
        def give_up_if_outdated(_: object = None) -> None:
            if draft is not self.draft:
                raise CancelledError

        try:
            with self._checking:
                give_up_if_outdated()
                self.post_message(self.Checked(draft, Plan.of(draft, give_up_if_outdated)))
        except CancelledError:
            pass
        except Exception as error:
            self.post_message(self.Checked(draft, None, error_text(error)))

    def on_override_pane_checked(self, checked: Checked) -> None:
        if checked.draft is not self.draft:
            return
        first, self._error = not self.form.items, checked.error
        if checked.plan:
            self.plan = checked.plan
            self.config = self.plan.config if self.plan.config.keys or first else self.config
            self.form.border_title = styled(self, checked.draft.title)
            self._show_rows()
        if first or not self.input.has_focus:
            self._show_field()
        self._show_verdict()

    def _show_rows(self) -> None:
        if self.draft and self.plan and self.config:
            self.form.show_rows(rows_of(self.draft, self.plan, self.config, self._added))

    @on(VirtualList.Moved)
    def _show_field(self) -> None:
        if not ((field := self.form.field) and self.draft and self.config):
            return
        if self._unchecked:
            self._change(self.draft)
        name = field.key.name
        typed = self.draft.text_of(name, self.config.baseline.get(name))
        self.label.update(styled(self, (f"{field.label} = ", "bold")))
        with self.input.prevent(Input.Changed):
            self.input.value = self.draft.options.get(name, "") if field.is_option else typed
        self._hide_if_secret(field)
        self.input.select_all()
        self._show_verdict()

    def _hide_if_secret(self, field: Field) -> None:
        self.input.password = not field.is_option and shown(field.key.name, self.input.value) == HIDDEN

    def _show_verdict(self) -> None:
        field, error = self.form.field, self._json_error or self._error
        lines = [self.verdict.meaning(field)] if field and self.form.display else []
        if error:
            lines.append(styled(self, (error, "bad")))
        elif self._unchecked:
            lines.append(styled(self, ("enter checks it", "accent")))
        elif self.plan:
            lines += self.verdict.judgement(self.plan, self._fixable_problem(), self._catalog)
        if lines:
            self.verdict.max_lines = max(6, self.size.height // 3)
            self.verdict.show_text(lines)

    def _fixable_problem(self) -> Problem | None:
        """The selected key's problem if it has a nearest value, else the first that has."""
        if self.plan is None:
            return None
        keys = {field.key.name for field in self.form.fields} - self.plan.sweep.grid.keys()
        problems = [p for p in self.plan.problems if p.nearest is not None and p.key in keys]
        selected = self.form.field and self.form.field.key.name
        return next((p for p in problems if p.key == selected), problems[0] if problems else None)

    def _typed(self, draft: Draft, field: Field, text: str) -> Draft:
        if field.is_option:
            return draft.with_option(field.key.name, text)
        return draft.with_typed(field.key, text, self.config and self.config.baseline.get(field.key.name))

    def _set(self, draft: Draft) -> None:
        self._change(draft)
        self._show_json()
        self._show_field()

    def on_input_changed(self, typed: Input.Changed) -> None:
        if not ((field := self.form.field) and self.draft):
            return
        draft, key = self._typed(self.draft, field, typed.value), field.key
        self._hide_if_secret(field)
        # Such text may name a program or a module, and checking half of it would run another.
        if key.kind in (str, list) and not (key.tunable or key.choices or field.is_option):
            self.draft, self.dirty, self._unchecked = draft, True, True
            self._show_verdict()
        else:
            self._change(draft)

    def on_input_submitted(self) -> None:
        """Enter steps through a key's choices, and otherwise moves on."""
        if not ((field := self.form.field) and self.draft):
            return
        choices = [*map(as_text, field.key.choices or ((True, False) if field.key.kind is bool else ()))]
        if self._unchecked:
            self._change(self.draft)
        elif not choices or field.key.name in self.draft.grid:
            self.form.action_move(1)
        else:
            now = self.input.value or field.baseline
            place = choices.index(now) + 1 if now in choices else 0
            self._set(self._typed(self.draft, field, choices[place % len(choices)]))

    def on_text_area_changed(self) -> None:
        self._apply_json(self.json.text)

    def _apply_json(self, text: str) -> None:
        try:
            if self.draft:
                values = {} if documents.is_empty(text) else documents.parse_json(text, "override").values
                self._change(self.draft.with_override(values))
            self._json_error = ""
        except LabError as error:
            self._json_error, self.dirty = str(error), True
            self._show_verdict()

    def _show_json(self, text: str | None = None) -> None:
        if self.draft and (text or not self._json_error):
            with self.json.prevent(TextArea.Changed):
                self.json.text = text or self.draft.as_json(self.config)

    def action_move(self, rows: int) -> None:
        self.form.action_move(rows)

    def action_find(self) -> None:
        def picked(label: str | None) -> None:
            if label:
                name = names.get(label, label)
                self._added += [name] * (label not in names)
                self._show_rows()
                self.form.pick(name)

        names = {field.label: field.key.name for field in self.form.fields}
        options = [(field.label, field.key.meaning) for field in self.form.fields]
        self.app.push_screen(Picker("Find a key", options, "goes to it", other="a new key"), picked)

    def action_nearest(self) -> None:
        def check_then_set(draft: Draft) -> None:
            self._check(draft)
            self.call_later(set_nearest)

        def set_nearest() -> None:
            if (problem := self._fixable_problem()) and self.draft:
                key = next(field.key for field in self.form.fields if field.key.name == problem.key)
                self._set(self.draft.with_key(key, problem.nearest))

        # The last keystroke's check may not be back yet.
        if self.draft:
            self.run_worker(partial(check_then_set, self.draft), group=HOLDS_KEYS, thread=True)

    def action_reset(self) -> None:
        if (field := self.form.field) and self.draft:
            name = field.key.name
            self._set(self.draft.with_option(name, "") if field.is_option else self.draft.without(name))

    def action_toggle_json(self) -> None:
        if self._json_error and self.json.display:
            self.notify("Mend the JSON first, or its changes would be lost", severity="warning")
            return
        self._show_json()
        self.json.display = not self.json.display
        self.form.display = self.entry.display = not self.json.display
        self._show_field()
        self.enter()

    def action_external(self) -> None:
        self._show_json()
        if (text := external_editor.edited(self.app, self.json.text, "override.json")) is not None:
            self._apply_json(text)
            self._show_json(text)
            if self._json_error and not self.json.display:
                self.action_toggle_json()
            self._show_field()

    def action_queue(self) -> None:
        if self._json_error:
            self.notify(f"Not queued: {self._json_error}", severity="error", markup=False)
        elif self.draft:
            # If the inbox no longer holds the proposal, the draft is queued as an ordinary run.
            if self.draft.proposal and not inbox.holds(self.draft.workspace, self.draft.proposal):
                self._change(replace(self.draft, proposal=None), self.dirty)
            elif self._unchecked or not (self.plan and self.plan.sweep.size > 1):  # a sweep is slow to check
                self._change(self.draft, self.dirty)
            self.post_message(DraftSubmitted(self.draft))
