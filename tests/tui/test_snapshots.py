"""Each pane's text at two sizes. `UPDATE_SNAPSHOTS=1 pytest tests/tui/test_snapshots.py` rewrites them."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from many_runs import learning_curve

from autopilot.campaign import Campaign, Plan
from autopilot.ledger import BASELINE, SEARCH, Ledger, Trial
from engines.envs.hockey.scene import rink_scene

FOLDER = Path(__file__).with_name("snapshots")
# The start of a path on this machine, cut to a column of the editor.
PATH = re.compile(r"""(?<=[ "])/\w[^\u2026\n]{0,12}\u2026""")
SIZES = [(80, 24), (200, 55)]
# In this order, each from where the one before has left the cockpit.
SCREENS = {
    "live": ["1", "home"],
    "watch": ["6"],
    "ancestry": ["escape", "2"],
    "compare": ["end"],
    "table": ["7", "s"],
    "table-folded": ["f", "enter"],
    "impact": ["8"],
    "labbook": ["4"],
    "autopilot": ["5"],
    "override": ["escape", "home", "e"],
}
LABBOOK = """\
- 2026-03-14T10:04:15Z | run failed | Run 2026-03-14T100300Z (lr 0.01 \u2192 0.9) | NaN loss at step 5,000 |
- 2026-03-14T10:08:00Z | note | Rates above 0.1 diverge. | |
- 2026-03-14T10:11:15Z | run finished | Run 2026-03-14T101000Z (paced): 200k steps in 1:15 | score 0.7 |
"""


@pytest.fixture
def furnished(lab, copier, sweep, monkeypatch):
    """A workspace with something for every pane, and nothing that depends on the machine or the day."""
    monkeypatch.setenv("HOME", str(lab.folder))
    monkeypatch.setattr(
        "lab.system.gauges.MachineGauges.read", lambda _: {"machine_cpu": 40, "machine_memory": 25}
    )
    monkeypatch.setattr("tui.state.workspace_watcher.GAUGE_SECONDS", 1e9)
    monkeypatch.setattr("lab.scheduling.plans.cluster_name", lambda: None)
    scene = rink_scene(np.array([-3, 0, 0, 0, 0, 0, 3, 1, 0, 0, 0, 0, 1, 1.0]), "episode 1") | {
        "seconds": 0.2
    }
    monkeypatch.setattr("lab.analysis.evaluate.resolve_target", lambda *_: None)
    monkeypatch.setattr("lab.analysis.playback.scenes", lambda *_, **__: (scene for _ in range(10**6)))
    rows = learning_curve(0.8, 7)
    log = "".join(f"step {row['step']} score {row['score']} loss {row['loss']}\n" for row in rows)
    sets = {"train.lr": 0.005, "train.pause": 0.5}
    copier.add(sets, 0.8, rows, parent=sweep[-1].id, why="Half the rate.", log=log, checkpoint="saved")
    lab.workspace.labbook.write_text(LABBOOK, encoding="utf-8")
    ledger = Ledger(5, 0, 1, 1)
    for place, run in enumerate(sweep[:9:2]):
        changes = {"train.lr": run.config()["train"]["lr"], "train.seed": place}
        ended = {"run_id": run.id, "state": run.state, "score": run.score, "rank": [run.score, 0]}
        ledger.trials.append(Trial(SEARCH if place else BASELINE, changes if place else {}, "", **ended))
    folder = lab.workspace.root / "campaigns" / "2026-03-14T085900Z"
    folder.mkdir(parents=True)
    campaign = Campaign(folder, ledger, Plan(), "toy", sweep[0].task, "score", state="finished")
    campaign.save()
    for number, trial in enumerate(ledger.trials, 1):
        campaign.say(f"run {number}/5 {trial.run_id} finished: score {trial.score}")


def screen(seat):
    text = PATH.sub(lambda path: "." * len(path[0]), seat.text)
    return "".join(line.rstrip() + "\n" for line in text.split("\n"))


@pytest.mark.parametrize("size", SIZES, ids=lambda size: "{}x{}".format(*size))
@pytest.mark.parametrize("theme", ["dark", pytest.param("light", marks=pytest.mark.slow)])
async def test_each_pane_looks_as_it_did(furnished, cockpit, size, theme):
    async with cockpit(size) as seat:
        await seat.press(*"t" * (theme == "light"))
        for name, keys in SCREENS.items():
            path = FOLDER / "{}-{}x{}.txt".format(name, *size)
            await seat.press(*keys)
            if os.environ.get("UPDATE_SNAPSHOTS") and theme == "dark":
                await seat.pilot.pause(2)  # for what is read in threads
                path.write_text(screen(seat), encoding="utf-8")
            expected = path.read_text(encoding="utf-8")
            try:
                await seat.until(lambda: screen(seat) == expected)  # noqa: B023
            except AssertionError:
                assert screen(seat) == expected, path.name
