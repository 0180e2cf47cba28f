"""`lab rm` and `lab gc`."""

import json
import os
import shutil
from functools import partial

import pytest
from support import LAB, record_run
from terminal import Terminal

from engines.checkpoints import CheckpointStore
from lab.cleanup.remove import execute, measure, plan_gc, plan_rm
from lab.scheduling import control
from lab.store import labbook, model_links
from lab.store.catalog import Catalog


@pytest.fixture(autouse=True)
def toy(lab, monkeypatch):
    monkeypatch.setattr(control, "wake_supervisor", lambda workspace: None)
    lab.script()


def saved_run(lab, score=1.0, steps=(1,), sets=(), **fields):
    """An ended run with a checkpoint at each step. Its first is its best."""
    run = record_run(lab, sets=sets, score=score, **fields)
    store = CheckpointStore(run.dir / "checkpoints", {"autopilot": {"save_strategy": "all"}}, None)
    writers = dict.fromkeys((".pt", ".replay.npz"), lambda path: path.write_bytes(b"x" * 50_000))
    for step in steps:
        store.save(step, writers, ("weights",), {})
    if steps:
        run.checkpoint, run.last_checkpoint = (f"checkpoints/step_{n:012d}.pt" for n in (steps[0], steps[-1]))
    run.save()
    return run


def with_champion(lab):
    """Adds a run that is both best and latest, so that no other is."""
    return saved_run(lab, score=99.0)


def steps_left(run):
    return sorted({int(path.name[5:17]) for path in run.dir.glob("checkpoints/step_*")})


def remove(lab, plan, *arguments):
    catalog = Catalog(lab.workspace)
    planner = partial(plan, catalog, *arguments)
    return execute(catalog, measure(planner()), planner)


def rm(lab, *runs):
    return remove(lab, plan_rm, [run.id for run in runs])


def gc(lab, unfinished=False):
    return remove(lab, plan_gc, None, unfinished)


def test_rm_says_what_it_would_remove_and_spares_best_and_latest(lab):
    poor, best, latest = (saved_run(lab, score) for score in (1.0, 3.0, 2.0))
    size = sum(path.stat().st_size for path in poor.dir.rglob("*") if path.is_file())
    assert lab.json("rm", poor.id, "--dry-run")["bytes"] == size
    refused = lab("rm", poor.id, code=2)
    assert poor.id in refused.stdout
    assert "add --yes" in refused.stderr
    assert len(lab.runs()) == 3
    report = lab.json("rm", poor.id, "best", "latest", "--yes", code=2)
    assert [item["run_id"] for item in report["removed"]] == [poor.id]
    assert [item["reason"].split()[3] for item in report["spared"]] == ["best", "latest"]
    assert sorted(path.name for path in lab.workspace.runs.iterdir()) == [best.id, latest.id]
    assert labbook.read(lab.workspace)[-1].fields[:2] == ["runs removed", f"Run {poor.id}"]


@pytest.mark.parametrize(("answer", "code", "left"), [("y", 0, []), ("", 130, [1])])
def test_a_terminal_is_asked_first(lab, answer, code, left):
    poor, _ = saved_run(lab), with_champion(lab)
    with Terminal([LAB, "gc"]) as terminal:
        terminal.sees(poor.id, "[y/N]")
        assert steps_left(poor) == [1]
        terminal.send(answer + "\n")
        terminal.sees("freed" if answer else "nothing was removed")
        assert terminal.process.wait(30) == code
    assert steps_left(poor) == left


def test_gc_keeps_records_and_what_resume_needs(lab):
    poor, stopped = saved_run(lab, steps=(1, 2)), saved_run(lab, None, (1, 2, 3), state="stopped")
    best = saved_run(lab, 9.0, (1, 2, 3))
    (best.dir / "checkpoints/shard.bin").touch()
    assert gc(lab).size > 4 * 100_000
    assert [steps_left(run) for run in (poor, stopped, best)] == [[], [1, 3], [1, 3]]
    assert len(list(best.dir.glob("checkpoints/*"))) == 2 * 3 + 2
    assert (lab.run(poor.id).score, lab.run(poor.id).checkpoint) == (1.0, None)
    assert gc(lab).removals == []
    gc(lab, unfinished=True)
    assert [steps_left(run) for run in (stopped, best)] == [[], [1, 3]]


@pytest.mark.parametrize("form", ["resume", "value", "flag", "link", "moved"])
def test_a_checkpoint_that_a_queued_run_names_is_spared(lab, form):
    needed, _ = saved_run(lab, steps=(1, 2, 3, 4)), with_champion(lab)
    path = needed.dir / "checkpoints/step_000000000002.pt"
    (lab.folder / "rival.pt").symlink_to(path)
    sets = {
        "resume": {"autopilot.resume_mode": "continue", "autopilot.resume_from": str(path)},
        "value": {"env.opponent": str(path)},
        "flag": {"env.flags": json.dumps(["-v", f"--opponent={lab.folder / 'rival.pt'}"])},
        "link": {"env.opponent": "../../rival.pt"},
        "moved": {"env.opponent": f"/old/place/{path.relative_to(lab.workspace.root)}"},
    }
    control.set_paused(lab.workspace, True)
    queued = lab.run(lab.queue("toy", sets[form]))
    assert rm(lab, needed, queued).spared == {
        needed.id: f"queued run {queued.id} needs its checkpoint",
        queued.id: f"it is queued; `lab stop {queued.id}` ends it",
    }
    gc(lab)
    assert steps_left(needed) == [1, 2, 4]
    assert path.with_suffix(".replay.npz").exists()


