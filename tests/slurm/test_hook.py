"""`on_event` inside a Slurm job, whose end kills what is left of it."""

import json

import pytest
from support import eventually

pytestmark = pytest.mark.slurm


def test_the_job_outlasts_its_hook(lab, slurm):
    script = "sleep 3; squeue -h -j $SLURM_JOB_ID -o %T > state; cat >> events.jsonl"
    lab.settings(on="slurm", slurm_poll_seconds=0.5, on_event=["sh", "-c", script])
    run = lab.train(lab.script())
    eventually(lambda: not slurm.jobs(), 60)
    event = json.loads((lab.workspace.root / "events.jsonl").read_text())
    assert (event["event"], event["run"]["run_id"]) == ("run_finished", run.id)
    assert (lab.workspace.root / "state").read_text() == "RUNNING\n"
