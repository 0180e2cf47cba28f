import inspect
from dataclasses import fields

import pytest

from autopilot.campaign import Campaign, Plan, find_campaign
from autopilot.commands import autopilot
from autopilot.launch import Request
from autopilot.ledger import Ledger
from lab.config.recipes import Recipe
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


async def test_a_mistake_stays_in_the_dialog_and_every_field_reaches_the_campaign(lab, cockpit):
    lab.script()
    control.set_paused(lab.workspace, True)
    async with cockpit(size=(80, 24)) as seat:
        await seat.press("5", "n", "enter", "enter")
        await seat.sees("config", "wandb", "The whole budget")
        await seat.press("9", "down", "2", *["down"] * 5, *"soon", "down", "down", *"train.lr=0.2", "enter")
        await seat.sees("--max-time", "train.lr=0.2", "A limit on wall time")
        await seat.press("ctrl+u", *"2h", *["down"] * 7, "5", "down", "space", "enter")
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
        await seat.sees("proposed lr", "autopilot 1/3 asks", "score by run 0.1")
        await seat.press("d", *"too low", "enter")
        await seat.sees("rejected by the user: too low")
        await seat.until(
            lambda: seat.app.snapshot.campaign.refusals and seat.app.snapshot.campaign.awaiting_approval
        )
        await seat.press("a")
        await seat.sees("autopilot 2/3 asks")
        await seat.press("g")
        await seat.sees("finished 3/3", "unconfirmed")
    assert len(lab.runs()) == 3