def test_what_a_remaining_run_needs_goes_only_with_it(lab):
    opponent = saved_run(lab)
    parent = saved_run(lab, None, sets={"train.rival": str(opponent.dir / opponent.checkpoint)})
    borrowed = f"../{parent.id}/{parent.checkpoint}"
    child = saved_run(lab, None, (), state="lost", checkpoint=borrowed, last_checkpoint=borrowed)
    with_champion(lab)
    assert gc(lab).removals == []
    assert set(rm(lab, opponent, parent).spared) == {opponent.id, parent.id}
    assert rm(lab, opponent, parent, child).spared == {}
    assert len(lab.runs()) == 1


def test_campaigns_proposals_baselines_and_links_pin_runs(lab):
    linked = saved_run(lab)
    model_links.publish(Catalog(lab.workspace), linked)
    trial, pinned, proposed, named, timed, free = (saved_run(lab, name=name) for name in "abcdef")
    with_champion(lab)
    trials = [{"run_id": trial.id, "parent_checkpoint": str(pinned.dir / pinned.checkpoint)}]
    for name, state, listed in (("1", "stopped", trials), ("2", "finished", [{"run_id": free.id}])):
        record = {"state": state, "ledger": {"trials": listed}}
        lab.write(lab.workspace.root / "campaigns" / name / "campaign.json", json.dumps(record))
    lab.write(lab.workspace.inbox, json.dumps({"autopilot": {"resume_from": proposed.id[11:]}}))
    lab.write(lab.workspace.configs / "duel.toml", f'env.opponent = "d"\neval.opponent = "{timed.id[11:]}"')
    done = rm(lab, linked, trial, pinned, proposed, named, timed, free)
    assert [removal.run.id for removal in done.removals] == [free.id]


def test_a_run_queued_while_the_user_decides_is_heeded(lab):
    poor, _ = saved_run(lab), with_champion(lab)
    catalog = Catalog(lab.workspace)
    planner = partial(plan_gc, catalog, None, False)
    agreed = planner()
    assert [removal.run.id for removal in agreed.removals] == [poor.id]
    control.set_paused(lab.workspace, True)
    lab.queue("toy", {"autopilot.resume_mode": "continue", "autopilot.resume_from": poor.id})
    assert execute(catalog, agreed, planner).removals == []
    assert steps_left(poor) == [1]


def test_no_link_or_name_leads_outside_the_workspace(lab):
    inner, linked_checkpoints, linked_run = (saved_run(lab) for _ in range(3))
    with_champion(lab)
    outside = lab.write("outside/data/keep.txt", "mine").parents[1]
    (inner.dir / "checkpoints/data").symlink_to(outside / "data")
    (inner.dir / "data").symlink_to(outside / "data")
    for folder, name in ((linked_checkpoints.dir / "checkpoints", "checkpoints"), (linked_run.dir, "run")):
        folder.symlink_to(shutil.move(folder, outside / name))
    before = {path: path.read_bytes() for path in outside.rglob("*") if path.is_file()}
    assert "no run" in lab("rm", "../../outside", "--yes", code=2).stderr
    assert [removal.run.id for removal in gc(lab).removals] == [inner.id]
    rm(lab, inner, linked_checkpoints, linked_run)
    assert len(lab.runs()) == 1
    assert {path: path.read_bytes() for path in outside.rglob("*") if path.is_file()} == before


def test_a_record_cannot_put_its_task_outside_the_workspace(lab):
    assert "damaged" in lab.run(record_run(lab, task="../../outside").id).reason


def test_gc_sweeps_only_old_leftovers(lab):
    run = with_champion(lab)
    old = [
        lab.write(run.dir / "checkpoints/.step_000000000002.pt.0badf00d.tmp", "half"),
        lab.write(lab.workspace.runs / ".2025-01-01T000000Z/config.json", "{}").parent,
    ]
    mine = lab.write(lab.workspace.runs / ".gitignore", "*")
    for path in (*old, mine):
        os.utime(path, (0, 0))
    fresh = lab.write(lab.workspace.runs / ".2025-01-02T000000Z/config.json", "{}")
    gc(lab)
    assert [path.exists() for path in (*old, mine, fresh)] == [False, False, True, True]


def test_a_file_that_two_runs_share_is_counted_once(lab):
    first, second, _ = saved_run(lab), saved_run(lab, steps=()), with_champion(lab)
    os.link(first.dir / first.checkpoint, second.dir / "checkpoints/shared.pt")
    catalog = Catalog(lab.workspace)
    alone, other, both = (
        measure(plan_rm(catalog, ids)).size for ids in ([first.id], [second.id], [first.id, second.id])
    )
    assert both == alone + other + 50_000
