import json
import shutil

import pytest
from msgspec.structs import replace
from support import eventually, record_run

from lab.analysis import compared_text, curves, figures, series
from lab.analysis.compare import Comparison
from lab.cli.compare import compare, diff
from lab.cli.export import export
from lab.cli.ls import ls
from lab.cli.runs import show
from lab.errors import LabError

TUNED = {"train.lr": 0.4321}


def rows(first, last, score):
    return [{"step": step, "time": step - first + 1, "score": score} for step in range(first, last + 1)]


def seed(lab, number, **fields):
    return record_run(lab, sets=TUNED | {"train.seed": number}, **fields)


def resumed(lab, earlier, step, changes=(), **fields):
    """The record that `lab resume` leaves."""
    changes = dict(changes)
    sets = {f"train.{name}": earlier.config()["train"][name] for name in ("lr", "seed")}
    resume = {"run": earlier.id, "checkpoint": str(earlier.dir / "checkpoints/count.txt"), "step": step}
    return record_run(
        lab,
        sets=sets | {name: new for name, (_, new) in changes.items()},
        resume=resume | {"score": "", "restores": [], "loses": {}},
        request=replace(
            earlier.request, parent=earlier.id, resume_from=earlier.id, finishing=True, changes=changes
        ),
        **fields,
    )


def groups(*runs):
    document = Comparison(list(runs)).document()
    return [(group["runs"], group.get("interrupted", []), group["mean"]) for group in document["groups"]]


def table_of(*runs):
    comparison = Comparison(list(runs))
    table = compared_text.table(comparison, range(len(comparison.groups)), 200)
    return [[cell.text for cell in row] for row in table.cells]


def test_a_chain_of_resumes_is_one_seed_of_its_group(lab, capsys):
    lab.script()
    whole = seed(lab, 1, score=1, rows=rows(1, 9, 1))
    first = seed(lab, 2, state="stopped", score=50, rows=rows(1, 5, 10))
    second = resumed(lab, first, 3, state="lost", rows=rows(4, 7, 20))
    last = resumed(lab, second, 6, score=3, rows=rows(7, 9, 30))
    assert groups(whole, last) == [([whole.id, last.id], [], 2)]
    assert groups(first, whole, last, second) == [([whole.id, last.id], [first.id, second.id], 2)]
    assert (
        curves.load(last, ["score"])["score"].buckets[series.TOTAL].tolist() == [10] * 3 + [20] * 3 + [30] * 3
    )
    assert curves.load(last, ["score"])["score"].buckets[series.TIME].tolist() == list(range(1, 10))
    comparison = Comparison([first, whole, last])
    assert "mean and range of 2 seeds" in figures._label(comparison, comparison.groups[0])

    again = resumed(lab, first, 3, score=7)
    assert groups(whole, last, again) == [([whole.id, last.id], [], 2), ([again.id], [], 7)]

    ls()
    assert capsys.readouterr().out.count("lr 0.01 → 0.4321") == 5
    for removed in (first, second):
        shutil.rmtree(removed.dir)
    assert groups(whole, last) == [([whole.id, last.id], [], 2)]
    show(last.id)
    assert "toy; lr 0.4321, seed 2" in capsys.readouterr().out


def test_a_continuation_that_counts_from_earlier_replaces_what_it_trains_again(lab):
    lab.script()
    first = seed(lab, 1, state="stopped", rows=rows(1, 5, 10))
    follower = curves.Follower(last := resumed(lab, first, 4), ["score"])
    for written, values in (("", [10] * 4), ('{"step": 3, "score": 20}\n', [10, 10, 20])):
        (last.dir / "metrics.jsonl").write_text(written)
        while follower.read_more():
            pass
        assert follower.series["score"].buckets[series.TOTAL].tolist() == values


def test_a_resume_that_changed_a_setting_is_not_a_seed_of_the_new_setting(lab, capsys):
    lab.script()
    plain = record_run(lab, sets={"train.lr": 0.5, "train.seed": 1}, score=1)
    first = seed(lab, 2, state="stopped")
    changed = resumed(lab, first, 3, {"train.lr": (0.4321, 0.5)}, score=3)
    show(changed.id)
    assert "lr 0.01 → 0.5" in capsys.readouterr().out
    assert ["before resuming", "unset", "lr 0.4321"] in table_of(plain, changed)
    shutil.rmtree(first.dir)
    assert groups(plain, changed) == [([plain.id], [], 1), ([changed.id], [], 3)]


@pytest.mark.slow
def test_a_seed_that_was_really_stopped_and_resumed_stays_in_its_group(lab):
    sets = TUNED | {"train.total_timesteps": 60, "train.pause": 0.05}
    whole = lab.train(lab.script(), sets | {"train.seed": 1})
    stopped = lab.queue("toy", sets | {"train.seed": 2})
    eventually(lambda: (lab.workspace.runs / stopped / "metrics.jsonl").stat().st_size)
    lab("stop", stopped)
    last = lab.json("resume", stopped)["run_id"]
    (group,) = lab.json("compare", whole.id, stopped, last)["groups"]
    assert (group["runs"], group["interrupted"]) == ([whole.id, last], [stopped])
    assert curves.load(lab.run(last), ["loss"])["loss"].buckets[series.STEP].tolist() == list(range(1, 61))
    assert "lr 0.01 → 0.4321" in lab("ls").stdout.splitlines()[-1]


def test_settings_and_scores_are_not_rounded_into_others(lab, capsys):
    lab.script()
    first = record_run(lab, sets={"train.lr": 0.99999991}, score=0.9996)
    second = record_run(lab, sets={"train.lr": 0.99999992}, score=999.7)
    table = table_of(first, second)
    assert ["lr", "0.99999991", "0.99999992"] in table and ["score", "0.9996", "999.7"] in table
    diff(first.id, second.id)
    assert capsys.readouterr().out.split()[-3:] == ["train.lr", "0.99999991", "0.99999992"]


def test_thousands_of_metrics_cost_only_what_was_asked_for(lab, capsys, monkeypatch):
    many = {f"layer{number}": number for number in range(5000)}
    run = record_run(lab, lab.script(), rows=[{"step": step, **many, "score": 7} for step in (1, 2)])
    made, original = [], series.Series
    monkeypatch.setattr(series, "Series", lambda: made.append(original()) or made[-1])
    compare(run.id)
    assert [one.last for one in made] == [7]
    export(run.id, plot=lab.folder / "a.svg", metric=["layer4999"])
    assert [one.last for one in made] == [7, 4999]
    with pytest.raises(LabError, match=r"they report layer0, .{,400} and 4,9\d\d more$"):
        compare(run.id, metric="zzz")

    capsys.readouterr()
    show(run.id)
    metrics = [line.split(None, 1) for line in capsys.readouterr().out.splitlines() if line[0] == " "]
    assert len(metrics) == 41 and metrics[0] == ["score", "7"]
    assert metrics[-1][1] == f"and 4,962 more; `lab show {run.id} --json` has them all"
    show(run.id, as_json=True)
    assert len(json.loads(capsys.readouterr().out)["metrics"]) == 5002
