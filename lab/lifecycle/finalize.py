"""Finalizes a run: writes its summary, model links and labbook entry, and its final state last."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engines import checkpoints, registry
from engines.util.files import read_object, write_json
from lab import formatting
from lab.errors import LabError
from lab.lifecycle import events, git_commit
from lab.snapshots import work_folder
from lab.store import git_history, labbook, model_links, queue, saved_environment, secrets, usage
from lab.store.catalog import Catalog
from lab.store.run import ENDING, FINISHED, TRAIN, Run
from lab.store.workspace import Workspace
from lab.system import file_system

if TYPE_CHECKING:
    from engines.spec import Engine

CLOSING_LOCK = "attempts/closing.lock"


def find_checkpoints(run: Run, engine: Engine[Any] | None = None) -> None:
    """Sets `run.last_checkpoint`, and `run.checkpoint` to the best one, else the last."""
    if run.kind != TRAIN:
        return
    try:
        found = (engine or registry.engine_for(run.config())).checkpoints(run.dir / "checkpoints")
    except (LabError, LookupError, TypeError, ValueError):
        # Without its config there is no engine to ask, but most keep theirs in the runtime's store.
        if not any(found := checkpoints.best_and_last(run.dir / "checkpoints")):
            return
    best, last = (run.relative(path) if path else None for path in found)
    if last is None and run.request.finishing and run.resume:
        last = run.relative(Path(run.resume["checkpoint"]))
    run.checkpoint, run.last_checkpoint = best or last, last


def close(
    workspace: Workspace, run: Run, state: str, reason: str | None = None, by_runner: bool = False
) -> None:
    """Finalizes a run. Only its owner may call this, or a process that found the owner dead.

    The final record is written ahead, so an interrupted close is completed with its original outcome.
    """
    with suppress(OSError):
        run.add_alerts(work_folder.shared_file_alerts(run))
        work_folder.tidy(run)
    reason = _withhold_secrets(run, reason)
    (run.dir / CLOSING_LOCK).parent.mkdir(exist_ok=True)
    with suppress(OSError):  # the spare record must outlast a switch of branch
        git_history.ignore((run.dir / CLOSING_LOCK).parent)
    with file_system.lock(run.dir / CLOSING_LOCK):
        _record_end(workspace, run, state, reason)
        with suppress(OSError):  # the supervisor drops ended runs too
            queue.remove(workspace, run.id)
        events.post_for_run(workspace, run.dir)
        # Outside the lock that all runs share, since a hook may take minutes.
        if _should_commit(workspace, run):
            (git_commit.commit if by_runner else git_commit.start_commit)(workspace, run)


def _withhold_secrets(run: Run, reason: str | None) -> str | None:
    """A library's error may quote a key, and from here its text goes on to the labbook and to git."""
    config = read_object(run.dir / "config.json") or {}
    folder = Path(str(config.get("cwd", run.launch.folder)))
    known = secrets.known_to(saved_environment.load(run) or {}, folder, config)
    for path in (run.log, *run.dir.glob("attempts/*.result")):
        with suppress(OSError):
            secrets.mask_file(path, known)
    run.summary = run.summary and secrets.masked(run.summary, known)
    return reason and secrets.masked(reason, known)


def _record_end(workspace: Workspace, run: Run, state: str, reason: str | None) -> None:
    with workspace.lock("models"):
        if interrupted_close := Run.from_record(run.dir, read_object(run.dir / ENDING)):
            run.update_from(interrupted_close)
        else:
            run.state, run.reason = state, reason and formatting.one_line(reason)
            run.ended_at, run.progress.phase, run.launch.job_pid = formatting.now(), None, None
            run.write(run.dir / ENDING)
        catalog, best = Catalog(workspace), None
        # Listing reads every active run, which would make cancelling a grid take quadratic time.
        if has_result := bool(run.last_checkpoint or run.rank):
            catalog.substitute(run)
            best = catalog.best(run.task)
        outcome = _outcome(run, best is not None and best.id == run.id)
        run.say(f"{run.state}: {outcome}")
        write_summary(run)
        if run.kind == TRAIN and has_result:
            model_links.publish(catalog, run)
        if not (interrupted_close and _is_in_labbook(workspace, run)):
            labbook.append(workspace, f"run {run.state}", _observation(run), outcome, _next_step(run))
        _remember_footprint(workspace, run)
        saved_environment.delete(run)
        # Saved last, so that a process which sees the final state finds all of the above written.
        run.save()
        (run.dir / ENDING).unlink(missing_ok=True)


