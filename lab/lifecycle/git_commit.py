"""With `git.commit = true`, each run's records become one commit of their own."""

from __future__ import annotations

from lab import formatting
from lab.store.provenance import git
from lab.store.run import Run
from lab.store.workspace import Workspace

RECORDS = (
    "run.json",
    "config.json",
    "recipe.json",
    "override.json",
    "config_diff.json",
    "summary.json",
    "trainer_summary.json",
    "notes.txt",
    "train.log",
)
MAX_FILE_BYTES = 20_000_000


def commit(workspace: Workspace, run: Run, parent: Run | None) -> None:
    """Commits only the records: no checkpoints, nothing else that is staged. A failure is only logged."""
    records = [*(run.dir / name for name in RECORDS), workspace.labbook, workspace.notes]
    paths = [
        f":(literal){path.relative_to(workspace.root)}"
        for path in records
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES
    ]
    body = "\n\n".join(filter(None, [f"Run {run.id}: {run.describe_score() or run.state}", run.reason]))
    for arguments in (["add", "--force"], ["commit", "--only", "-m", subject(run, parent), "-m", body]):
        done = git(workspace.root, *arguments, "--", *paths)
        if done.returncode:
            git(workspace.root, "reset", "--quiet", "--", *paths)
            output = formatting.one_line((done.stderr or done.stdout).decode(errors="replace"))
            run.say(f"warning: git.commit is on, but git {arguments[0]} failed: {output[-300:]}")
            return


def subject(run: Run, parent: Run | None) -> str:
    changed = {name.rpartition(".")[2]: new for name, (_, new) in run.request.changes.items()}
    tuned = [name for name in changed if name != "seed"]
    if len(tuned) == 1:
        action = f"Tune {tuned[0]} to {_short(changed[tuned[0]])}"
    elif tuned:
        action = f"Tune {tuned[0]} and " + (tuned[1] if len(tuned) == 2 else f"{len(tuned) - 1} more")
    else:
        action = f"Run {run.request.baseline}" + (f" on seed {changed['seed']}" if changed else "")
    if run.score is None or run.request.objective is None:
        return f"{action}; {run.state}"
    metric = run.request.objective.metric.removesuffix("_rate")
    if parent and parent.score is not None and parent.task == run.task:
        return f"{action}; {metric} {run.score - parent.score:+.2g}"
    return f"{action}; {metric} {formatting.number(run.score)}"


def _short(value: object) -> str:
    if isinstance(value, float) and 0 < abs(value) < 0.01:
        digits, _, exponent = f"{value:.2e}".partition("e")
        return f"{float(digits):g}e{int(exponent)}"
    return formatting.number(value)[:24]
