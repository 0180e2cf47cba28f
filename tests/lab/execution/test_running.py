"""Runs from queue to end, through the command engine and real processes."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import SLOW, alive, eventually, flags

from lab.scheduling import control
from lab.store import labbook, saved_environment
from lab.system.processes import private_folder


def test_a_run_leaves_its_whole_record(lab):
    report = lab.json("run", lab.script(), "--set", "train.lr=0.05", "--name", "first")
    assert (report["state"], report["steps"], report["metrics"]["score"]) == ("finished", 3, 0.5)
    assert report["eval"]["source"] == "self-reported"
    assert Path(report["checkpoint"]).read_text() == "3"
    folder = Path(report["dir"])
    expected = (
        "run.json config.json override.json config_diff.json train.log metrics.jsonl trainer_summary.json"
    )
    assert {*expected.split(), "summary.json", "notes.txt", "checkpoints"} <= {
        p.name for p in folder.iterdir()
    }
    assert json.loads((folder / "config_diff.json").read_text()) == {
        "train": {"lr": {"old": 0.01, "new": 0.05}}
    }
    assert lab.json("ls") == [report] == [lab.json("show", "first")]
    (entry,) = lab.json("labbook")
    assert entry["action"] == "run finished"
    assert report["run_id"] in entry["observation"]
    assert "starting at 0" in lab("logs", report["run_id"][-7:]).stdout


def test_a_failing_script_fails_the_run_with_its_last_words(lab):
    report = lab.json("run", lab.script("raise SystemExit('no such dataset')"), code=1)
    assert (report["state"], report["reason"]) == ("failed", "the script exited with code 1: no such dataset")


def test_a_nan_loss_fails_the_run_and_never_becomes_best(lab):
    source = """
        import time
        print('{"step": 5, "score": 9, "train/loss": NaN}')
        time.sleep(60)
    """
    report = lab.json("run", lab.script(source), code=1)
    assert report["reason"].startswith("NaN loss: train/loss is nan at step 5")
    assert report["metrics"]["train/loss"] is None
    assert "no best run" in lab("show", "best", code=2).stderr


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_with_a_checkpoint_and_resume_finishes(lab, interrupt):
    client = lab.spawn("run", lab.script(), *flags(SLOW))
    run_id = lab.training(eventually(lab.runs)[0].id).id
    client.send_signal(interrupt)
    assert client.wait(30) == 130
    stopped = lab.run(run_id)
    assert stopped.state == "stopped"
    total = stopped.progress.steps + 2
    done = lab("resume", run_id, "--set", f"train.total_timesteps={total}")
    assert f"starting at {stopped.progress.steps}\n" in done.stdout
    assert "\x1b" not in done.stdout
    assert [lab.json("show", "latest")[name] for name in ("resumed_from", "steps")] == [run_id, total]
    assert "nothing is left" in lab("resume", "latest", code=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGKILL])
def test_a_run_outlives_its_client_and_its_supervisor(lab, ending):
    client = lab.spawn("run", lab.script(), *flags(SLOW))
    first = lab.training(eventually(lab.runs)[0].id)
    second = lab.queue("toy")
    os.killpg(client.pid, ending)
    client.wait(10)
    for supervisor in eventually(lambda: lab.processes("lab.supervisor")):
        supervisor.kill()
    assert lab.until(first.id, lambda run: run.progress.steps > first.progress.steps + 10).state == "running"
    control.stop(lab.workspace, first)
    assert lab.ended(second).state == "finished"


FAMILY = """
    import os, signal, subprocess, sys, time
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    nap = [sys.executable, "-c", "import time; time.sleep(300)"]
    children = [subprocess.Popen(nap, env={}), subprocess.Popen(nap, start_new_session=True)]
    print('{"step": 1, "me": %d, "bare": %d, "escaped": %d}' % (os.getpid(), *(c.pid for c in children)))
    time.sleep(float(sys.argv[3]))
