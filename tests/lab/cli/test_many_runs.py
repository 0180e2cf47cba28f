"""`ls`, `tag`, `note`, `stop`, `wait`, `rm` and `export` on several runs."""

import csv
import io
import os
import sys
from dataclasses import replace

import pytest
from support import SLOW, eventually, flags

from lab.errors import LabError
from lab.lifecycle import labelling
from lab.query import views
from lab.query.selection import select
from lab.scheduling import control
from lab.scheduling.submit import prepare_submission
from lab.scheduling.sweeps import submit_all
from lab.store.catalog import Catalog


def names(documents):
    return [document["name"] for document in documents]


def test_runs_are_named_by_group_tag_glob_and_condition(lab, sweep, capsys):
    def chosen(*words, where=None):
        return [entry.name for entry in select(Catalog(lab.workspace), words, where)]

    assert chosen("rates") == chosen("group:rates") == chosen("rates-*") == [run.name for run in sweep[:9]]
    assert chosen("tag:keep", "rates-[12]", "latest") == ["paced", "rates-1", "rates-2"]
    assert chosen("rates", where="lr = 0.01") == ["rates-4", "rates-5", "rates-6"]
    for word, remedy in (
        ("tag:kep", "did you mean keep"),
        ("ratess", "did you mean rates"),
        ("z*", "no run"),
    ):
        with pytest.raises(LabError, match=remedy):
            chosen(word)
    labelling.rename(lab.workspace, [sweep[-1].id], "rates")
    assert chosen("rates") == ["rates"] and "group:rates is the group" in capsys.readouterr().err


def test_ls_sorts_limits_and_shows_what_varies(lab, sweep):
    assert names(lab.json("ls", "rates", "--sort", "score", "--limit", 2)) == ["rates-4", "rates-6"]
    assert names(lab.json("ls", "--limit", 1)) == ["paced"]
    assert lab("ls", "--sort", "-lr").stdout.splitlines()[1].split()[1:4] == ["failed", "toy", "0.9"]
    header, *rows = (line.split() for line in lab("ls", "--table").stdout.splitlines())
    assert header == ["run", "name", "state", "lr", "pause", "seed", "score", "steps", "time"]
    assert rows[-1][1:] == ["paced", "finished", "0.02", "0.5", "1", "0.7", "200k", "1:15"]
    assert "did you mean loss" in lab("ls", "--columns", "lr,los", code=2).stderr


def test_ls_folds_seeds_as_compare_groups_them(lab, sweep):
    folded = lab.json("ls", "rates", "--fold", "--sort", "score")
    assert [line["values"]["train.lr"] for line in folded] == [0.01, 0.001, 0.1]
    groups = {tuple(group["runs"]): group for group in lab.json("compare", "rates")["groups"]}
    for line in folded:
        group = groups[tuple(line["runs"])]
        assert [line["score"], *line["interval"]] == pytest.approx([group["mean"], *group["interval"]])
    assert "rates" in lab("ls", "--groups").stdout.splitlines()[1]


def test_ls_shows_the_view_that_the_cockpit_remembers(lab, sweep):
    layout = views.Layout("-train.lr", added=["metrics.loss"], hidden=["time"])
    views.save(lab.workspace, views.View(filter="score > 0.5", layouts={"": layout}))
    header, *rows = (line.split() for line in lab("ls", "--view").stdout.splitlines())
    assert header[-3:] == ["score", "steps", "loss"] and len(rows) == 4 and rows[0][1] == "paced"


def test_a_spreadsheet_gets_every_digit_and_no_formula(lab, copier):
    copier.add({"train.lr": 1 / 3, "train.opt": "=SUM(A1)"}, -0.123456789, name="@cmd", why='a, "b"\n+c')
    copier.add({"train.lr": 2e-5}, tags=["x", "y"], state="failed")
    text = lab("ls", "--csv", "--columns", "train.*,score", "--columns", "why,tags").stdout
    first, second = csv.DictReader(io.StringIO(text))
    assert (float(first["train.lr"]), float(first["score"]), first["why"]) == (
        1 / 3,
        -0.123456789,
        'a, "b" +c',
    )
    assert (first["name"], first["train.opt"]) == ("'@cmd", "'=SUM(A1)")
    assert (second["score"], second["train.opt"], second["tags"]) == ("", "", "x, y")


def test_tags_names_groups_and_notes_stay_with_their_runs(lab, sweep):
    tagged = lab.json("tag", "--where", "score > 0.5", "--add", "good,fast", "--remove", "keep")
    assert [document["tags"] for document in tagged] == [["good", "fast"]] * 4
    lab("tag", "paced", "--name", "steady", "--group", "by hand")
    lab("note", "worth a second seed", "--run", "steady")
    shown = lab.json("show", "steady")
    assert (shown["group"], shown["why"]) == ("by hand", "A pause may help.")
    assert [note["text"] for note in shown["notes"]] == ["worth a second seed"]
    assert lab.json("labbook")[-1]["outcome"] == f"on {sweep[-1].id}"
    assert "a name is for one run" in lab("tag", "rates", "--name", "x", "--add", "y", code=2).stderr
    assert not any("y" in run.labels.tags for run in lab.runs())


