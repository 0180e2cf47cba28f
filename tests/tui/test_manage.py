"""Groups and marks, and what is done to several runs at once."""

import pytest
from support import eventually

from lab.scheduling import control
from lab.store import labbook


def footer(seat):
    return seat.text.rsplit("\n", 1)[1]


async def test_a_sweep_is_one_row_that_unfolds(sweep, cockpit):
    async with cockpit() as seat:
        await seat.sees("\u25b8 rates", "9 finished", "best 0.9", without="rates-1")
        await seat.press("end")
        await seat.until(lambda: "enter unfold" in footer(seat))
        await seat.press("enter")
        await seat.sees("\u25be rates", "rates-9")
        await seat.press("down", "down", "left")
        await seat.sees("\u25b8 rates", without="rates-9")
        seat.app.show_run(sweep[0].id)
        await seat.until(lambda: seat.app.runs.run.name == "rates-1")


async def test_marks_that_the_filter_hides_are_neither_compared_nor_acted_on(lab, sweep, cockpit):
    async with cockpit() as seat:
        await seat.press("A", "/", *"lr = 0.1", "enter")
        await seat.sees("3 marked, 8 marks hidden")
        assert [entry.name for entry in seat.app.browser.marked] == ["rates-7", "rates-8", "rates-9"]
        await seat.press("2")
        await seat.sees("3 seeds", without="paced")
        await seat.press("#", *"slow, bad", "enter", "escape", "u")
        await seat.sees("Runs 11", without="marked")
    assert [run.labels.tags for run in lab.runs()] == [()] * 6 + [("slow", "bad")] * 3 + [(), ("keep",)]


async def test_runs_are_tagged_renamed_and_annotated(lab, sweep, cockpit):
    async with cockpit() as seat:
        await seat.press("#", *"[b]old", "enter", "R", *"best", "enter")
        await seat.sees("could never name", "Name of")
        await seat.press(*["backspace"] * 4, *"steady", "enter", "m", *"try again", "enter")
        await seat.sees("#[b]old", "steady", "try again")
        await seat.press("end", "R", *"three rates", "enter", "M", *"in general", "enter")
        await seat.sees("\u25b8 three rates")
        lab("tag", "steady", "--add", "outside")
        await seat.sees("#outside")
    run = lab.runs()[-1]
    assert run.labels.tags == ("keep", "[b]old", "outside")
    assert (run.name, [note.text for note in run.labels.notes]) == ("steady", ["try again"])
    assert [entry.outcome for entry in labbook.read(lab.workspace)] == [f"on {run.id}", ""]


async def test_what_is_marked_is_removed_after_asking_and_the_best_is_spared(lab, sweep, cockpit):
    async with cockpit() as seat:
        await seat.press("end", "space", "D")
        await seat.sees("Remove 8 runs for good?", "is spared")
        await seat.press("escape")
        assert len(lab.runs()) == 11
        await seat.press("D", "enter")
        await seat.sees("Runs 3")
    assert [run.name for run in lab.runs()] == ["rates-4", None, "paced"]


@pytest.mark.parametrize("keys", [("down",), ("/", *"grid", "enter", "A", "escape", "home")])
async def test_a_grid_is_cancelled_by_its_row_or_by_its_marks(lab, cockpit, keys):
    control.set_paused(lab.workspace, True)
    other = lab.queue(lab.script())
    labelled = [lab.queue("toy", {"train.seed": seed}) for seed in range(3)]
    lab("tag", *labelled, "--group", "grid")
    async with cockpit() as seat:
        await seat.press(*keys, "x")
        await seat.sees("3 waiting: cancelled.")
        await seat.press("enter")
        await seat.sees("3 stopped")
    assert eventually(lambda: [run.id for run in lab.runs() if run.active] == [other])


async def test_a_run_picked_in_the_table_is_not_taken_for_its_group(lab, sweep, cockpit):
    async with cockpit() as seat:
        await seat.press("7", "s", "escape", "#", *"top", "enter")
    assert [run.name for run in lab.runs() if "top" in run.labels.tags] == ["rates-4"]


async def test_marks_follow_a_group_and_stop_nothing_else(lab, copier, sweep, cockpit):
    control.set_paused(lab.workspace, True)
    waiting = lab.queue("toy")
    async with cockpit() as seat:
        await seat.press("end", "space", "home", "x")
        await seat.sees("None of the 9 marked runs is queued or running")
        copier.add(score=0.1, group="rates")
        await seat.sees("10 marked")
    assert lab.run(waiting).active


async def test_the_footer_offers_the_keys_that_apply(lab, copier, cockpit):
    copier.add(score=1, source="self-reported", last_checkpoint="saved")
    copier.add(state="stopped", last_checkpoint="saved")
    async with cockpit((80, 24)) as seat:
        await seat.until(lambda: "r resume" in footer(seat))
        assert "x stop" not in footer(seat) and footer(seat).endswith("q quit ")
        await seat.press("down")
        await seat.sees("own 1", "own: self-reported", "8 Impact")
        assert "r resume" not in footer(seat) and "b best" in footer(seat)
        await seat.pilot.click("KeyHints", offset=(footer(seat).index("filter"), 0))
        await seat.sees("Filter the runs")
        await seat.press("escape")
        await seat.pilot.click("KeyHints", offset=(footer(seat).index("edit"), 0))
        await seat.until(lambda: "queue" in footer(seat))
        assert "quit" not in footer(seat)
