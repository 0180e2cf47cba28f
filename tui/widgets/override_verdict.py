"""What the editor says under its form: the key's meaning, any problems, and what would be queued."""

from __future__ import annotations

from rich.text import Text

from engines.spec import Problem
from lab import formatting
from lab.scheduling.drafts import COMMA_IN_A_NUMBER, as_text
from lab.scheduling.plans import Plan
from lab.store import secrets
from lab.store.catalog import Catalog
from tui.text import styled
from tui.widgets.canvas import Paragraphs
from tui.widgets.override_form import Field


class Verdict(Paragraphs):
    def __init__(self) -> None:
        super().__init__("verdict")

    def meaning(self, field: Field) -> Text:
        facts = [
            field.key.allowed,
            "" if field.is_option or not field.baseline else f"baseline {field.baseline}",
        ]
        detail = f" ({'; '.join(filter(None, facts))})" if any(facts) else ""
        unnamed = "A knob" if field.key.tunable else "Passed on as it is"
        return styled(self, field.key.meaning or unnamed, (detail, "dim"))

    def judgement(self, plan: Plan, fixable: Problem | None, catalog: Catalog | None) -> list[Text]:
        """What matters most comes first, since there may be no room for every line."""
        lines = [
            self._problem(problem, plan, problem is fixable)
            for problem in sorted(plan.problems, key=lambda problem: problem is not fixable)
        ]
        if plan.ok:
            size = [plan.describe_size()] * (plan.sweep.size > 1)
            facts = [*size, *([plan.describe_time(catalog)] if catalog else [])]
            lines.insert(0, styled(self, ("valid", "good bold"), *(f", {fact}" for fact in facts)))
        config = plan.config
        derived = [
            f"{name.partition('.')[2]} {formatting.setting(value.value)}"
            for name, value in config.derived.items()
            if name in config.keys and config.keys[name].derived and not plan.sweep.grid
        ]
        return [*lines, *[styled(self, (", ".join(derived), "dim"))] * bool(derived)]

    def _problem(self, problem: Problem, plan: Plan, fixable: bool) -> Text:
        given = {name: as_text(value) for name, value in plan.draft.written.items()}
        known = [*given.items(), *((name, as_text(value)) for name, value in plan.config.baseline.items())]
        hidden = [text.encode(errors="replace") for name, text in known if secrets.in_config({name: text})]
        message = secrets.masked(f"{problem.key.removeprefix('--')}: {problem.message}", hidden)
        offer = f" ctrl+n sets {formatting.setting(problem.nearest)}" if fixable else _advice(problem, plan)
        return styled(self, (message, "bad" if problem.level == "error" else "warn"), (offer, "accent"))


def _advice(problem: Problem, plan: Plan) -> str:
    draft = plan.draft
    key = plan.config.keys.get(problem.key)
    if problem.level != "error" or key is None:
        return ""
    if COMMA_IN_A_NUMBER.fullmatch(draft.text_of(key.name, None)):
        return " For a grid, put a space after each comma."
    if not key.tunable and key.name in draft.recipe.override.values:
        return " Type it in its row to set it; ctrl+r there drops it."
    return ""
