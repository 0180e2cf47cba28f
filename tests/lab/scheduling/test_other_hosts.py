"""What needs no Slurm: settings, checks on a login node, and runs that another host owns."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
from support import record_run

from autopilot.campaign import RECORD, Campaign, Plan
from autopilot.ledger import Ledger
from engines import host
from engines.util.gpus import present_devices
from lab.config.recipes import load_recipe
from lab.errors import LabError
from lab.scheduling import control, placement
from lab.scheduling.slurm import request
from lab.scheduling.slurm.commands import cluster_name
from lab.store import queue
from lab.store.workspace import Workspace


@pytest.mark.parametrize(
    ("limit", "seconds"),
    [("2", 120), ("2:05", 125), ("1:00:01", 3601), ("1-2", 93600), ("0-1:30", 5400), ("UNLIMITED", None)],
)
def test_time_limits_read_as_slurm_reads_them(limit, seconds):
    assert request.limit_seconds(limit) == seconds


def test_settings_become_options(lab):
    lab.settings(slurm_gpus="a100:2", slurm_time=2, slurm_options="--qos=long --comment='two words'")
    asked = request.from_settings(lab.workspace)
    assert asked["options"] == ["--gres=gpu:a100:2", "--time=2", "--qos=long", "--comment=two words"]
    assert asked["save_seconds"] == 30
    lab.settings(on="pbs")
    with pytest.raises(LabError, match='give "local" or "slurm"'):
        lab.workspace.settings()
    lab.settings()


def test_a_job_does_not_inherit_the_allocation_it_was_queued_from():
    kept = {"SLURM_CONF": "/etc/slurm.conf", "API_KEY": "x"}
    assert (
        request.environment({**kept, "SLURM_JOB_ID": "1", "SLURM_NTASKS": "4", "CUDA_VISIBLE_DEVICES": ""})
        == kept
    )


def test_without_slurm_nothing_is_queued(lab):
    done = lab("run", lab.script(), "--on", "slurm", code=2, env={**os.environ, "PATH": str(lab.folder)})
    assert "sbatch is not on PATH" in done.stderr
    assert lab.runs() == []


def test_a_login_node_refuses_only_what_is_wrong_everywhere(lab):
    lab.settings(slurm_gpus=1)
    workers, absent = (
        host.physical_cores() + 1,
        next(d for d in ("cuda", "mps") if d not in present_devices()),
    )
    sets = {"train.device": absent, "vec.num_workers": workers, "vec.num_envs": workers}
    recipe = load_recipe(lab.workspace, "drone_quick").setting(sets)
    assert not placement.resolve_on(lab.workspace, recipe).ok
    config = placement.resolve_on(lab.workspace, recipe, "slurm")
    assert config.ok and "train.device" not in {problem.key for problem in config.problems}
    assert not placement.resolve_on(lab.workspace, recipe.setting({"train.gamma": 7}), "slurm").ok


def running_elsewhere(lab, pid, **fields):
    run = record_run(lab, lab.script(), state="running", ended_at=None, host="node7", pid=pid, **fields)
    run.claim_file.write_text(json.dumps({"host": "node7", "pid": pid, "started": 1}))
    (run.dir / "checkpoints" / "count.txt").write_text("1")
    with queue.editing(lab.workspace) as listed:
        listed.order.append(run.id)
    return run


def test_another_hosts_run_is_lost_only_after_long_silence_and_its_pid_is_left_alone(lab):
    bystander = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    try:
        run = running_elsewhere(lab, bystander.pid)
        control.stop(lab.workspace, run, force=True)
        assert control.open_catalog(lab.workspace).get(run.id).state == "running"
        os.utime(run.dir / "run.json", (0, time.time() - control.STALE_SECONDS - 1))
        assert "on node7 has not been heard from" in control.open_catalog(lab.workspace).get(run.id).reason
        assert bystander.poll() is None
    finally:
        bystander.kill()


def test_a_folder_copied_home_while_running_is_lost_and_resumes_here(lab):
    slurm = {"cluster": f"not {cluster_name()}", "user": os.getuid(), "workspace": "/scratch/lab"}
    run = running_elsewhere(lab, 1, launcher="slurm", slurm=slurm)
    home = Workspace(lab.folder / "home")
    for folder in (run.dir, lab.workspace.configs):
        shutil.copytree(folder, home.root / folder.relative_to(lab.workspace.root))
    shutil.rmtree(lab.workspace.root)
    assert "copied here while it was running on node7" in control.open_catalog(home).get(run.id).reason
    assert "starting at 1" in lab("-w", home.root, "resume", run.id).stdout


def test_a_campaign_on_another_login_node_lives_while_it_writes_or_holds_its_lock(lab):
    folder = lab.write(lab.workspace.root / "campaigns" / "one" / RECORD, "").parent
    campaign = Campaign(folder, Ledger(3, 0, 1, 1), Plan(), driver={"host": "login2", "pid": 1, "started": 0})
    assert campaign.alive
    os.utime(folder / RECORD, (0, 0))
    with lab.workspace.lock(campaign.id):
        assert campaign.alive
    assert campaign.status == "interrupted"
