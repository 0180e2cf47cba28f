import os
import re

import pytest
from support import record_run

from lab.scheduling import control


@pytest.fixture
def toy(lab):
    name = lab.script()
    control.set_paused(lab.workspace, True)
    return name


def labels(document):
    return document["name"], document["group"], document["tags"], document["why"]


def test_a_named_sweep_is_a_group_with_its_reason_and_tags(lab, toy):
    flags = "--seeds", 2, "--grid", "train.lr=0.1,0.2", "--name", "lr", "--tag", "a,b", "--tag", "c"
    runs = lab.json("run", toy, *flags, "--why", "is [lr] too low?", "--detach")
    assert [labels(run) for run in runs] == [
        (f"lr-{number}", "lr", ["a", "b", "c"], "is [lr] too low?") for number in (1, 2, 3, 4)
    ]


def test_a_sweep_with_no_name_gets_a_group_of_its_own(lab, toy):
    said = [lab("run", toy, "--seeds", 2, "--detach").stdout for _ in range(2)]
    first, second = (re.search(r"`lab stop ([\w-]+)` stops them all", text)[1] for text in said)
    assert first != second
    assert [run.group for run in lab.runs()] == [first, first, second, second]


def test_a_resume_keeps_what_was_said_and_a_rerun_starts_afresh(lab, toy):
    first = record_run(lab, state="stopped", last_checkpoint="checkpoints/count.txt")
    (first.dir / "checkpoints/count.txt").write_text("1")
    (first.dir / "notes.txt").write_text("a hunch\n")
    (first.dir / "labels.json").write_text('{"name": "one", "group": "g", "tags": ["old"]}')
    control.set_paused(lab.workspace, True)
    resumed = lab.json("resume", first.id, "--tag", "new", "--detach")
    assert labels(resumed) == ("one", "g", ["old", "new"], "a hunch")
    renamed = lab.json("resume", first.id, "--group", "h", "--why", "again", "--detach")
    assert labels(renamed) == ("one", "h", ["old"], "again")
    assert labels(lab.json("rerun", first.id, "--tag", "check", "--detach")) == (None, None, ["check"], None)


def test_next_takes_the_notes_as_the_reason(lab, toy):
    lab.write(lab.workspace.inbox, '{"train": {"lr": 0.5}}')
    lab.workspace.inbox_notes.write_text("plus d'élan\n", encoding="utf-16")
    assert lab.json("run", toy, "--next", "--why", "agreed", "--detach")["why"] == "agreed\n\nplus d'élan"


def test_bad_labels_queue_nothing_and_undecodable_ones_are_kept(lab, toy):
    assert "--group" in lab("run", toy, "--group", "best", code=2).stderr
    assert "a tag is empty" in lab("run", toy, "--tag", "", code=2).stderr
    assert not lab.runs()
    word = os.fsdecode(b"caf\xe9")
    run = lab.json("run", toy, "--why", word, "--tag", word, "--group", word, "--name", word, "--detach")
    assert labels(run) == ("café", "café", ["café"], "café")
