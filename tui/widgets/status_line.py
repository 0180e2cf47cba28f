"""The top line: the workspace, what is active, and the best score of the selected run's task."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from rich.text import Text

from lab import formatting
from lab.store.run import EVALUATED, QUEUED, RUNNING, Run
from tui.state.view_state import ViewState
from tui.state.workspace_watcher import Snapshot
from tui.text import Part, spread, styled
from tui.widgets.canvas import Canvas

LOGO = " lab "
LEAST_PATH_WIDTH = 10


class StatusLine(Canvas):
    view_state: ViewState | None = None
    unread: frozenset[str] = frozenset()
    """What cannot be read now, and so may be shown as it was."""

    def show_state(self, view_state: ViewState) -> None:
        before, self.view_state = self.view_state, view_state
        tasks = {state.run and state.run.task for state in (before or view_state, view_state)}
        if before is None or before.snapshot is not view_state.snapshot or len(tasks) > 1:
            self.redraw()

    def show_unread(self, unread: frozenset[str]) -> None:
        self.unread = unread
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if self.view_state is None:
            return []
        snapshot, selected = self.view_state.snapshot, self.view_state.run
        right = activity = styled(self, *self._activity(snapshot))
        leaders = filter(None, map(snapshot.catalog.get, snapshot.best))
        for best in (run for run in leaders if selected and run.task == selected.task):
            forms = [activity + styled(self, *form) for form in _best_forms(best)]
            right = next((form for form in forms if len(LOGO) + form.cell_len + 2 <= width), forms[-1])
        root, home = snapshot.catalog.workspace.root, Path.home()
        where = f"~/{root.relative_to(home)}" if root.is_relative_to(home) else str(root)
        room = width - right.cell_len - len(LOGO) - 3
        if len(where) > room:
            where = "\u2026" + where[len(where) - room + 1 :] if room >= LEAST_PATH_WIDTH else ""
        left = styled(self, (LOGO, "accent bold reverse"), (f" {where}".rstrip(), "dim"))
        return [spread(left, right + " ", width)]

    def _activity(self, snapshot: Snapshot) -> list[Part]:
        states = Counter(entry.state for entry in snapshot.catalog.entries if entry.active)
        parts: list[Part] = [
            (f"  {states[state]} {state}", "accent") for state in (RUNNING, QUEUED) if states[state]
        ]
        parts += [("  queue paused", "warn bold")] * snapshot.queue.paused
        parts += [(f"  cannot read {', '.join(sorted(self.unread))}", "bad bold")] * bool(self.unread)
        if (campaign := snapshot.campaign) and campaign.state != "finished":
            waiting = campaign.alive and campaign.awaiting_approval
            status = "asks" if waiting else "" if campaign.status == "running" else campaign.status
            parts.append(
                (f"  autopilot {campaign.budget_used} {status}".rstrip(), "warn" if status else "accent")
            )
        return parts


def _best_forms(best: Run) -> list[list[Part]]:
    """From the fullest to the shortest."""
    metric = best.request.objective.metric if best.request.objective else "score"
    source = best.eval["source"] if best.eval else EVALUATED
    full: list[Part] = [(formatting.with_interval(best.score, best.interval), "good bold")]
    full += [(f" ({source})", "dim")] * (source != EVALUATED)
    short: list[Part] = [(best.short_score(), "good bold")]
    forms = [(best.task, full), (best.request.env_name, full), (best.request.env_name, short)]
    named: list[list[Part]] = [[f"  {task}", (f" best {metric} ", "dim"), *score] for task, score in forms]
    return [*named, [(f"  best {metric} ", "dim"), *short], [("  best ", "dim"), *short]]