def _remember_footprint(workspace: Workspace, run: Run) -> None:
    if seen := usage.footprint_of(run.dir):
        seen.finished, seen.steps = run.state == FINISHED, run.progress.steps
        usage.save_footprint(run.dir, seen)
        usage.remember(workspace, seen)


def _is_in_labbook(workspace: Workspace, run: Run) -> bool:
    return any(
        entry.action == f"run {run.state}" and entry.observation.startswith(f"Run {run.id} ")
        for entry in labbook.read(workspace)
    )


def invalidate_score(workspace: Workspace, run: Run, reason: str) -> None:
    """Marks the score of an ended run as void. Its files stay."""
    run.void, run.reason = True, f"void: {reason}"
    with workspace.lock("models"):
        run.save()
        write_summary(run)
        model_links.publish(Catalog(workspace), run)
        labbook.append(workspace, "score void", f"Run {run.id}", reason)


def is_closed(run: Run, wait: bool = False) -> bool:
    """False during `close`, whose git commit comes after the final state is saved."""
    if (lock := run.dir / CLOSING_LOCK).exists():
        with suppress(OSError), file_system.lock(lock, wait) as free:
            return free
    return True


def _should_commit(workspace: Workspace, run: Run) -> bool:
    chosen = _table(read_object(run.dir / "config.json"), "git").get("commit")
    return bool(workspace.last_valid_settings().git_commit if chosen is None else chosen)


def _table(config: dict[str, Any] | None, name: str) -> dict[str, Any]:
    """A run must close even if its config is damaged."""
    table = (config or {}).get(name)
    return table if isinstance(table, dict) else {}


def _compare_with_parent(run: Run) -> str:
    """A warm start's score compared with that of the checkpoint it started from."""
    parent = run.resume and run.resume.get("parent")
    if not parent or run.score is None or parent["score"] is None:
        return ""
    basis = "on the same evaluation seeds" if parent["shared_seeds"] else "as each reported it"
    gain, before = formatting.difference(run.score - parent["score"]), formatting.number(parent["score"])
    return f"{gain} against its parent's {before} {basis}"


def write_summary(run: Run) -> None:
    document = run.document()
    config = document.pop("config") or {}
    scores = run.eval["metrics"] if run.eval else {}
    extras = {
        "seed": _table(config, "train").get("seed"),
        "usage": run.progress.usage,
        "checkpoint": run.checkpoint,
    }
    extras["against_parent"] = _compare_with_parent(run) or None
    kept = {name: value for name, value in document.items() if name not in ("dir", "pid")}
    git_history.protect(run)
    write_json(run.dir / "summary.json", {**scores, **_table(config, "autopilot"), **kept, **extras})


def _observation(run: Run) -> str:
    if run.kind != TRAIN:
        lasted = f": {formatting.duration(run.seconds)}" if run.started_at else ""
        return f"Run {run.id} ({run.kind}; {run.name or run.request.baseline}){lasted}"
    about = [run.name or run.request.baseline, formatting.changes(secrets.without(run.request.changes))]
    if run.resume:
        source = run.resume["run"] or run.resume["checkpoint"]
        named = f"{run.request.resume_from}, " if run.request.resume_from in ("best", "latest") else ""
        about.append(f"finishes {source}" if run.request.finishing else f"warm-started from {named}{source}")
    observation = f"Run {run.id} ({'; '.join(filter(None, about))})"
    if run.started_at is None:
        return observation
    cpu = f"{run.progress.usage['cpu']:.0f}%" if "cpu" in run.progress.usage else "n/a"
    return (
        f"{observation}: {formatting.count(run.progress.steps)} steps in {formatting.duration(run.seconds)}, "
        f"SPS {formatting.count(run.progress.usage.get('sps'))}, CPU {cpu}"
    )


def _outcome(run: Run, is_best: bool) -> str:
    result = run.summary or run.describe_score()
    extreme = "lowest" if run.request.objective and run.request.objective.sign < 0 else "highest"
    parts = [result, _compare_with_parent(run), f"{extreme} of its task" if is_best else "", run.reason]
    return "; ".join(filter(None, parts)) or ("no score" if run.kind == TRAIN else "done")


def _next_step(run: Run) -> str:
    resumable = run.state != FINISHED and run.last_checkpoint
    return run.request.next_step or (f"lab resume {run.id}" if resumable else "")
