"""A Mac and a cluster. The real lab runs, and only what lies outside it is replaced."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support import FIXTURES, SLOW, alive, eventually, record_run

from lab.store import labbook
from lab.system.processes import Identity


@pytest.fixture
def outside(lab, monkeypatch):
    folder = lab.folder / "outside"
    folder.mkdir()
    monkeypatch.setenv("LAB_OUTSIDE", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(FIXTURES / "outside"))
    return folder


@pytest.mark.slow
def test_time_in_which_the_lab_was_suspended_is_neither_a_stall_nor_a_stop_s_grace(lab):
    lab.settings(stall_warn_seconds=2.5, stall_fail_seconds=3, stop_grace_seconds=3)
    run = lab.training(lab.queue(lab.script(), SLOW))
    runner = psutil.Process(run.launch.pid)
    job = runner.children(recursive=True)

    def suspend(before_runner=lambda: None):
        for process in job:
            process.suspend()
        before_runner()
        runner.suspend()
        time.sleep(3.5)
        runner.resume()
        time.sleep(0.3)  # the runner looks first
        for process in job:
            process.resume()

    suspend(lambda: time.sleep(0.3))
    steps = lab.run(run.id).progress.steps
    assert lab.until(run.id, lambda run: run.progress.steps > steps + 20 or not run.active).active
    suspend(
        lambda: run.stop_request.touch() or lab.until(run.id, lambda run: run.progress.phase == "stopping")
    )
    run = lab.ended(run.id)
    assert (run.state, run.reason, run.checkpoint) == (
        "stopped",
        "stopped on request",
        "checkpoints/count.txt",
    )


@pytest.mark.slow
def test_neither_a_corrected_clock_nor_psutil_fails_a_run(lab, outside):
    run = lab.training(lab.queue(lab.script(), SLOW))
    (outside / "clock_corrected").write_text("." * 30)
    (outside / "psutil_fails").touch()
    assert lab.json("show", run.id)["state"] == "running"
    assert lab.until(
        run.id, lambda now: now.progress.steps > run.progress.steps + 25 or not now.active
    ).active
    stopped = lab.json("stop", run.id)
    assert (stopped["state"], stopped["reason"]) == ("stopped", "stopped on request")
    assert lab.json("run", "toy")["score"] == 0.1


def test_a_stranger_with_a_known_pid_is_not_taken_for_the_process():
    own = Identity.own()
    assert not Identity(own.host, own.pid, own.started + 30, own.command).is_gone()
    assert Identity(own.host, own.pid, own.started + 30, "another").is_gone()
    assert Identity(own.host, own.pid, own.started + 30).is_gone()


@pytest.mark.slow
def test_a_mac_is_kept_awake_while_there_is_work_and_no_longer(lab, monkeypatch):
    calls = lab.folder / "calls"
    lab.write("bin/caffeinate", f'#!/bin/sh\necho $$ "$@" >> "{calls}"\nexec sleep 60\n').chmod(0o755)
    monkeypatch.setenv("PATH", f"{lab.folder / 'bin'}{os.pathsep}{os.environ['PATH']}")
    run = lab.training(lab.queue(lab.script(), SLOW))
    (supervisor,) = lab.processes("lab.supervisor")
    held = {int(pid): words for pid, *words in map(str.split, calls.read_text().splitlines())}
    assert list(held.values()) == [["-i", "-w", str(pid)] for pid in (supervisor.pid, run.launch.pid)]
    assert all(map(alive, held))
    run.stop_request.touch()
    eventually(lambda: not any(map(alive, held)))


@pytest.mark.slow
def test_runs_go_on_a_file_system_without_locks_or_links(lab, outside):
    for lack in ("no_flock", "no_hard_links", "no_symbolic_links"):
        (outside / lack).touch()
    lab.settings(max_parallel=2)
    clients = [lab.spawn("run", lab.script(), "--json", "--set", f"train.lr=0.{n}") for n in (1, 3, 2)]
    assert [client.communicate() and client.returncode for client in clients] == [0, 0, 0]
    assert json.loads((lab.workspace.runs / "best.json").read_text())["score"] == 3
    assert [entry.action for entry in labbook.read(lab.workspace)] == ["run finished"] * 3
    assert "no flock" in lab("doctor").stdout
    lab.write("data/big.bin", "x")
    lab.write("train.py", "print('score=1')")
    assert "snapshot=false" in lab("run", "--", sys.executable, "train.py", code=1).stderr


COUNT_UNDER_LOCK = """
import sys, time
from pathlib import Path
from lab.system.file_system import create_once, lock
for turn in range(25):
    if create_once(Path(f"claim {turn}"), "whole"):
        print(turn, flush=True)
    assert Path(f"claim {turn}").read_text() == "whole"
    with lock(Path("a.lock")):
        count = int(Path("count").read_text())
        time.sleep(float(sys.argv[1]))
        Path("count").write_text(str(count + 1))
