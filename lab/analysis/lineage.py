"""Where a run came from, and the one training that `lab resume` spread over several runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from engines.util.dotted_keys import flatten
from engines.util.files import read_object
from lab import formatting
from lab.store.catalog import read_run
from lab.store.run import Run

MAX_GENERATIONS = 50


@dataclass(frozen=True)
class Generation:
    run: Run
    link: str
    """`finishes`, `warm-started from`, `cloned from` or `from the baseline`."""
    source: str
    """A run's id, a checkpoint's path or a baseline's name."""
    gone: bool = False
    """The source is a run that was removed."""

    def describe_run(self) -> str:
        run = self.run
        return "  ".join(
            filter(None, [formatting.short_id(run.id), run.name, run.describe_score() or run.state])
        )

    def describe_origin(self, width: float = float("inf")) -> str:
        request, resume = self.run.request, self.run.resume
        text = f"{self.link} {formatting.short_id(self.source)}".strip() + " (removed)" * self.gone
        if resume and isinstance(resume["step"], int):
            text += f" at step {resume['step']:,}"
        # Its changes are from the run whose settings it took, which need not be the one with its weights.
        if request.parent and request.parent != self.source:
            text += f", cloned from {formatting.short_id(request.parent)}"
        elif resume and not request.parent:
            text += f", on the baseline {request.baseline}"
        changes = formatting.changes(request.changes, width) + describe_since(self.run)
        return f"{text}: {changes}" if request.changes else text


def describe_since(run: Run) -> str:
    """To follow its changes, where they are from neither its parent nor its baseline."""
    before = run.request.typed_before
    return f" (since run {formatting.short_id(before)})" if before and run.request.changes else ""


def ancestry(run: Run) -> list[Generation]:
    """The run and those that it came from, newest first. It follows weights, and without any, settings."""
    generations: list[Generation] = []
    current: Run | None = run
    while current and len(generations) < MAX_GENERATIONS:
        request, resume = current.request, current.resume
        earlier_id = resume["run"] if resume else request.parent
        earlier = _beside(run, earlier_id)
        if resume:
            link, source = "finishes" if request.finishing else "warm-started from", resume["checkpoint"]
        else:
            link, source = "cloned from" if earlier_id else "from the baseline", request.baseline
        generations.append(Generation(current, link, earlier_id or source, bool(earlier_id and not earlier)))
        current = None if any(each.run.id == earlier_id for each in generations) else earlier
    return generations


def describe_ancestry(run: Run, width: float = float("inf")) -> list[str]:
    """Two lines for each generation. `width` is for its changes."""
    pairs = ((each.describe_run(), f"  {each.describe_origin(width)}") for each in ancestry(run))
    return [line for pair in pairs for line in pair]


def parts_of(run: Run) -> list[Run]:
    """The runs that trained its weights on one schedule, oldest first, as far back as they still exist."""
    parts = [run]
    while parts[0].request.finishing and parts[0].resume:
        earlier = _beside(run, parts[0].resume["run"])
        if earlier is None or any(earlier.id == part.id for part in parts):
            break
        parts.insert(0, earlier)
    return parts


def describe_changes(run: Run, width: float = float("inf")) -> str:
    """What its training changed. The record of a resume holds only what the resume itself changed."""
    changes, first, seen = dict(run.request.changes), run, {run.id}
    # By parents, not checkpoints: the changes of a resume's rerun are from that resume.
    while first.request.finishing:
        earlier = _beside(run, first.request.parent)
        if earlier is None or earlier.id in seen:
            asked = _asked_of(run)
            return formatting.assignments(asked, width) if asked else ""
        first = earlier
        seen.add(first.id)
        before = first.request.changes
        changes = (
            before | changes | {name: (before[name][0], changes[name][1]) for name in before.keys() & changes}
        )
    return formatting.changes({name: pair for name, pair in changes.items() if pair[0] != pair[1]}, width)


def _beside(run: Run, run_id: str | None) -> Run | None:
    """Another run of its workspace, unless that was removed or cannot be read."""
    other = read_run(run.dir.parent / run_id) if run_id else None
    return other if other and other.task else None


def _asked_of(run: Run) -> dict[str, Any]:
    """The keys that were overridden or set. Their old values went with the run that was removed."""
    asked, config = (flatten(read_object(run.dir / name) or {}) for name in ("override.json", "config.json"))
    return {name: config.get(name, value) for name, value in asked.items()}
