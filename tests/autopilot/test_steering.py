"""Which campaign a command means, and whose proposal a watching campaign takes."""

import os
from dataclasses import asdict

import pytest
from support import eventually

from autopilot import commands
from autopilot.campaign import (
    PAUSE,
    RECORD,
    STOPPED,
    Campaign,
    Plan,
    campaign_to_continue,
    campaigns_folder,
    read_campaigns,
)
from autopilot.ledger import BASELINE, Ledger, Trial
from lab.errors import LabError
from lab.system.processes import Identity

FIRST, SECOND = "2020-01-02T030405Z", "2020-01-02T030405Z-2"


def write_campaign(lab, campaign_id, baseline, **fields):
    folder = campaigns_folder(lab.workspace) / campaign_id
    folder.mkdir(parents=True)
    campaign = Campaign(
        folder,
        Ledger(4, 0, 0, trials=[Trial(BASELINE, {}, "")]),
        Plan(),
        baseline,
        driver=asdict(Identity.own()),
        **fields,
    )
    campaign.save()
    return campaign


@pytest.mark.parametrize(
    ("name", "paused"),
    [(FIRST, 0), ("030405Z", 0), ("2", 0), ("configs/2.toml", 0), (SECOND, 1), ("Z-2", 1), ("train.py", 1)],
)
def test_a_name_steers_its_own_campaign(lab, name, paused):
    both = write_campaign(lab, FIRST, "2"), write_campaign(lab, SECOND, "train.py")
    commands.campaign("pause", name)
    assert [one.has_request(PAUSE) for one in both] == [paused == 0, paused == 1]


@pytest.mark.parametrize("name", [None, "toy", "2020"])
def test_one_of_several_is_shown_but_never_steered_on_a_guess(lab, capsys, name):
    both = [write_campaign(lab, campaign_id, "toy") for campaign_id in (FIRST, SECOND)]
    with pytest.raises(LabError, match=f"add the id.*\n  {FIRST}  toy.*\n  {SECOND}  toy"):
        commands.campaign("pause", name)
    with pytest.raises(LabError, match="add the id"):
        commands.autopilot(name, carry_on=True, detach=True)
    assert not any(one.has_request(PAUSE) for one in both)
    commands.campaign("show", name)
    assert f"this is campaign {SECOND}; also running: {FIRST} (toy)" in capsys.readouterr().out


def test_the_only_live_campaign_needs_no_name_though_a_later_one_was_stopped(lab):
    live = write_campaign(lab, FIRST, "toy")
    write_campaign(lab, SECOND, "toy", state=STOPPED)
    commands.campaign("pause")
    assert live.has_request(PAUSE)


def test_continue_asks_between_campaigns_that_ran_together_but_not_about_one_long_given_up(lab):
    older, _ = (write_campaign(lab, campaign_id, "toy", state=STOPPED) for campaign_id in (FIRST, SECOND))
    with pytest.raises(LabError, match="2 campaigns are unfinished"):
        campaign_to_continue(lab.workspace, None)
    os.utime(older.dir / RECORD, (0, 0))
    assert campaign_to_continue(lab.workspace, None).id == SECOND
    assert campaign_to_continue(lab.workspace, FIRST).id == FIRST


@pytest.mark.slow
def test_campaigns_that_share_the_inbox_take_only_their_own_proposals(lab):
    inbox, refusal = lab.workspace.inbox, lab.workspace.inbox.with_name("refusal.md")
    clients = [
        lab.spawn("autopilot", lab.script(name=name), "--runs", 2, "--proposer", "watch") for name in "ab"
    ]
    try:
        eventually(lambda: len(list(lab.workspace.internals.glob("briefed-*/briefing.json"))) == 2, 90)
        for text, reason in (
            ('{"train.lr": 0.9}', 'Add "baseline": "a" or "baseline": "b"'),
            ('{"baseline": "c"}', "No campaign waits"),
        ):
            inbox.write_text(text)
            eventually(lambda reason=reason: refusal.exists() and reason in refusal.read_text())
            assert inbox.read_text() == text
        inbox.write_text('{"baseline": "b", "train.lr": 0.5}')
        assert clients[1].wait(60) == 0
        eventually(lambda: "from the baseline `a`" in inbox.with_name("briefing.md").read_text())
        inbox.write_text('{"train.lr": 0.25}')
        assert clients[0].wait(60) == 0
    finally:
        for campaign in read_campaigns(lab.workspace):
            campaign.request("stop")
    assert [(run.request.baseline, run.score) for run in lab.runs()[2:]] == [("b", 5), ("a", 2.5)]


def test_waiting_for_a_campaign_ends_with_its_outcome_and_its_report(lab):
    lab("autopilot", lab.script(), "--runs", 3, "--confirm", 0, "--detach")
    said = lab("campaign", "wait").stdout
    (campaign,) = read_campaigns(lab.workspace)
    assert said.startswith("finished 3/3") and f"its report is {campaign.dir / 'report.html'}" in said
    lab("autopilot", "toy", "--runs", 3, "--set", "train.pause=30", "--detach")
    lab("campaign", "stop")
    assert lab.json("campaign", "wait", code=130)["state"] == STOPPED
