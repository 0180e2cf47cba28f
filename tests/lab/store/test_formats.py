"""A workspace of format 1, as release 0.1.0 wrote it in another place, must always open. Never rewrite it."""

import json
import shutil
from pathlib import Path

import pytest

from autopilot.campaign import find_campaign
from engines.checkpoints import Checkpoint, CheckpointError
from lab.cleanup import remove
from lab.errors import LabError
from lab.store import labbook
from lab.store.catalog import Catalog

KEPT = Path(__file__).with_name("workspace_v1")


@pytest.fixture(autouse=True)
def root(lab):
    return shutil.copytree(KEPT, lab.workspace.root, symlinks=True)


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def from_the_future(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))


def test_it_opens_and_reading_changes_nothing(lab, root):
    assert [(run["name"], run["state"], run["score"]) for run in lab.json("ls")] == [
        (None, "finished", 1),
        (None, "finished", pytest.approx(3.44)),
        ("diverged", "failed", None),
        ("interrupted", "stopped", None),
        ("pole", "finished", 33.875),
    ]
    assert lab.json("show", "best")["checkpoint"] == str((root / "models/best.pt").resolve())
    assert lab.json("campaign")["champion"]["override"] == {"train": {"rate": 0.344}}
    note = labbook.read(lab.workspace)[-1]
    assert note.observation == "Eight units are enough | for now"
    assert note.details == "Try sixteen next, caf\u00e9 first."
    assert contents(root) == contents(KEPT)


def test_each_record_is_written_back_as_it_was_read(lab):
    for run in lab.runs():
        stored = json.loads((run.dir / "run.json").read_text())
        assert json.loads(json.dumps(run.to_record())).items() >= stored.items()


def test_its_baselines_still_name_the_same_tasks(lab):
    tasks = [lab.resolve(name, any_host=True).task for name in ("pole", "count")]
    assert tasks == Catalog(lab.workspace).tasks


@pytest.mark.slow
def test_its_stopped_script_resumes(lab):
    run = lab.json("resume", "interrupted", "--set", "train.pause=0")
    assert (run["state"], run["steps"], run["resume"]["checkpoint"][-9:]) == ("finished", 20, "count.txt")
    assert len((Path(run["dir"]) / "metrics.jsonl").read_text().splitlines()) == 15


@pytest.mark.slow
def test_its_policy_scores_the_same_and_trains_on(lab):
    recorded = lab.json("show", "pole")["eval"]
    assert lab.json("eval", "pole", "--seed", recorded["seed"])["metrics"] == recorded["metrics"]
    run = lab.json("resume", "pole", "--set", "train.total_timesteps=9216")
    assert (run["state"], run["steps"], run["resume"]["step"]) == ("finished", 9216, 8192)
    assert "optimiser" in run["resume"]["restores"]


@pytest.mark.parametrize(
    "command", [["journal"], ["note", "hello"], ["gc", "--yes"], ["resume", "interrupted"]]
)
def test_a_newer_workspace_is_refused_untouched(lab, root, command):
    lab.settings(format=99, setting_of_the_future=True)
    before = contents(root)
    assert "format 99" in lab(*command, code=2).stderr
    assert contents(root) == before


def test_a_newer_run_checkpoint_or_campaign_asks_for_an_upgrade(lab, root):
    newer = lab.runs()[0]
    for path in (newer.dir / "run.json", *root.rglob("*.manifest.json"), *root.rglob("campaign.json")):
        from_the_future(path)
    catalog = Catalog(lab.workspace)
    assert "upgrade" in catalog.get(newer.id).reason
    assert "upgrade" in remove.plan_rm(catalog, [newer.id]).spared[newer.id]
    assert len(catalog.runs) == 5
    with pytest.raises(CheckpointError, match=r"format 99.*upgrade"):
        Checkpoint.read(root / "models/best.pt")
    with pytest.raises(LabError, match=r"format 99.*upgrade"):
        find_campaign(lab.workspace, "093559Z")
