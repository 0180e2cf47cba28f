"""A campaign on a machine that sleeps or is suspended. Only the clocks and `caffeinate` are replaced."""

import os
import sys
import time

import pytest
from support import alive, eventually

from autopilot.campaign import Campaign, Plan, campaigns_folder, find_campaign
from autopilot.driver import Driver
from autopilot.ledger import BASELINE, Ledger, Trial
from lab.store.relocation import WorkspaceHandle


def driver_for(lab, plan):
    baseline = lab.resolve(lab.script())
    lab.workspace.create()
    folder = campaigns_folder(lab.workspace) / "2020-01-02T030405Z"
    folder.mkdir(parents=True)
    baseline.recipe.save(folder)
    campaign = Campaign(folder, Ledger(4, 0, 0, trials=[Trial(BASELINE, {}, "")]), plan, "toy")
    return Driver(WorkspaceHandle(lab.workspace), campaign)


@pytest.mark.parametrize(("shift", "hours_left"), [(3, 5), (-3, 8)])
def test_the_time_limit_counts_sleep_and_gains_nothing_from_a_clock_set_back(
    lab, monkeypatch, shift, hours_left
):
    driver, wall = driver_for(lab, Plan(max_seconds=8 * 3600)), time.time
    monkeypatch.setattr("time.time", lambda: wall() + shift * 3600)
    assert round(driver._seconds_left() / 3600) == hours_left


def test_a_suspension_does_not_time_out_an_agent(lab, monkeypatch):
    script = lab.write(
        "agent.sh",
        f"""
        touch '{lab.folder}/suspended'
        while [ ! -e '{lab.folder}/resumed' ]; do sleep 0.05; done
        echo '{{"train.lr": 0.5}}' > next_config.json
        """,
    )
    driver = driver_for(lab, Plan("agent", ["sh", str(script)], retries=0))
    monotonic, readings = time.monotonic, []

    def clock():
        if (lab.folder / "suspended").exists():
            readings.append(None)
            if len(readings) == 20:
                (lab.folder / "resumed").touch()
        return monotonic() + 3600 * bool(readings)

    monkeypatch.setattr("time.monotonic", clock)
    assert [trial.changes for trial in driver.proposer.propose()] == [{"train.lr": 0.5}]


@pytest.mark.slow
def test_a_mac_stays_awake_unless_the_campaign_is_paused(lab, monkeypatch):
    held = lab.write("held", "")
    fake = lab.write("bin/caffeinate", f"#!/bin/sh\necho $3 $$ >> '{held}'\nexec sleep 120\n")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", f"{fake.parent}{os.pathsep}{os.environ['PATH']}")
    agent = f"{sys.executable} -c 'import time; time.sleep(120)'"
    driver = lab.json(
        "autopilot", lab.script(), "--runs", 2, "--agent", agent, "--max-steps", "2k", "--detach"
    )["pid"]

    def awake():
        pairs = (map(int, line.split()) for line in held.read_text().splitlines())
        return any(owner == driver and alive(pid) for owner, pid in pairs)

    try:
        eventually(lambda: find_campaign(lab.workspace, None).agent_token, 90)
        assert awake()
        lab("campaign", "pause")
        eventually(lambda: not awake())
        lab("campaign", "resume")
        eventually(awake)
    finally:
        lab("campaign", "stop")
    assert (awake(), find_campaign(lab.workspace, None).plan.max_steps) == (False, 2000)