"""


def family(run):
    return [int(run.progress.metrics[name]) for name in ("me", "bare", "escaped")]


def test_stop_asks_then_kills_every_worker(lab):
    lab.settings(stop_grace_seconds=0.5)
    run = lab.training(lab.queue(lab.script(FAMILY), {"train.pause": 300}))
    assert all(map(alive, family(run)))
    assert "killed after 0.5 s" in lab.json("stop", run.id)["reason"]
    assert not any(map(alive, family(run)))


def test_no_worker_outlives_a_run_that_finishes(lab):
    run = lab.train(lab.script(FAMILY))
    assert run.state == "finished"
    assert not any(map(alive, family(run)))


@pytest.mark.slow
def test_a_shell_wrapped_script_gets_time_to_save(lab):
    lab.script()
    command = ["sh", "-c", f"'{sys.executable}' toy.py 0.1 100000 0.3; echo done"]
    run = lab.training(lab.queue("toy", {"command": command}))
    assert Path(lab.json("stop", run.id)["checkpoint"]).name == "count.txt"


def test_a_killed_runner_makes_a_lost_run_and_the_queue_moves_on(lab):
    run = lab.training(lab.queue(lab.script(FAMILY), {"train.pause": 300}))
    following = lab.queue(lab.script(name="next"))
    os.kill(run.launch.pid, signal.SIGKILL)
    assert lab.ended(following).state == "finished"
    assert lab.run(run.id).state == "lost"
    assert not any(map(alive, family(run)))
    assert [entry.action for entry in labbook.read(lab.workspace)] == ["run lost", "run finished"]


def test_a_reused_pid_is_not_the_runner_and_is_never_signalled(lab):
    run = lab.train(lab.script())
    bystander = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    try:
        claim = run.dir / "attempts" / "1.claim"
        claim.write_text(json.dumps({"host": run.launch.host, "pid": bystander.pid, "started": -50}))
        run.state, run.launch.pid = "running", bystander.pid
        run.save()
        assert lab.json("stop", run.id)["state"] == "lost"
        assert bystander.poll() is None
    finally:
        bystander.kill()


@pytest.mark.slow
def test_a_frozen_run_is_flagged_then_failed_but_a_quiet_one_is_not(lab):
    lab.settings(stall_warn_seconds=0.5, stall_fail_seconds=3)
    frozen = lab.training(lab.queue(lab.script(), SLOW))
    quiet = lab.queue(lab.script("import time; time.sleep(4)", name="quiet"))
    psutil.Process(frozen.launch.job_pid).children()[0].suspend()
    assert lab.until(frozen.id, lambda run: run.progress.alerts).progress.alerts[0].name == "stall"
    assert lab.ended(frozen.id).reason.startswith("stalled: no heartbeat")
    assert "[lab] warning: stall" in frozen.log.read_text()
    assert lab.ended(quiet).state == "finished"


@pytest.mark.slow
def test_the_queue_pauses_reorders_and_cancels(lab):
    lab("queue", "pause")
    first, second, third = (lab.queue(lab.script()) for _ in range(3))
    assert lab.json("queue", "move", third, "1") == {
        "paused": True,
        "running": [],
        "queued": [third, first, second],
    }
    assert lab.json("stop", second)["reason"] == "cancelled before it started"
    assert {run["state"] for run in lab.json("wait", "--timeout", "0.5", code=124)} == {"queued"}
    lab("queue", "resume")
    lab("wait")
    assert lab.run(third).ended_at < lab.run(first).started_at
    assert lab.run(second).started_at is None


@pytest.mark.slow
def test_parallel_runs_get_one_gpu_each(lab, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    lab.settings(max_parallel=2)
    source = """
        import os, time
        print('{"step": 1, "gpu": %s}' % os.environ["CUDA_VISIBLE_DEVICES"])
        time.sleep(300)
    """
    first, second, third = (lab.queue(lab.script(source)) for _ in range(3))
    assert [lab.training(run_id).progress.metrics["gpu"] for run_id in (first, second)] == [3, 5]
    assert lab.run(third).state == "queued"
    control.stop(lab.workspace, lab.run(second))
    assert lab.training(third).progress.metrics["gpu"] == 5


def test_of_many_runners_only_one_trains(lab):
    control.set_paused(lab.workspace, True)
    run_id = lab.queue(lab.script())
    command = [sys.executable, "-P", "-m", "lab.runner", lab.workspace.root, run_id]
    assert [runner.wait(60) for runner in [subprocess.Popen(command) for _ in range(4)]] == [0] * 4
    assert lab.run(run_id).log.read_text().count("starting at") == 1


def test_a_run_gets_its_own_environment_and_secrets_stay_outside(lab, monkeypatch):
    source = """
        import os
        print('{"score": %d, "shown": %s}' % (len(os.environ["API_KEY"]), os.environ["SHOWN"]))
    """
    control.set_paused(lab.workspace, True)
    monkeypatch.setenv("API_KEY", "hunter2")
    run = lab.run(lab.queue(lab.script(source), {"environ.SHOWN": "4"}))
    (kept,) = private_folder().glob(f"*{run.launch.token}*")
    assert stat.S_IMODE(kept.stat().st_mode) == 0o600
    monkeypatch.delenv("API_KEY")
    monkeypatch.setenv("XDG_STATE_HOME", str(lab.folder / "elsewhere"))
    control.set_paused(lab.workspace, False)
    assert lab.ended(run.id).progress.metrics == {"score": 7, "shown": 4}
    assert saved_environment.load(run) is None
    assert not any(
        b"hunter2" in path.read_bytes() for path in lab.workspace.root.rglob("*") if path.is_file()
    )


def test_the_commit_and_a_dirty_diff_are_recorded(lab):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.run(
            ["git", *identity, *arguments], check=True, capture_output=True, text=True
        ).stdout

    lab.script()
    lab.write("model.py", "width = 1\n")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "start"]):
        git(*arguments)
    assert lab.train("toy").provenance.git["dirty"] is False
    lab.write("model.py", "width = 2\n")
    lab.write("untracked.py", "depth = 3\n")
    lab.write("compete.sh", "export COMPRL_ACCESS_TOKEN='hush-1'\nlab compete weak --token hush-2\n")
    run = lab.train("toy")
    assert "hush" not in (run.dir / "git.diff").read_text()
    assert (run.provenance.git["commit"], run.provenance.git["dirty"]) == (
        git("rev-parse", "HEAD").strip(),
        True,
    )
    assert {"+width = 2", "+depth = 3"} <= set((run.dir / "git.diff").read_text().splitlines())
    assert {"python", "lab-cockpit"} <= set(run.provenance.versions)


def test_seeds_and_grid_are_all_checked_before_any_is_queued(lab):
    control.set_paused(lab.workspace, True)
    lab("run", lab.script(), "--grid", "train.seed=1,-1", code=2)
    assert lab.runs() == []
    reports = lab.json("run", "toy", "--grid", "train.lr=0.1,0.2", "--seeds", "2", "--detach")
    settings = [(report["config"]["train"]["lr"], report["config"]["train"]["seed"]) for report in reports]
    assert settings == [(0.1, 1), (0.1, 2), (0.2, 1), (0.2, 2)]
    assert [run["run_id"] for run in lab.json("ls")] == [report["run_id"] for report in reports]


def test_next_takes_the_proposal_only_if_it_is_valid(lab):
    assert "no proposal" in lab("run", lab.script(), "--next", code=2).stderr
    inbox = lab.write(lab.workspace.inbox, '{"train": {"lr": 7}}')
    lab("run", "toy", "--next", code=2)
    assert inbox.exists()
    inbox.write_text('{"train": {"lr": 0.7}}')
    assert lab.json("run", "toy", "--next")["score"] == 7
    assert not inbox.exists()


def test_a_users_own_packages_do_not_shadow_ours(lab):
    for name in ("engines", "lab", "tui"):
        lab.write(f"{name}/__init__.py", "raise SystemExit('shadowed')")
    assert lab.json("run", lab.script())["state"] == "finished"
