import json
import math
import shutil
import subprocess
import sys

import pytest

import lab as package
from lab.errors import LabError
from lab.lifecycle import labelling
from lab.query.rows import Rows, varied
from lab.query.table import Table
from lab.store.catalog import REINDEX_AFTER, Catalog


def test_cached_rows_follow_every_change_to_a_run(lab, copier, monkeypatch):
    runs = [copier.add({"train.lr": n / 100}, n) for n in range(REINDEX_AFTER + 2)]
    fresh = {run_id: row.flat() for run_id, row in Rows(Catalog(lab.workspace)).items()}
    with monkeypatch.context() as patch:
        patch.setattr("lab.query.rows.read_run", lambda _: 1 / 0)
        assert {run_id: row.flat() for run_id, row in Rows(Catalog(lab.workspace)).items()} == fresh
    labelling.tag(lab.workspace, [runs[1].id], ["new"], [])
    (runs[2].dir / "notes.txt").write_text("edited by hand")
    runs[3].void = True
    runs[3].save()
    shutil.rmtree(runs[0].dir)
    rows = Rows(Catalog(lab.workspace))
    assert runs[0].id not in rows
    assert [rows[runs[n].id].get(key) for n, key in enumerate(("tags", "why", "score"), 1)] == [
        ["new"],
        "edited by hand",
        None,
    ]
    assert rows[runs[5].id].get("train.lr") == 0.05


def test_settings_vary_by_value_or_by_being_unset_and_secrets_are_withheld(lab, copier):
    for n, secret in enumerate(("hunter2-hunter2", "swordfish-swordfish", "correct-horse")):
        extra = {"train.extra": [1, 2]} if n else {}
        copier.add({"train.lr": n, "train.seed": n, "environ.API_TOKEN": secret, **extra})
    rows = Rows(Catalog(lab.workspace)).values()
    assert varied(rows, seed=True) == ["train.lr", "train.extra", "train.seed"]
    assert not any(
        word in f"{row.flat()} {row.facts}" for row in rows for word in ("hunter", "sword", "horse")
    )


def test_a_folded_config_counts_a_resumed_seed_once_and_says_what_is_missing(lab, copier):
    copier.add({"train.seed": 1}, 1.0)
    stopped = copier.add({"train.seed": 2}, state="stopped", seconds=10)
    resume = {"run": stopped.id, "checkpoint": "x", "step": 1, "score": "", "restores": [], "loses": {}}
    resumed = copier.add({"train.seed": 2}, 3.0, finishing=True, resume=resume, seconds=20)
    copier.add({"train.seed": 3}, state="failed")
    catalog = Catalog(lab.workspace)
    table = Table(Rows(catalog))
    (line,) = table.lines(catalog.entries, fold="seeds")
    assert table.describe_size(line) == "2 of 3 seeds"
    assert table.cell(line, "score") == "2 [-10.7, 14.7]"
    assert table.rows[resumed.id].get("time") == 30
    assert table.value(line, "time") == (75 + 30) / 2


def test_a_seed_that_was_cancelled_or_failed_gives_way_to_its_second_try(lab, copier):
    for seed, state in ((1, "stopped"), (2, "failed"), (3, "failed"), (3, "failed")):
        copier.add({"train.seed": seed}, state=state)
    for seed, score in ((1, 1.0), (2, 3.0), (2, 9.0)):
        copier.add({"train.seed": seed}, score)
    catalog = Catalog(lab.workspace)
    table = Table(Rows(catalog))
    lines = table.lines(catalog.entries, fold="seeds")
    assert [(table.describe_size(line), table.value(line, "score")) for line in lines] == [
        ("2 of 3 seeds", 2),
        ("1 run", 9),
    ]


def test_best_first_follows_the_goal_and_keeps_tasks_apart(lab, copier):
    from engines.scores import Objective

    for score in (5, 9):
        copier.add(score=score)
    copier.add(state="failed")
    for score in (7, 6):
        copier.add(score=score, task="errors", objective=Objective("loss", "min"))
    catalog = Catalog(lab.workspace)
    table = Table(Rows(catalog))
    ordered = {
        sort: [table.value(line, "score") for line in table.lines(catalog.entries, sort)]
        for sort in ("score", "-score")
    }
    assert ordered == {"score": [6, 7, 9, 5, None], "-score": [7, 6, 5, 9, None]}


def test_a_notebook_gets_flat_rows(lab, sweep):
    rows = package.load_runs(where="score > 0.5")
    assert [row["name"] for row in rows] == ["rates-4", "rates-5", "rates-6", "paced"]
    expected = {"run_id": sweep[-1].id, "train.lr": 0.02, "score": 0.7, "final.score": 0.7, "tags": ["keep"]}
    assert expected.items() <= rows[-1].items() and rows[-1]["why"] == "A pause may help."
    assert rows[-1]["metrics.loss"] == sweep[-1].progress.metrics["loss"]
    assert not any(isinstance(value, dict) for row in rows for value in row.values())
    assert len(package.load_runs(workspace=lab.workspace.root)) == len(sweep)
    assert package.load_runs(workspace=lab.folder) == []
    with pytest.raises(LabError, match="there is no workspace at"):
        package.load_runs(workspace=lab.folder / "typo")
    with pytest.raises(LabError, match="did you mean score"):
        package.load_runs("scor > 1")


def test_a_notebook_gets_one_curve_of_a_resumed_run(lab, copier):
    stopped = copier.add(rows=[{"step": n, "time": n, "loss": "nan"} for n in (1, 2, 3)], state="stopped")
    resume = {"run": stopped.id, "checkpoint": "x", "step": 2, "score": "", "restores": [], "loses": {}}
    copier.add(score=1, rows=[{"step": 3, "time": 1, "loss": 0.5}], finishing=True, resume=resume)
    curve = package.load_metrics("best")
    assert [(row["step"], row["time"]) for row in curve] == [(1, 1), (2, 2), (3, 3)]
    assert math.isnan(curve[0]["loss"]) and curve[2]["loss"] == 0.5


def test_a_notebook_loads_no_training_library(lab, sweep):
    program = (
        "import json, lab, sys; lab.load_runs(); lab.load_metrics(); print(json.dumps(list(sys.modules)))"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", program]))
    assert not {"torch", "mlx", "gymnasium", "textual", "pandas"} & set(loaded)
