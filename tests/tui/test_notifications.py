from dataclasses import replace
from itertools import pairwise

from msgspec import structs
from support import record_run

from autopilot.campaign import ASKING, Campaign, Plan
from autopilot.ledger import SEARCH, Ledger, Trial
from lab.scheduling import control
from lab.store.catalog import Catalog
from lab.store.queue import Queue
from tui import notifications
from tui.state.workspace_watcher import Snapshot


async def test_a_burst_makes_one_notification_and_old_news_none(lab, cockpit, monkeypatch):
    def snapshot(campaign):
        catalog = Catalog(lab.workspace)
        assert catalog.runs
        return Snapshot(catalog, Queue(), frozenset(), campaign=campaign)

    record_run(lab, lab.script(), score=1.0)
    control.set_paused(lab.workspace, True)
    first, second, trial, cancelled = (lab.run(lab.queue("toy")) for _ in range(4))
    lab.settings(notify="osc777")
    monkeypatch.delenv("TMUX", raising=False)
    ledger = Ledger(3, 0, 1, trials=[Trial(SEARCH, {"train.lr": 0.5}, "bolder", approved=False)])
    campaign = Campaign(lab.folder / "one", ledger, Plan(), "toy")
    snapshots = [snapshot(campaign)]
    control.stop(lab.workspace, cancelled)
    trial.request = structs.replace(trial.request, campaign="one")
    for run, state in ((first, "finished"), (second, "failed"), (trial, "finished")):
        run.state, run.started_at = state, run.created_at
        run.save()
        snapshots.append(snapshot(campaign))
    snapshots += [snapshot(replace(campaign, activity=ASKING)) for _ in range(2)]
    async with cockpit() as seat:
        written = []
        monkeypatch.setattr(seat.app._driver, "write", written.append)
        for before, after in pairwise(snapshots):
            notifications.announce(seat.app, before, after)
        await seat.until(lambda: written)
    assert written == [
        "\x1b]777;notify;lab;toy campaign asks to approve run 1: lr 0.5, bolder (campaign one), "
        "2 runs: 1 finished, 1 failed\a"
    ]
