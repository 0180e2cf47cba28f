"""Workspaces from before the lab."""

import json
import sys

import pytest
from older_workspace import write_run, write_workspace

from lab.store.catalog import Catalog


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def older(lab):
    """Two runs: the best's weights lie outside the workspace, and the latest's are a plain file in it."""
    runs, best = lab.workspace.runs, lab.write("experiments/best.pt", "2")
    for run_id, success in (("2025-01-01T000000Z", 900.0), ("2025-01-02T000000Z", 5.0)):
        write_run(lab.workspace, run_id, {"env_name": "toy", "train": {"total_timesteps": 10}}, success)
    lab.write(runs / "best.json", json.dumps({"run_id": "2025-01-01T000000Z", "model_path": str(best)}))
    lab.write(lab.workspace.models / "latest.pt", "1")
    lab.write(
        lab.workspace.labbook,
        "# Book\n- 2025-01-01T00:00:00Z | a | b\nmore\n - 2025-01-02T00:00:00Z | a|b|c|d|e",
    )
    return best


def test_reading_shows_everything_and_changes_nothing(lab, older):
    before = contents(lab.workspace.root)
    assert [run["score"] for run in lab.json("ls")] == [900, 5]
    assert "success_rate 900 (training average)" in lab("show", "best").stdout
    first, second = lab.json("labbook")
    assert (first["details"], second["next"]) == ("more", "d|e")
    assert contents(lab.workspace.root) == before


@pytest.mark.slow
def test_their_best_and_latest_are_kept_and_can_be_resumed(lab, older):
    lab.script()
    assert "starting at 1\n" in lab("run", "toy", "--resume", "latest").stdout
    older.unlink()
    assert "starting at 2\n" in lab("run", "toy", "--resume", "best").stdout
    kept = lab.workspace.models / "toy-imported"
    assert [(kept / name).read_text() for name in ("best.pt", "latest.pt")] == ["2", "1"]
    # The new runs have scores of their own, but theirs has not been scored alike.
    assert lab.json("show", "best")["run_id"] == "2025-01-01T000000Z"
    assert (lab.workspace.models / "best.pt").read_text() == "2"


def test_their_best_is_displaced_only_by_a_higher_score_on_the_same_evaluation(lab, older):
    scorer = [
        sys.executable,
        "-c",
        "import sys; print('{\"score\": %s}' % open(sys.argv[1]).read())",
        "{checkpoint}",
    ]
    lab.script(top=f"eval_command = {json.dumps(scorer)}")
    lab.train("toy", {"train.total_timesteps": 1})
    assert (Catalog(lab.workspace).find("best").id, Catalog(lab.workspace).find("best").score) == (
        "2025-01-01T000000Z",
        2,
    )
    better = lab.train("toy", {"train.total_timesteps": 3})
    assert Catalog(lab.workspace).find("best").id == better.id


def test_the_sample_workspace_opens_in_place(lab):
    write_workspace(lab.workspace)
    before = contents(lab.workspace.root)
    runs = lab.json("ls")
    assert (len(runs), sum(run["score"] is not None for run in runs)) == (31, 28)
    assert lab.json("show", "best")["run_id"] == "2025-09-20T170434Z"
    dated = [
        line
        for line in lab.workspace.labbook.read_text().splitlines()
        if line.lstrip("- ").startswith("2025-")
    ]
    assert len(lab.json("labbook")) == len(dated)
    assert contents(lab.workspace.root) == before