def test_damaged_labels_are_not_written_over(lab, sweep):
    (sweep[1].dir / "labels.json").write_text('{"tags": ["keep"')
    with pytest.raises(LabError, match=r"labels\.json is damaged"):
        labelling.tag(lab.workspace, [run.id for run in sweep], ["new"], [])
    assert not any("new" in run.labels.tags for run in lab.runs())


def test_rm_and_export_take_a_selection(lab, sweep):
    exported = lab("export", "rates", "--where", "lr > 0.05", "--csv", "--metric", "final/score").stdout
    assert [row["name"] for row in csv.DictReader(io.StringIO(exported))] == ["rates-7", "rates-8", "rates-9"]
    removed = lab.json("rm", "--where", "score < 0.3", "--yes")["removed"]
    assert [removal["run_id"] for removal in removed] == [run.id for run in sweep[6:9]]
    assert len(lab.runs()) == len(sweep) - 3
    assert "name the runs" in lab("stop", code=2).stderr


@pytest.mark.slow
def test_one_command_stops_a_sweep_and_a_tag_outlasts_the_runner(lab):
    queued = lab.json("run", lab.script(), *flags(SLOW), "--seeds", 12, "--name", "many", "--detach")
    other = lab.queue("toy")
    lab.training(queued[0]["run_id"])
    lab("tag", "many-1", "--add", "watched", "--name", "first")
    assert len(lab.json("wait", "many", "--timeout", 0, code=124)) == 12
    stopped = lab.json("stop", "many")
    assert [run["state"] for run in stopped] == ["stopped"] * 12
    assert [bool(run["started_at"]) for run in stopped] == [True] + [False] * 11
    assert (stopped[0]["tags"], stopped[0]["name"]) == (["watched"], "first")
    assert lab.json("wait", other)["state"] == "finished"


@pytest.mark.slow
def test_a_campaign_is_a_group_and_stopping_it_queues_no_more(lab):
    control.set_paused(lab.workspace, False)
    campaign = lab.json("autopilot", lab.script(), *flags(SLOW), "--runs", 20, "--detach")["campaign"]
    lab.training(eventually(lab.runs)[0].id)
    assert [run["group"] for run in lab.json("stop", campaign)] == [campaign]
    eventually(lambda: lab.json("campaign")["state"] == "stopped")
    assert [run.state for run in lab.runs()] == ["stopped"]


def test_a_sweep_that_is_stopped_while_it_is_being_queued_queues_no_more(lab):
    control.set_paused(lab.workspace, True)
    catalog, config = Catalog(lab.workspace), lab.resolve(lab.script())
    for expected in (2, 6):  # a later sweep into the same group is not held back
        runs = submit_all(lab.workspace, [replace(prepare_submission(catalog, config), group="g")] * 4)
        next(runs), next(runs)
        if expected == 2:
            lab("stop", "g")
        list(runs)
        assert len(lab.runs()) == expected
    assert [run.state for run in lab.runs()] == ["stopped"] * 2 + ["queued"] * 4


def test_a_glob_of_digits_means_names_and_not_the_time_in_ids(lab, copier):
    named, other = copier.add(name="wide07"), copier.add()
    catalog = Catalog(lab.workspace)
    assert "07" in other.id and [entry.id for entry in select(catalog, ["*07*"])] == [named.id]
    assert [entry.id for entry in select(catalog, ["*T0907*"])] == [other.id]


@pytest.mark.slow
def test_a_script_whose_objective_is_guessed_keeps_its_failed_and_resumed_seeds(lab):
    source = """
        import argparse, json, os, pathlib, sys
        parser = argparse.ArgumentParser()
        parser.add_argument("--lr", type=float)
        parser.add_argument("--seed", type=int)
        given = parser.parse_args()
        print(json.dumps({"step": 1, "reward": given.lr + given.seed / 100}))
        if given.lr > 0.5 or (given.seed == 2 and not os.environ.get("MENDED")):
            sys.exit("diverged")
    """
    lab.write("train.py", source)
    command = ("--", sys.executable, "train.py", "--lr", 0.1, "--seed", 1)
    lab("run", "--name", "sw", "--grid", "train.lr=0.1,0.9", "--seeds", 2, *command, code=1)
    assert [line["scored"] for line in lab.json("ls", "--fold")] == [1, 0]
    assert lab("ls", "--table").stdout.split()[:5] == ["run", "name", "state", "lr", "seed"]
    impact = lab.json("impact", "sw")
    assert (impact["runs"], impact["failed"]) == (4, 3)
    assert "diverged" in lab("brief").stdout.partition("Known failures")[2].partition("## Re")[0]
    lab("rerun", "sw-2", "--group", "sw", env=os.environ | {"MENDED": "1"})
    compared = lab.json("compare", "sw")
    assert [len(group["runs"]) for group in compared["groups"]] == [2, 2] and compared["comparable"]
    assert (
        compared["groups"][0]["mean"] == pytest.approx(0.115) and "objective" not in compared["differences"]
    )
    lab("wait", "sw", "--where", "lr < 0.5")
