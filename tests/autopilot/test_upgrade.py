"""A campaign that release 0.1.0 stopped, with its engine's files at their old paths. Never rewrite it."""

import shutil
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.needs("pufferlib")
def test_it_opens_and_goes_on_once_the_user_agrees(lab):
    shutil.copytree(Path(__file__).with_name("stopped_v1"), lab.workspace.root, symlinks=True)
    before = lab.json("campaign")
    assert (before["state"], before["baseline"]["mean"]) == ("stopped", 33.875)
    assert "--accept-changes" in lab("autopilot", "--continue", code=1).stderr
    assert len(lab.runs()) == 1

    after = lab.json("autopilot", "--continue", "--accept-changes")
    assert (after["state"], after["runs"][:1], after["baseline"]) == (
        "finished",
        before["runs"],
        before["baseline"],
    )
    assert [(run.state, run.task) for run in lab.runs()] == [("finished", "CartPole-v1-f78713")] * 3
    assert lab.runs()[1].request.changes["train.learning_rate"] == (0.01, 0.00799)
