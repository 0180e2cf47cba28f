"""The banner that shows a staged proposal: what it changes, and whether it can run."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from rich.text import Text
from textual.message import Message

from lab import formatting
from lab.errors import LabError
from lab.store import inbox
from lab.store.catalog import Catalog
from tui.text import Part, styled
from tui.widgets.canvas import Paragraphs

if TYPE_CHECKING:
    from lab.config.resolve import Config
    from lab.scheduling.drafts import Draft


class ProposalBanner(Paragraphs):
    @dataclass
    class Checked(Message):
        text: str
        draft: Draft | None = None
        config: Config | None = None
        error: str = ""

    def __init__(self) -> None:
        super().__init__("proposal", max_lines=6)
        self.display = False
        self.text = ""
        self.draft: Draft | None = None

    def show_proposal(self, catalog: Catalog, text: str) -> None:
        self.text, self.draft = "" if inbox.is_blank(text) else text, None
        if self.text:
            self.run_worker(partial(self._check, catalog, text), thread=True, exit_on_error=False)
        else:
            self.show_text([])

    def _check(self, catalog: Catalog, text: str) -> None:
        from lab.scheduling.drafts import Draft

        try:
            draft = Draft.of_proposal(catalog, text)
            self.post_message(self.Checked(text, draft, draft.check()))
        except (LabError, OSError) as error:
            self.post_message(self.Checked(text, error=str(error)))

    def on_proposal_banner_checked(self, checked: Checked) -> None:
        if checked.text != self.text:
            return
        self.draft, config = checked.draft, checked.config
        verbs = (
            [("a", "accept")] * bool(config and config.ok)
            + [("E", "edit")] * bool(config)
            + [("d", "reject")]
        )
        keys: list[Part] = [part for key, verb in verbs for part in ((f" {key}", "accent bold"), f" {verb} ")]
        title = f"Proposal for {config.recipe.name}" if config else "Proposal"
        self.set_titles(styled(self, title), styled(self, *keys))
        self.show_text(self._describe(config) if config else [styled(self, (checked.error, "bad"))])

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
