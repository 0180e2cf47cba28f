"""The banner that shows a staged proposal: what it changes, and whether it can run."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from rich.text import Text
from textual.message import Message

from lab import formatting
from lab.store import inbox
from lab.store.catalog import Catalog
from tui.text import Part, error_text, styled
from tui.widgets.canvas import Paragraphs

if TYPE_CHECKING:
    from lab.config.resolve import Config
    from lab.scheduling.drafts import Draft

MAX_WRITTEN = 1000
NOTES_LINES = 2


class ProposalBanner(Paragraphs):
    @dataclass
    class Checked(Message):
        text: str
        draft: Draft | None = None
        config: Config | None = None
        error: str = ""
        candidates: list[str] = field(default_factory=list)
        """The baselines to choose from, where it is unclear which one it is for."""
        notes: str = ""
        number: int = 0

    def __init__(self) -> None:
        super().__init__("proposal", max_lines=6)
        self.display = False
        self.checked: ProposalBanner.Checked | None = None
        """The proposal in view, which is the one that keys act on."""
        self._checks = 0

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self._show_keys())

    def show_proposal(self, catalog: Catalog, text: str) -> None:
        self._checks += 1
        if inbox.is_blank(text):
            self.checked = None
            self.show_text([])
        else:
            self.run_worker(
                partial(self._check, catalog, self.Checked(text, number=self._checks)), thread=True
            )

    def draw(self, width: int, height: int) -> list[Text]:
        """The notes get their own lines, whatever else there is to say."""
        lines = super().draw(width, height)
        if self.checked and self.checked.notes:
            notes = formatting.one_line(self.checked.notes[:MAX_WRITTEN])
            wrapped = list(styled(self, ("why: ", "dim"), (notes, "italic")).wrap(self.app.console, width))
            if len(wrapped) > NOTES_LINES:
                last = wrapped[NOTES_LINES - 1]
                last.rstrip()
                last.truncate(width - 1)
                last.append("\u2026")
            wrapped = wrapped[:NOTES_LINES]
            lines = [*lines[: self.max_lines - len(wrapped)], *wrapped]
            self.styles.height = len(lines) + self.styles.gutter.height
        return lines

    def _check(self, catalog: Catalog, checked: Checked) -> None:
        from lab.scheduling.drafts import Draft, WhichBaseline

        try:
            checked.notes = inbox.staged_notes(catalog.workspace)
            draft = Draft.of_proposal(catalog, checked.text)
            checked.draft, checked.config = draft, draft.check()
        except WhichBaseline as unclear:
            checked.error, checked.candidates = str(unclear), unclear.candidates
        except Exception as error:
            checked.error = error_text(error)
        self.post_message(checked)

    def on_proposal_banner_checked(self, checked: Checked) -> None:
        if checked.number == self._checks:
            self.checked = checked
            self.show_checked()

    def show_checked(self) -> None:
        if (checked := self.checked) is None:
            return
        self._show_keys()
        if checked.config:
            self.show_text(self._describe(checked.config))
        elif checked.candidates:
            written = formatting.one_line(checked.text)[:MAX_WRITTEN]
            self.show_text([styled(self, (checked.error, "warn")), styled(self, (written, "bold"))])
        else:
            self.show_text([styled(self, (checked.error, "bad"))])

    def _show_keys(self) -> None:
        if (checked := self.checked) is None:
            return
        config, unclear = checked.config, bool(checked.candidates)
        verbs = (
            [("a", "accept")] * (unclear or bool(config and config.ok))
            + [("E", "edit")] * (unclear or bool(config))
            + [("d", "reject")]
        )
        keys: list[Part] = [part for key, verb in verbs for part in ((f" {key}", "accent bold"), f" {verb} ")]
        # The editor takes these keys as text, and a campaign that asks takes them as its answer.
        bound = self.screen.active_bindings
        if not all(key in bound and bound[key].node is self.app for key, _ in verbs):
            keys = [(" esc", "accent bold"), " to answer it "]
        baseline = config.recipe.name if config else "which baseline?" if unclear else ""
        title = f"Proposal for {baseline}" if baseline else "Proposal"
        self.set_titles(styled(self, title), styled(self, *keys))

    def _describe(self, config: Config) -> list[Text]:
        changed = config.changes_from(config.baseline | config.recipe.sets)
        lines = [styled(self, (formatting.changes(changed), "bold"))] if changed else []
        for problem in config.problems:
            role = "bad" if problem.level == "error" else "warn"
            lines.append(styled(self, (f"{problem.key}: {problem.message}", role)))
        if config.ok:
            lines.append(
                styled(self, ("passes every check" + ("" if changed else "; it changes nothing"), "good"))
            )
        return lines
