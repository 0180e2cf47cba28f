"""Runs through a real Slurm."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import COUNTER, SLOW, eventually, metric_rows

from lab.scheduling import control
from lab.store import labbook, saved_environment

pytestmark = pytest.mark.slurm

# Ends when told to, so that a test decides how many attempts it takes.
UNTIL_TOLD = COUNTER.replace("while step < total and", "while not Path('enough').exists() and")


def configure(lab, **values):
    lab.settings(on="slurm", slurm_poll_seconds=0.5, **{f"slurm_{name}": v for name, v in values.items()})


def training(lab):
    return lab.training(lab.queue(lab.script(UNTIL_TOLD), SLOW))


def without_supervisor(lab):
    for supervisor in eventually(lambda: lab.processes("lab.supervisor")):
        supervisor.kill()


def goes_on(lab, run, attempt=2):
    """The run, once that attempt has reported steps of its own."""
    begun = lab.until(
        run.id, lambda run: not run.active or (run.attempt.number, run.state) == (attempt, "running"), 150
    )
    assert begun.active, begun.log.read_text()
    return lab.until(
        run.id,
        lambda run: run.progress.steps != begun.progress.steps and run.progress.phase == "training",
        300,
    )


def finishes_as_one_run(lab, run):
    lab.write(lab.workspace.configs / "enough", "")
    run = lab.ended(run.id)
    assert (run.state, run.score) == ("finished", pytest.approx(0.1))
    rows = metric_rows(run)
    assert [row["step"] for row in rows] == list(range(1, run.progress.steps + 1))
    assert [row["time"] for row in rows] == sorted(row["time"] for row in rows)
    assert [entry.action for entry in labbook.read(lab.workspace)] == ["run finished"]
    return run


def crowd(slurm, *options):
    """Fills the node."""
    return slurm("sbatch", "--parsable", "-c3", "-o/dev/null", *options, "--wrap=sleep 300")


def test_a_run_is_submitted_followed_and_given_what_it_asked_for(lab, slurm, monkeypatch):
    lab.write(
        lab.workspace.settings_file,
        """
        [slurm]
        partition = "spot"
        cpus = 2
        time = 30
        memory = "1G"
        setup = "export FROM_SETUP=4 # a comment"
        """,
    )
    source = """
        import os, time
        print('{"score": %d, "setup": %s}' % (len(os.environ["API_KEY"]), os.environ["FROM_SETUP"]))
        time.sleep(2.5)
    """
    monkeypatch.setenv("API_KEY", "hunter2")
    done = lab("run", lab.script(source), "--on", "slurm", "--set", "tensorboard=true")
    (run,) = lab.runs()
    assert run.progress.metrics == {"score": 7, "setup": 4}
    assert f"submitted as Slurm job {run.slurm_job}" in done.stdout
    asked = slurm("squeue", "-h", "-tall", "-j", run.slurm_job, "-o", "%P %c %l %m")
    assert asked == "spot 2 30:00 1G"
    assert json.loads((run.dir / "gauges.jsonl").read_text().splitlines()[-1])["memory"] > 0
    assert saved_environment.load(run) is None
    eventually(lambda: not slurm.jobs())
    assert b"final/score" in next(run.dir.glob("tensorboard/*")).read_bytes()
    assert not any(b"hunter2" in p.read_bytes() for p in lab.workspace.root.rglob("*") if p.is_file())


def test_a_node_need_not_see_the_private_folder(lab, slurm, monkeypatch):
    blocker = crowd(slurm)
    monkeypatch.setenv("API_KEY", "hunter2")
    run = lab.run(lab.queue(lab.script("import os; print('{\"score\": %d}' % len(os.environ['API_KEY']))")))
    eventually(lambda: run.slurm_job)
    saved_environment.delete(run)
    slurm("scancel", blocker)
    assert lab.ended(run.id).score == 7


def test_a_refusal_and_a_broken_setup_say_why(lab, slurm):
    configure(lab, partition="nowhere")
    assert "invalid partition specified: nowhere" in lab("run", lab.script(), code=1).stderr
    configure(lab, setup="no-such-module load")
    done = lab("run", "toy", code=1)
    assert "no-such-module: command not found" in done.stdout
    assert "slurm.setup" in done.stderr


def test_stop_cancels_a_pending_run_and_saves_a_running_one(lab, slurm):
    configure(lab, cpus=3)
    first, second = training(lab), lab.run(lab.queue("toy"))
    eventually(lambda: "is pending: " in second.log.read_text())
    assert lab.json("stop", second.id)["reason"] == "cancelled before it started"
    assert slurm.jobs() == [first.slurm_job]
    stopped = lab.json("stop", first.id)
    assert Path(stopped["checkpoint"]).read_text() == str(stopped["steps"])
    lab.script()
    lab.settings(slurm_poll_seconds=0.5)
    resumed = lab.json("resume", first.id, "--set", f"train.total_timesteps={stopped['steps'] + 2}")
    assert (resumed["steps"], bool(resumed["slurm_job"])) == (stopped["steps"] + 2, True)


def test_scancel_from_outside_stops_a_run_with_a_checkpoint(lab, slurm):
    configure(lab, cpus=3)
    first, second = training(lab), lab.run(lab.queue("toy"))
    slurm("scancel", eventually(lambda: second.slurm_job), first.slurm_job)
    for run in map(lab.ended, (second.id, first.id)):
        assert (run.state, run.reason) == ("stopped", f"Slurm job {run.slurm_job} was cancelled")
    assert (run.dir / run.checkpoint).read_text() == str(run.progress.steps)


def test_a_real_time_limit_saves_and_requeues_with_no_supervisor(lab, slurm):
    configure(lab, time=1)
    run = training(lab)
    without_supervisor(lab)
    eventually(lambda: slurm("squeue", "-h", "-j", run.slurm_job, "-o", "%T") == "PENDING", 90)
    assert lab.json("show", run.id)["state"] == "queued"
    goes_on(lab, run)
    assert "it reached its time limit" in finishes_as_one_run(lab, run).log.read_text()


def test_a_job_that_slurm_will_not_requeue_is_submitted_anew(lab, slurm):
    configure(lab, options="--no-requeue")
    run = training(lab)
    first_job = run.slurm_job
    slurm("scancel", "--batch", "--signal=USR1", first_job)
    assert goes_on(lab, run).slurm_job != first_job
    finishes_as_one_run(lab, run)


@pytest.mark.parametrize("partition", ["main", "spot"])
def test_a_preempted_run_saves_and_goes_on(lab, slurm, partition):
    configure(lab, partition=partition)
    run = training(lab)
    urgent = crowd(slurm, "-purgent")
    lab.until(run.id, lambda run: run.state != "running")
    slurm("scancel", urgent)
    goes_on(lab, run)
    finishes_as_one_run(lab, run)


def test_a_run_that_never_saves_is_not_requeued_for_ever(lab, slurm):
    run = lab.run(lab.queue(lab.script("import time; print('{\"step\": 1}'); time.sleep(300)")))
    for attempt in (1, 2, 3):
        run = lab.until(
            run.id, lambda run, n=attempt: (run.attempt.number, run.progress.phase) == (n, "training")
        )
        slurm("scancel", "--batch", "--signal=USR1", run.slurm_job)
    assert "3 attempts got no further; raise slurm.time" in lab.ended(run.id).reason


@pytest.mark.parametrize(("options", "supervised"), [("", True), ("", False), ("--no-requeue", True)])
def test_a_run_outlives_its_node(lab, slurm, options, supervised):
    configure(lab, options=options)
    run = training(lab)
    lab.write(run.dir / "checkpoints" / "count.txt", "1000")
    if not supervised:
        without_supervisor(lab)
    runner = psutil.Process(run.launch.pid)
    family = [runner, *runner.children(recursive=True)]
    # Nothing on a dead node gets to save.
    slurm.daemons["slurmd"].send_signal(signal.SIGSTOP)
    slurm("scontrol", "update", "NodeName=localhost", "State=DOWN", "Reason=test")
    for process in family:
        process.kill()
    slurm.daemons["slurmd"].send_signal(signal.SIGCONT)
    slurm("scontrol", "update", "NodeName=localhost", "State=RESUME")
    if not supervised:
        eventually(lambda: slurm("squeue", "-h", "-j", run.slurm_job, "-o", "%r") == "BeginTime")
        slurm("scontrol", "update", f"JobId={run.slurm_job}", "StartTime=now")
    assert goes_on(lab, run).progress.steps > 1000


def test_a_killed_runner_makes_a_lost_run(lab, slurm):
    run = training(lab)
    os.kill(run.launch.pid, signal.SIGKILL)
    lost = lab.ended(run.id)
    assert (lost.state, lost.reason) == (
        "lost",
        f"its runner is gone: Slurm job {run.slurm_job} ended as FAILED",
    )


def test_an_unreachable_controller_loses_nothing_and_delays_no_local_run(lab, slurm):
    run = training(lab)
    slurm.stop("slurmctld")
    waiting = lab.run(lab.queue(lab.script(name="next")))
    assert lab.json("run", "next", "--on", "local")["state"] == "finished"
    eventually(lambda: "so it waits" in waiting.log.read_text(), 90)
    assert [report["state"] for report in lab.json("ls")] == ["running", "queued", "finished"]
    slurm.start("slurmctld", "-D")
    assert lab.ended(waiting.id).log.read_text().count("starting at") == 1
    assert (lab.run(run.id).state, lab.run(run.id).attempt.number) == ("running", 1)


def spy_on(lab, monkeypatch, name, body='exec "$real" "$@"'):
    """Puts a script in front of one of Slurm's commands. Returns the file that counts its calls."""
    calls = lab.folder / f"{name}.calls"
    script = f"#!/bin/sh\nreal={shutil.which(name)}\necho >>{calls}\n{body}\n"
    lab.write(f"bin/{name}", script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{lab.folder / 'bin'}:{os.environ['PATH']}")
    return calls


def test_a_job_whose_answer_was_lost_is_not_submitted_twice(lab, slurm, monkeypatch):
    timing_out = '"$real" "$@" >/dev/null; echo "sbatch: error: Socket timed out on send/recv" >&2; exit 1'
    calls = spy_on(lab, monkeypatch, "sbatch", timing_out)
    blocker = slurm("/usr/bin/sbatch", "--parsable", "-c3", "-o/dev/null", "--wrap=sleep 300")
    run = lab.run(lab.queue(lab.script()))
    assert eventually(lambda: run.slurm_job) in slurm.jobs()
    slurm("scancel", blocker)
    assert (lab.ended(run.id).state, calls.read_text()) == ("finished", "\n")


def test_login_nodes_submit_each_run_once_and_ask_little(lab, slurm, monkeypatch):
    lab.settings(on="slurm", slurm_poll_seconds=600)
    submissions, polls = (spy_on(lab, monkeypatch, name) for name in ("sbatch", "squeue"))
    control.set_paused(lab.workspace, True)
    runs = [lab.queue(lab.script()) for _ in range(6)]
    as_another_host = (
        "import runpy, socket, sys; socket.gethostname = lambda: sys.argv[2];"
        "runpy.run_module('lab.supervisor', run_name='__main__')"
    )
    with lab.workspace.lock("queue"):
        command = [sys.executable, "-P", "-c", as_another_host, lab.workspace.root]
        others = [subprocess.Popen([*command, f"login{number}"]) for number in (2, 3)]
        eventually(lambda: len(list(lab.workspace.internals.glob("supervisor-login*.lock"))) == 2)
        lab.write(lab.workspace.internals / "queue.json", json.dumps({"order": runs}))
    control.wake_supervisor(lab.workspace)
    assert [lab.ended(run_id).state for run_id in runs] == ["finished"] * 6
    assert [other.wait(30) for other in others] == [0, 0]
    assert submissions.read_text().count("\n") == 6
    assert polls.read_text().count("\n") <= 3


def test_the_queue_moves_on_without_a_supervisor(lab, slurm):
    configure(lab, max_parallel=1)
    first, second = training(lab), lab.run(lab.queue(lab.script(name="next")))
    without_supervisor(lab)
    assert second.slurm_job is None
    control.stop(lab.workspace, first)
    assert lab.ended(second.id).state == "finished"


def test_a_short_campaign_runs_several_at_a_time(lab, slurm):
    lab.settings(slurm_poll_seconds=0.5)
    sets = ["--set", "train.lr=1e-5", "--set", "train.pause=0.5"]
    report = lab.json(
        "autopilot", lab.script(), "--on", "slurm", "--runs", 7, "--confirm", 2, "--seed", 1, *sets
    )
    runs = lab.runs()
    assert (report["improved"], len({run.slurm_job for run in runs} - {None})) == (True, 7)
    assert any(one.started_at < other.started_at < one.ended_at for one in runs for other in runs)


def test_a_trainer_with_workers_saves_when_slurm_signals_them_all(lab, slurm):
    pytest.importorskip("pufferlib")
    workers = {"vec.num_envs": 2, "vec.num_workers": 2, "vec.overwork": True, "env.num_envs": 2}
    never = {"train.total_timesteps": 10**8, "eval.interval": 10**8, "train.checkpoint_interval": 10_000}
    run = lab.queue("drone_quick", workers | never)
    run = lab.until(run, lambda run: run.progress.steps or not run.active, 300)
    slurm("scontrol", "requeue", run.slurm_job)
    goes_on(lab, run)
    assert "restores: weights, optimiser, step, schedule" in run.log.read_text()
    steps = [row["step"] for row in metric_rows(run)]
    assert steps == sorted(steps)
