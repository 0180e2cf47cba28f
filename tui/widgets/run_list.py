"""The run queue: what is running, what waits, and what has ended."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from engines.scores import finite
from lab import formatting
from lab.analysis import lineage
from lab.query.lines import RUN, Line, by_group
from lab.store.run import EVALUATED, FAILED, FINISHED, LOST, QUEUED, RUNNING, TRAIN, Run
from lab.store.run_index import Entry
from tui.keys import Hint
from tui.state.browser import Browser
from tui.text import Part, fitted, spread, styled
from tui.widgets.run_lines import STATE_ROLES, RunLines

ORDERS: dict[str, Callable[[Entry], Any] | None] = {
    "newest": None,
    "score": lambda entry: (entry.rank is not None, entry.task, entry.rank or ()),
    "state": lambda entry: entry.state,
}
# With less room than this beside the id, a run's name goes on its second line.
NAME_WIDTH, SCORE_WIDTH = 8, 10


class RunList(RunLines):
    LINES_PER_ROW = 2
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "sort", show=False),
        Binding("right", "unfold(True)", show=False),
        Binding("left", "unfold(False)", show=False),
    ]

    def __init__(self, browser: Browser) -> None:
        super().__init__(browser, "runs")

    def arrangement(self) -> object:
        return self.browser.revision, self.browser.view.order

    def list_lines(self) -> list[Line]:
        shown, order = self.browser.shown, ORDERS.get(self.browser.view.order)
        places = {run_id: place for place, run_id in enumerate(self.browser.snapshot.queue.order)}
        active = [entry for entry in shown if entry.active]
        active.sort(key=lambda entry: (entry.state == QUEUED, places.get(entry.id, 0)))
        ended = [entry for entry in reversed(shown) if not entry.active]
        return by_group(active + (sorted(ended, key=order, reverse=True) if order else ended))

    def action_sort(self) -> None:
        names, view = list(ORDERS), self.browser.view
        view.order = names[(names.index(view.order) + 1) % len(names)] if view.order in names else names[0]
        self.browser.remember()
        self.update()
        self.move_to(0)

    def heading(self) -> str:
        order = self.browser.view.order
        return super().heading() + (f", by {order}" if order != "newest" else "")

    def own_hints(self) -> list[Hint]:
        run, snapshot = self.run, self.browser.snapshot
        hints = [Hint("n", "new"), Hint("e", "edit")]
        if run and run.kind == TRAIN and run.last_checkpoint and not self.browser.marked:
            scored = any(snapshot.catalog.entry(best).task == run.task for best in snapshot.best)
            hints += [Hint("b", "best")] * scored + [Hint("l", "latest")]
        return [*hints, Hint("/", "filter"), Hint("space", "mark"), Hint("s", "sort")]

    def describe(self, item: Line, line: int, width: int) -> Text:
        lead = styled(self, self.marker(item) if line == 0 else " ", ("\u2502 " * item.nested, "faint"))
        width -= lead.cell_len
        if item.kind != RUN:
            return lead + (self._describe_states(item, width) if line else self._describe_group(item, width))
        run = self.browser.snapshot.catalog.run_of(item.entries[0])
        roomy = width - self.id_width - SCORE_WIDTH - 2 >= NAME_WIDTH
        if line == 0:
            name = f" {run.name or run.request.baseline}" if roomy else ""
            title = styled(self, (self.title_of(item), "bold"), name)
            title.rstrip()
            return lead + spread(title, styled(self, self._status(run)), width)
        name = f"{run.name} " if run.name and not roomy and run.state != RUNNING else ""
        return lead + fitted(
            styled(self, name) + self._detail(run, width - len(name), tagged=roomy or not item.nested), width
        )

    def _describe_group(self, group: Line, width: int) -> Text:
        ended, status = sum(not entry.active for entry in group.entries), Text()
        campaign = self.browser.snapshot.campaign
        if campaign and campaign.id == group.entries[0].group and campaign.alive:
            status = styled(self, (campaign.budget_used, "accent bold"))
        elif ended < len(group.entries):
            status = styled(self, (f"{ended}/{len(group.entries)}", "accent bold"))
        elif best := group.best:
            status = styled(self, ("best ", "dim"), self._status(self.browser.snapshot.catalog.run_of(best)))
        return spread(styled(self, (self.title_of(group), "bold")), status, width)

    def _describe_states(self, group: Line, width: int) -> Text:
        # What needs a look comes first, since the line may be cut.
        states = sorted(group.states().items(), key=lambda pair: (pair[0] != RUNNING, pair[0] == FINISHED))
        parts = [(f"{n} {state}", "dim" if state == FINISHED else STATE_ROLES[state]) for state, n in states]
        return fitted(Text("  ") + styled(self, (", ", "dim")).join(styled(self, p) for p in parts), width)

    def _detail(self, run: Run, width: int, tagged: bool) -> Text:
        if run.state == RUNNING and run.progress.alerts:
            return styled(
                self, (f"! {run.progress.alerts[0].name}: {run.progress.alerts[0].message}", "warn")
            )
        if run.state == RUNNING:
            return self._progress(run, width)
        tags = styled(self, ("".join(f"#{tag} " for tag in run.labels.tags * tagged), "accent"))
        if run.summary or run.reason:
            failed = not run.summary and run.state in (FAILED, LOST)
            return tags + styled(self, (run.summary or run.reason or "", "bad" if failed else "dim"))
        waits = self.browser.snapshot.queue.why_waiting(run)
        return tags + styled(self, (waits or _origin(run, width - tags.cell_len), "dim"))

    def _status(self, run: Run) -> Part:
        if run.state == RUNNING and run.progress.phase == "training" and run.fraction_done is not None:
            return formatting.progress(run.fraction_done), "accent bold"
        if run.state == FINISHED and run.score is not None and run.eval:
            return run.short_score(), "good" if run.eval["source"] == EVALUATED else ""
        paused = run.state == QUEUED and self.browser.snapshot.queue.paused
        return "paused" if paused else run.progress.phase or run.state, STATE_ROLES.get(run.state, "")

    def _progress(self, run: Run, width: int) -> Text:
        if run.kind != TRAIN:
            metrics = run.progress.metrics
            shown = ", ".join(
                f"{name} {formatting.number(finite(metrics[name]))}"
                for name in run.request.headline
                if name in metrics
            )
            return styled(self, (shown or run.kind, "dim"))
        if run.fraction_done is None:
            steps = f"step {run.progress.steps:,}  "
            return styled(self, (steps + _origin(run, width - len(steps)), "dim"))
        timed = run.seconds_left is not None and run.progress.phase == "training"
        left = f"{formatting.duration(run.seconds_left)} left" if timed else ""
        cells = 12 if width >= 40 else max(4, width - 14)
        done = round(run.fraction_done * cells)
        bar = styled(self, ("\u2501" * done, "accent"), ("\u2500" * (cells - done), "dim"))
        if width >= 40:
            bar += styled(self, (f" {_origin(run, width - cells - len(left) - 2)}", "dim"))
        return spread(bar, styled(self, left), width)


def _origin(run: Run, room: int) -> str:
    """Where it does not fit, old values go, then whole changes: half a number reads as another."""
    text = lineage.describe_changes(run) if run.request.finishing else ""
    text = (
        f"finishes {formatting.short_id(run.request.parent or '')}, {text}" if text else run.describe_origin()
    )
    if len(text) > room and not run.request.finishing:
        text = run.describe_origin(old_values=False)
    while len(text) > room and ", " in text:
        text = text.rpartition(", ")[0] + " \u2026"
    return text
