"""Sweeps, closed keys and reasons in the editor, and the dialogs that come before queueing."""

import json

import pytest
from support import record_run

from lab.config.recipes import Recipe
from lab.scheduling import control
from lab.store import labbook


@pytest.fixture(autouse=True)
def nothing_starts(monkeypatch):
    monkeypatch.setattr("lab.scheduling.control.wake_supervisor", lambda _: None)


def typed(name, text):
    return "ctrl+f", *name, "enter", *text


def saved_run(lab, sets, **fields):
    path = "checkpoints/count.txt"
    run = record_run(lab, sets=sets, rows=[{"step": 2}], checkpoint=path, last_checkpoint=path, **fields)
    (run.dir / path).write_text("2")
    control.set_paused(lab.workspace, True)
    return run


async def test_the_editor_queues_a_named_sweep_with_a_closed_key(lab, cockpit):
    parent = record_run(lab, lab.script(), usage={"sps": 0.1})
    (parent.dir / "notes.txt").write_text("an old reason")
    async with cockpit((100, 30)) as seat:
        await seat.press("e", *typed("train.lr", "0.1,7"))
        await seat.sees("7 is outside")
        await seat.press(*typed("train.lr", "0.1,0.2"), *typed("seeds", "2"), *typed("name", "lr"))
        await seat.press(*typed("tags", "a,b"), *typed("train.pause", "2"))
        await seat.sees("valid, 4 runs (2 lr x 2 seeds), about 2:00 in all", "*train.pause")
        await seat.press("ctrl+s")
    runs = lab.runs()[1:]
    assert [(run.name, run.config()["train"]["lr"], run.config()["train"]["seed"]) for run in runs] == [
        ("lr-1", 0.1, 1),
        ("lr-2", 0.1, 2),
        ("lr-3", 0.2, 1),
        ("lr-4", 0.2, 2),
    ]
    assert {(run.group, run.labels.tags, run.why) for run in runs} == {("lr", ("a", "b"), None)}
    assert Recipe.saved_in(runs[0].dir).sets == {"train.pause": 2}


async def test_it_asks_before_many_runs_and_says_how_far_it_got(lab, cockpit, monkeypatch):
    record_run(lab, lab.script())
    async with cockpit((80, 24)) as seat:
        await seat.press("e", *typed("seeds", "10"), *typed("why", "[b]luck?"), "ctrl+s")
        await seat.sees("Queue 10 runs?", "train.seed: 1 to 10")
        await seat.press("escape")
        assert len(lab.runs()) == 1
        await seat.press("ctrl+s", "enter")
        await seat.sees("Queued 10 runs")
        assert [run.why for run in lab.runs()[1:]] == ["[b]luck?"] * 10

        def full_after_three(run, _):
            if len(lab.runs()) >= 14:
                raise OSError("no space left")

        monkeypatch.setattr("lab.store.saved_environment.save", full_after_three)
        await seat.press("3", "ctrl+s", "enter")
        await seat.sees("Only 3 of the 10 runs")


async def test_a_new_key_is_added_and_a_secret_stays_off_the_screen(lab, cockpit):
    record_run(lab, lab.script(top='environ.API_KEY = "hunter2hunter2"'))
    async with cockpit() as seat:
        await seat.press("e", *typed("environ.API_KEY", ""))
        await seat.sees("(hidden)", "environ.API_KEY = ", without="hunter2")
        await seat.press(*typed("environ.MODE", "fast"), "ctrl+s")
    assert lab.runs()[-1].config()["environ"] == {"API_KEY": "hunter2hunter2", "MODE": "fast"}


async def test_a_proposal_changes_a_closed_key_only_once_a_person_types_it(lab, cockpit):
    record_run(lab, lab.script())
    lab.write(lab.workspace.inbox, '{"train.lr": 0.5, "train.pause": 9}')
    async with cockpit() as seat:
        await seat.sees("an override cannot change this")
        await seat.press("E", *typed("train.pause", ""), "ctrl+t", "ctrl+t", "ctrl+s")
        await seat.sees("Not queued: mend train.pause")
        lab.workspace.inbox_notes.write_text("late notes")
        await seat.press("8", *typed("why", "agreed"), "ctrl+s")
    _, run = lab.runs()
    assert (run.config()["train"]["pause"], run.why) == (8, "agreed\n\nlate notes")
    assert not lab.workspace.inbox_notes.exists()


async def test_notes_show_in_the_banner_and_go_whole_with_the_run_or_the_rejection(lab, cockpit):
    record_run(lab, lab.script())
    notes = "plus d'\u00e9lan [/x]\n" + "and more " * 500 + "the end"
    lab.write(lab.workspace.inbox, '{"train.lr": 0.5}')
    async with cockpit((80, 24)) as seat:
        await seat.sees("passes every check")
        lab.workspace.inbox_notes.write_text(notes, encoding="utf-16")
        await seat.sees("why: plus d'\u00e9lan [/x] and more", "passes every check", without="the end")
        await seat.press("a")
        assert lab.runs()[-1].why == notes
        lab.write(lab.workspace.inbox, '{"train.lr": 0.9}')
        await seat.sees("0.9", "d reject")
        assert not seat.app.banner.checked.notes
        await seat.press("d", *"no", "escape")
        assert json.loads(lab.workspace.inbox.read_text())
        await seat.press("d", *"too high", "enter")
    assert labbook.read(lab.workspace)[-1].observation == "too high"


async def test_continuing_shows_the_settings_and_opens_them_in_the_editor(lab, cockpit):
    lab.script()
    best = saved_run(lab, {"train.lr": 0.5}, score=5)
    saved_run(lab, {"train.lr": 0.25}, score=1)
    async with cockpit((80, 24)) as seat:
        await seat.press("b")
        await seat.sees(f"resuming from run {best.id}", "trains: 3 steps more", "e edits")
        rows = [line.replace("\u2502", " ").split() for line in seat.text.splitlines()]
        assert ["baseline", "checkpoint's", "run", "new", "run"] in rows
        assert ["lr", "0.01", "0.5", "0.25"] in rows
        await seat.press("e", "9", "ctrl+s")
        await seat.sees("trains: 9 steps more")
        await seat.press("enter")
    run = lab.runs()[-1]
    assert (run.resume["run"], run.request.total_steps, run.request.finishing) == (best.id, 9, False)


async def test_an_edited_resume_still_finishes_its_run(lab, cockpit):
    lab.script()
    stopped = saved_run(lab, {}, state="stopped")
    (stopped.dir / "notes.txt").write_text("a hunch")
    async with cockpit() as seat:
        await seat.press("r", "e", *"7, 8")
        await seat.sees("a resume is one run", "a hunch")
        await seat.press("ctrl+r", "7", "ctrl+s")
        await seat.sees("5 steps more, up to 7")
        await seat.press("enter")
    _, run = lab.runs()
    assert (run.request.finishing, run.request.total_steps, run.why) == (True, 7, "a hunch")
