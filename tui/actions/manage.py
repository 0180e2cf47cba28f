"""Actions on the runs that exist, and on their queue."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from autopilot.campaign import STOP, read_campaigns
from lab import formatting
from lab.errors import LabError
from lab.lifecycle import labelling
from lab.query.lines import Line, whole_groups
from lab.scheduling import control
from lab.store import labels, queue
from lab.store.catalog import Catalog, read_run
from lab.store.run import QUEUED, TRAIN, Run
from lab.store.run_index import Entry
from tui.actions.base import Actions
from tui.text import error_text
from tui.widgets.dialogs import Prompt

if TYPE_CHECKING:
    from lab.cleanup.remove import Plan

MAX_LISTED = 6


def _named(entries: Sequence[Entry]) -> str:
    return (
        entries[0].name or formatting.short_id(entries[0].id) if len(entries) == 1 else f"{len(entries)} runs"
    )


class Manage(Actions):
    def stop(self, marked: Sequence[Entry], line: Line) -> None:
        """The marked runs, or else those of the line."""
        if marked:
            self._stop_several(marked, "marked run")
        elif len(line.entries) > 1:
            self._stop_several(line.entries, "run")
        else:
            self._stop_one(self.cockpit.snapshot.catalog.run_of(line.leader))

    def _stop_one(self, run: Run) -> None:
        if not run.active:
            self.cockpit.notify(f"Run {formatting.short_id(run.id)} is already {run.state}", markup=False)
            return
        force = run.stop_request.exists()
        verb, effect = "stops it", "It saves a checkpoint first, and r resumes it."
        if run.state == QUEUED:
            verb = "cancels it"
            effect = "It waits for its next attempt." if run.started_at else "It has not started."
        elif force:
            verb, effect = "kills it", "It was already asked to stop. Killing it saves no checkpoint."
        elif run.kind != TRAIN:
            effect = "It ends with what it has so far."
        self.confirm(
            f"Stop {run.id}?",
            [effect],
            verb,
            lambda: self.perform(lambda: control.stop(self.workspace, run, force=force)),
        )

    def _stop_several(self, entries: Sequence[Entry], noun: str) -> None:
        """A whole group takes its campaign with it, and the queueing of its sweep."""
        groups = whole_groups(self.cockpit.snapshot.catalog.entries, {entry.id for entry in entries})
        campaigns = [one for one in read_campaigns(self.workspace) if one.id in groups and one.alive]
        active = [one for one in entries if one.active and all(one.group != other.id for other in campaigns)]
        if not (active or campaigns):
            self.cockpit.notify(f"None of the {formatting.counted(len(entries), noun)} is queued or running")
            return
        waiting = sum(entry.state == QUEUED for entry in active)
        force = bool(active) and all((self.workspace.runs / entry.id / "stop").exists() for entry in active)
        effect = (
            "killed with no checkpoint, having been asked before" if force else "stopped with a checkpoint"
        )
        lines = [f"{len(active) - waiting} running: {effect}."] * (waiting < len(active))
        lines += [f"{waiting} waiting: cancelled."] * bool(waiting)
        lines += [f"Campaign {one.id} stops; r in Autopilot picks it up." for one in campaigns]
        sweeps = sorted(groups & {entry.group for entry in active if entry.group})
        lines += [f"That ends {formatting.listed(sweeps, 50)}."] * bool(sweeps)

        def stop() -> None:
            for campaign in campaigns:
                campaign.steer(STOP)
            runs = [read_run(self.workspace.runs / entry.id) for entry in active]
            runs += control.close_groups(self.workspace, sweeps) if sweeps else []
            control.stop_all(self.workspace, list({run.id: run for run in runs}.values()), force=force)

        title = f"Stop {formatting.counted(len(active), noun)}?" if active else "Stop the campaign?"
        self.confirm(
            title, lines, "kills" if force else "stops", lambda: self.perform(stop, holds_keys=False)
        )

    def remove(self, entries: Sequence[Entry]) -> None:
        from lab.cleanup import remove

        catalog = Catalog(self.workspace)
        planner = partial(remove.plan_rm, catalog, [entry.id for entry in entries])

        def removed(plan: Plan) -> None:
            spared = f"; spared {len(plan.spared)}" if plan.spared else ""
            self.cockpit.notify(f"Removed {len(plan.removals)}, freeing {formatting.size(plan.size)}{spared}")

        def planned(plan: Plan) -> None:
            spared = [
                f"{formatting.short_id(run_id)} is spared: {why}" for run_id, why in plan.spared.items()
            ]
            spared[MAX_LISTED:] = [f"and {len(spared) - MAX_LISTED} more"] * (len(spared) > MAX_LISTED)
            if not plan.removals:
                self.cockpit.notify("\n".join(spared), severity="warning", markup=False, timeout=10)
                return
            doomed = [catalog.entry(removal.run.id) for removal in plan.removals if removal.run]
            names = formatting.listed((entry.name or formatting.short_id(entry.id) for entry in doomed), 130)
            self.confirm(
                f"Remove {_named(doomed)} for good?",
                [
                    names,
                    f"Records, logs and checkpoints go, which frees {formatting.size(plan.size)}.",
                    *spared,
                ],
                "removes",
                lambda: self.perform(lambda: remove.execute(catalog, plan, planner), removed),
            )

        self.perform(lambda: remove.measure(planner()), planned)

    def tag(self, entries: Sequence[Entry]) -> None:
        """The prompt holds the tags that they all have. Those that only some have are left alone."""
        shared = [tag for tag in entries[0].tags if all(tag in entry.tags for entry in entries)]

        def write(text: str) -> None:
            typed = labels.checked_tags(part for part in text.split(",") if part.strip())
            control.prepare(self.workspace)
            labelling.tag(self.workspace, [entry.id for entry in entries], typed, set(shared) - set(typed))

        self._ask(
            f"Tags of {_named(entries)}, with commas between", "".join(f"{t}, " for t in shared), write, True
        )

    def rename(self, entries: Sequence[Entry]) -> None:
        """Several runs share a name as their group."""
        first, run_ids = entries[0], [entry.id for entry in entries]
        group = first.group if all(entry.group == first.group for entry in entries) else None

        def write(text: str) -> None:
            control.prepare(self.workspace)
            (labelling.regroup if len(entries) > 1 else labelling.rename)(
                self.workspace, run_ids, text.strip()
            )

        if len(entries) > 1:
            size = (
                sum(entry.group == group for entry in self.cockpit.snapshot.catalog.entries) if group else 0
            )
            part = f", of the {size} in {group}" if size > len(entries) else ""
            self._ask(f"Group of {_named(entries)}{part}", group or "", write)
        else:
            self._ask(f"Name of {formatting.short_id(first.id)}", first.name or "", write)

    def add_note(self, entries: Sequence[Entry] = ()) -> None:
        def write(text: str) -> None:
            if text.strip():
                control.prepare(self.workspace)
                labelling.add_note(self.workspace, text, [entry.id for entry in entries])
                self.cockpit.notify("Noted in the labbook", timeout=2)

        self._ask(f"Note on {_named(entries)}" if entries else "Note", "", write)

    def _ask(self, title: str, value: str, write: Callable[[str], None], appending: bool = False) -> None:
        """What is refused comes back, to be mended."""

        def attempt(text: str) -> tuple[str, LabError] | None:
            try:
                write(text)
            except LabError as error:
                return text, error
            return None

        def answered(refused: tuple[str, LabError] | None) -> None:
            if refused:
                self.cockpit.key_queue.clear()
                self.cockpit.notify(error_text(refused[1]), severity="error", markup=False)
                self._ask(title, refused[0], write, appending=True)

        def typed(text: str | None) -> None:
            if text is not None:
                self.perform(lambda: attempt(text), answered)

        self.cockpit.push_screen(Prompt(title, value, appending=appending), typed)

    def reorder(self, run: Run, offset: int) -> None:
        def move() -> None:
            listed = queue.active_runs(self.workspace, queue.read(self.workspace))
            waiting = [other.id for other in listed if other.state == QUEUED]
            queue.move(self.workspace, run, waiting.index(run.id) + 1 + offset if run.id in waiting else 1)

        self.perform(move)

    def toggle_pause(self) -> None:
        self.perform(lambda: control.set_paused(self.workspace, not queue.read(self.workspace).paused))