"""


def test_locks_and_claims_exclude_without_flock_or_hard_links_and_outlive_no_holder(lab, outside):
    def start(pause):
        return subprocess.Popen([sys.executable, "-c", COUNT_UNDER_LOCK, pause], stdout=subprocess.PIPE)

    for lack in ("no_flock", "no_hard_links"):
        (outside / lack).touch()
    count = lab.write("count", "0")
    holder = start("60")
    eventually((lab.folder / "a.lock.held").exists)
    others = [start("0.001") for _ in range(3)]
    holder.send_signal(signal.SIGKILL)
    claimed = [int(turn) for process in (holder, *others) for turn in process.communicate()[0].split()]
    assert (count.read_text(), sorted(claimed)) == ("75", list(range(25)))


@pytest.mark.parametrize("linked", ["runs", "models"])
@pytest.mark.slow
def test_a_folder_may_be_a_link_to_scratch_space(lab, linked):
    (scratch := lab.folder / "scratch" / "me" / "lab").mkdir(parents=True)
    lab.workspace.root.mkdir()
    (lab.workspace.root / linked).symlink_to(scratch)
    source = """
        import os, sys
        if not os.environ["LAB_RESUME_FROM"]:
            open(os.environ["LAB_CHECKPOINT_DIR"] + "/m.pt", "w").write("weights")
        sys.exit("crashed")
    """
    first = lab.train(lab.script(source))
    second = lab.run(lab.json("resume", first.id, code=1)["run_id"])
    assert second.last_checkpoint == f"../{first.id}/checkpoints/m.pt"
    assert (lab.workspace.models / "latest.pt").read_text() == "weights"

    # As an earlier release wrote them.
    second.last_checkpoint = os.path.relpath((first.dir / first.checkpoint).resolve(), second.dir)
    second.save()
    (link := lab.workspace.models / first.task / "latest.pt").unlink()
    link.symlink_to(os.path.relpath(second.dir / second.last_checkpoint, link.parent))
    lab("ls")
    assert (second.dir / lab.run(second.id).last_checkpoint).read_text() == link.read_text() == "weights"


def test_a_link_to_scratch_space_that_is_not_mounted_is_named(lab):
    lab.script()
    lab.workspace.models.symlink_to(lab.folder / "absent")
    assert "models is not a folder; if it is a link" in lab("run", "toy", code=2).stderr


def test_a_slip_in_the_settings_leaves_the_last_valid_ones_in_force(lab):
    lab.settings(max_parallel=2, stop_grace_seconds=0.2)
    deaf = "import signal, time; signal.signal(15, signal.SIG_IGN); print('step=1 score=1'); time.sleep(60)"
    record_run(lab, lab.script(deaf))
    lab("queue", "pause")
    queued = [lab.queue("toy") for _ in range(2)]
    lab.settings(max_paralel=2, stop_grace_seconds=0.2)
    lab.write(lab.workspace.internals / "queue.json", json.dumps({"order": queued}))
    assert "did you mean max_parallel" in lab("ls").stderr
    for run in map(lab.training, queued):
        assert "go by its last valid settings" in run.log.read_text()
    for run in queued:
        lab.run(run).stop_request.touch()
    assert {lab.ended(run).reason for run in queued} == {"stopped on request; killed after 0.2 s"}
