import inspect
from dataclasses import fields

import pytest
from made_up_campaigns import LR, MadeUp

from autopilot.campaign import Campaign, Plan, find_campaign
from autopilot.commands import autopilot
from autopilot.launch import Request
from autopilot.ledger import SEARCH, Ledger
from lab.config.recipes import Recipe
from lab.errors import LabError
from lab.scheduling import control
from tui.actions.campaign import continuing_fields, new_fields, request_from


def test_the_dialogs_take_all_that_the_command_does(tmp_path):
    flags = set(inspect.signature(autopilot).parameters) - {"detach", "headless", "as_json"}
    assert flags == {field.name for field in fields(Request)}
    shown = [*new_fields("toy", "search"), *continuing_fields(Campaign(tmp_path, Ledger(3, 0, 1), Plan()))]
    filled = request_from(
        {one.label: one.choices[-1] if one.choices else "7" for one in shown}, carry_on=True
    )
    assert [flag for flag in flags if not getattr(filled, flag)] == []


def test_a_time_needs_no_runs_and_a_target_is_a_number():
    assert [request_from(typed).runs for typed in ({"runs": ""}, {"max-time": "8h"})] == [30, None]
    assert request_from({}, carry_on=True).runs is None
    assert request_from({"target": "-0.5"}).target == -0.5
    with pytest.raises(LabError, match="--target is high; give a score"):
        request_from({"target": "high"})


@pytest.fixture
def made(lab, copier, monkeypatch):
    monkeypatch.setattr("autopilot.report.next_steps.search_ideas", lambda _: [])
    return MadeUp(lab, copier)


async def test_trials_are_marks_that_lead_to_their_runs(made, cockpit):
    made.confirmed().add(SEARCH, {LR: 0.7, "train.password": "hunter2"}, error="NaN loss")
    made.campaign.save()
    async with cockpit() as seat:
        await seat.press("5")
        await seat.sees("score by time, search's best 0.95", "\u25b2 finalist", "x failed", "best so far")
        # Each trial, and its key in the legend.
        assert [seat.text.count(mark) for mark in "\u25c6\u25b2\u25bc"] == [2, 5, 5]
        await seat.press("tab", "w")
        await seat.sees("score by run")
        await seat.press("left")
        await seat.sees("trial 11 search: failed", "lr 0.7, password ***")
        await seat.press("left", "left")
        await seat.sees("trial 9 finalist: 0.89")
        await seat.press("enter")
        await seat.until(lambda: seat.app.lines.current.leader.id == made.ledger.trials[8].run_id)


async def test_the_report_is_shown_until_the_campaign_goes_on(made, cockpit):
    made.confirmed(reason="[/red] [bold]kept\x1b[2J").write()
    made.campaign.say("the log's line")
    async with cockpit(size=(80, 24)) as seat:
        await seat.press("5")
        await seat.sees("The result is confirmed", without="best so far")
        await seat.press(*"." * 5)
        await seat.sees("Every trial", "[/red] [bold]kept")
        await seat.press(",", ",")
        await seat.sees("Best so far", "score by time")
        await seat.press("v")
        await seat.sees("the log's line", "best so far", "champion score 0.9")
        await seat.press("v", "home")
        await seat.sees("The result is confirmed")
        made.campaign.state = "running"
        made.campaign.save()
        await seat.sees("the log's line", without="v view")


@pytest.mark.slow
async def test_a_thousand_trials_add_no_widgets_and_can_be_read_to_the_end(made, cockpit):
    made.night(1000).write()
    async with cockpit() as seat:
        await seat.press("5")
        await seat.sees("The result is", "best so far")
        assert len(seat.app.pane.report.report.lines) > 1000 and len(seat.app.pane.query("*")) < 10
        await seat.press("end")
        await seat.sees("What to try next")


@pytest.mark.slow
async def test_a_mistake_stays_in_the_dialog_and_every_field_reaches_the_campaign(lab, cockpit):
    lab.script()
    control.set_paused(lab.workspace, True)
    async with cockpit(size=(80, 24)) as seat:
        await seat.press("5", "n", "enter", "enter")
        await seat.sees("config", "wandb", "The whole budget")
        await seat.press("9", "down", *"soon", "down", "down", "2", *["down"] * 6, *"train.lr=0.2", "enter")
        await seat.sees("--max-time", "train.lr=0.2", "A limit on wall time")
        await seat.press("ctrl+u", *"2h", *["down"] * 13, "5", "down", "space", "enter")
        await seat.sees("toy by search", without="Start a campaign")
        started = find_campaign(lab.workspace, None)
        assert (started.ledger.runs, started.ledger.confirm, started.ledger.seed) == (9, 2, 5)
        assert started.plan.max_seconds == 7200 and started.has_request("ask")
        assert Recipe.saved_in(started.dir).sets == {"train.lr": 0.2}
        await seat.press("x", "enter")
        await seat.sees("stopped", "r resume")
        await seat.press("r")
        await seat.sees("Pick up campaign", "accept-changes")
        await seat.press("2", "enter")
        await seat.sees("too far along")
        await seat.press("0", "enter")
        await seat.sees("running 1/20")
        assert find_campaign(lab.workspace, None).plan.max_seconds == 7200
    lab("campaign", "stop")


@pytest.mark.slow
async def test_a_campaign_is_started_paused_and_approved_run_by_run(lab, cockpit):
    lab.script()
    async with cockpit() as seat:
        await seat.press("p", "5")
        await seat.sees("queue paused", "n starts one")
        await seat.press("n", "enter")
        await seat.sees("Who proposes")
        await seat.press("enter", "3", "enter")
        await seat.sees("autopilot 1/3", "toy by search")
        await seat.press("g", "p")
        await seat.sees("paused 1/3", "asks before each run")
        await seat.press("p", "escape", "p", "5")
        await seat.sees("proposed lr", "autopilot 1/3 asks", "search's best 0.1")
        await seat.press("d", *"too low", "enter")
        await seat.sees("rejected by the user: too low")
        await seat.until(
            lambda: seat.app.snapshot.campaign.refusals and seat.app.snapshot.campaign.awaiting_approval
        )
        await seat.press("a")
        await seat.sees("autopilot 2/3 asks")
        await seat.press("g")
        await seat.sees("finished 3/3", "The result is unconfirmed")
    assert len(lab.runs()) == 3
