"""Runs that do not train."""

import pytest
from support import SLOW

from lab.scheduling.submit import Submission, submit
from lab.store import labbook

JOB = """
    import os, time

    def compete(job):
        job.warmed_up()
        games = 0
        while not job.stopping and games < job.arguments["games"]:
            games += 1
            job.report(games, {"wins": games, "token_length": len(os.environ["TOKEN"])})
            time.sleep(0.02)
        return {"summary": f"{games} wins"}
"""


def compete(lab, games):
    secrets = {"TOKEN": "hunter2", "PYTHONPATH": str(lab.write("jobs/client.py", JOB).parent)}
    order = Submission(
        lab.resolve("toy"), kind="compete", arguments={"games": games}, headline=["wins"], secrets=secrets
    )
    return submit(lab.workspace, order, lambda run: setattr(run.launch, "job_module", "client")).id


def test_it_takes_no_slot_and_leaves_its_summary(lab):
    training = lab.training(lab.queue(lab.script(), SLOW))
    run = lab.ended(compete(lab, 3))
    assert (run.state, run.reason, run.progress.steps, run.progress.metrics["token_length"]) == (
        "finished",
        None,
        3,
        7,
    )
    assert (run.request.arguments, run.request.headline, run.request.total_steps, run.eval) == (
        {"games": 3},
        ["wins"],
        None,
        None,
    )
    assert [entry.outcome for entry in labbook.read(lab.workspace)] == ["3 wins"]
    assert lab.json("show", "latest")["run_id"] == training.id
    assert not any(b"hunter2" in path.read_bytes() for path in run.dir.rglob("*") if path.is_file())


@pytest.mark.slow
def test_it_stops_with_a_summary_and_cannot_be_resumed(lab):
    lab.script()
    run = lab.training(compete(lab, 10**6))
    stopped = lab.json("stop", run.id)
    (entry,) = labbook.read(lab.workspace)
    assert (entry.outcome, entry.next) == (f"{stopped['steps']} wins; stopped on request", "")
    assert "nothing to resume" in lab("resume", run.id, code=2).stderr
