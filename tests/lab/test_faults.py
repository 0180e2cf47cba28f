"""One test for each kind of fault that `benchmarks/faults` deals at random."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import SLOW, eventually, record_run

from autopilot.campaign import Campaign, Plan
from autopilot.ledger import Ledger
from engines.checkpoints import Checkpoint, CheckpointStore, DamagedCheckpoint, best_and_last
from engines.health import Alert
from engines.runtime import append_line
from engines.scores import Objective
from lab.lifecycle import finalize
from lab.scheduling import control
from lab.store import labbook, model_links
from lab.store.catalog import Catalog
from lab.store.run import ENDING
from lab.store.workspace import Workspace

FAULT_TEST = Path(__file__).parents[2] / "benchmarks" / "faults"


def save(folder, *scores):
    store = CheckpointStore(folder, {"autopilot": {"save_strategy": "best"}}, Objective("score"))
    for step, score in enumerate(scores, 1):
        writers = dict.fromkeys((".pt", ".state.pt"), lambda path: path.write_text("7"))
        store.save(step, writers, ("weights",), {"score": score})
    return store


def saved_run(lab, score):
    """Its best checkpoint is the first of two."""
    names = {
        "checkpoint": "checkpoints/step_000000000001.pt",
        "last_checkpoint": "checkpoints/step_000000000002.pt",
    }
    run = record_run(lab, lab.script(), score=score, **names)
    save(run.dir / "checkpoints", 2, 1)
    model_links.publish(Catalog(lab.workspace), run)
    return run


def test_a_changed_byte_in_any_file_of_a_checkpoint_is_noticed(tmp_path):
    last = save(tmp_path, 1).last
    last.companion(".state.pt").write_text("8")
    with pytest.raises(DamagedCheckpoint, match=r"state\.pt is damaged"):
        Checkpoint.read(last.path).verify()
    last.path.write_text("8")
    with pytest.raises(DamagedCheckpoint):
        Checkpoint.read(last.path)


def test_the_last_checkpoint_is_found_without_its_index(tmp_path):
    last = save(tmp_path, 2, 1).last
    (tmp_path / "index.json").write_text("{")
    assert best_and_last(tmp_path) == (None, last.path)


@pytest.mark.slow
def test_best_and_latest_pass_over_damage_and_say_so(lab):
    second, first = saved_run(lab, 1), saved_run(lab, 2)
    (first.dir / first.last_checkpoint).write_text("")
    resumed = lab.json("run", "toy", "--resume", "latest")["resume"]
    assert resumed["checkpoint"] == str(first.dir / first.checkpoint)
    (first.dir / first.checkpoint).write_text("")
    done = lab("run", "toy", "--resume", "best")
    assert "passing over" in done.stdout + done.stderr
    assert lab.runs()[-1].resume["run"] == second.id
    assert (lab.workspace.models / "best.pt").resolve() == second.dir / second.checkpoint
    assert "is damaged" in lab("run", "toy", "--resume", first.id, code=2).stderr


def test_the_links_move_on_when_their_run_is_deleted(lab):
    second, first = saved_run(lab, 1), saved_run(lab, 2)
    shutil.rmtree(first.dir)
    lab("ls")
    assert (lab.workspace.models / "best.pt").resolve() == second.dir / second.checkpoint


@pytest.mark.parametrize(
    "damage", ["", "[1]", '{"format": 1, "state": 7}', '{"format": 1, "state": "finished", "eval": 3}']
)
def test_a_damaged_record_is_read_from_its_spare(lab, damage):
    run = record_run(lab, lab.script(), score=0.5)
    (run.dir / "run.json").write_text(damage)
    assert (lab.run(run.id).state, lab.run(run.id).score) == ("finished", 0.5)


def test_loose_types_from_an_engine_do_not_damage_a_record(lab):
    run = record_run(lab, lab.script(), score=0.5, alerts=[Alert("odd", "no known cure", None)])
    run.eval |= {"episodes": None, "seed": [1, 2]}
    run.save()
    read = lab.run(run.id)
    assert (read.state, read.eval, read.progress.alerts[0].message) == ("finished", run.eval, "no known cure")


def test_a_damaged_campaign_is_read_from_its_spare(tmp_path):
    Campaign(tmp_path, Ledger(runs=7, confirm=0, seed=1), Plan()).save()
    (tmp_path / "campaign.json").write_text("{")
    assert Campaign.read(tmp_path).ledger.runs == 7


def test_a_closing_that_was_cut_short_keeps_its_end_and_its_one_line(lab):
    run = record_run(lab, lab.script(), score=0.5, state="running", pid=os.getpid())
    finalize.close(lab.workspace, run, "finished")
    shutil.copy(run.dir / "run.json", run.dir / ENDING)
    run.state = "running"
    run.save()
    assert control.mark_if_lost(lab.workspace, lab.run(run.id)).state == "finished"
    assert [entry.action for entry in labbook.read(lab.workspace)] == ["run finished"]


def test_another_workspaces_runner_does_not_keep_a_run_with_the_same_id_alive(lab):
    run = record_run(lab, lab.script(), state="running", pid=os.getpid())
    command = [sys.executable, "-c", "import sys; sys.stdin.read()", "lab.runner", "elsewhere", run.id]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        assert control.mark_if_lost(lab.workspace, lab.run(run.id)).state == "lost"


def test_a_torn_line_does_not_spoil_the_next(tmp_path):
    (path := tmp_path / "metrics.jsonl").write_text('{"step": 1, "sco')
    append_line(path, '{"step": 2}')
    assert json.loads(path.read_text().splitlines()[-1]) == {"step": 2}


@pytest.mark.slow
def test_a_moved_workspace_stops_its_run_and_works_off_its_queue(lab):
    running = lab.training(lab.queue(lab.script(), SLOW))
    waiting, old = lab.queue("toy"), lab.workspace.root
    lab.workspace = Workspace(old.rename(old.with_name("elsewhere")))
    assert lab.ended(running.id).reason == "its workspace was moved"
    assert lab.ended(waiting).state == "finished"
    assert not old.exists()


def test_a_deleted_run_frees_its_slot(lab):
    running = lab.training(lab.queue(lab.script(), SLOW))
    waiting = lab.queue("toy")
    eventually(lambda: shutil.rmtree(running.dir, ignore_errors=True) or not running.dir.exists())
    assert lab.ended(waiting).state == "finished"
    assert not running.dir.exists()


def has_namespaces():
    probe = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", "true"]
    return shutil.which("unshare") and subprocess.run(probe, capture_output=True).returncode == 0


@pytest.mark.slow
@pytest.mark.skipif(not has_namespaces(), reason="a disk to fill and pids to reuse need Linux namespaces")
def test_a_round_of_every_fault_loses_nothing():
    done = subprocess.run(
        [sys.executable, FAULT_TEST, "--faults", "1", "--engines"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "'fill_disk': 1" in done.stdout
