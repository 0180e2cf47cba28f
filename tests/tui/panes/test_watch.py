import itertools

import psutil
import pytest
from PIL import Image
from support import eventually, flags, record_run

BLOCKS = "\u2580" * 20


async def test_it_says_why_there_is_nothing_to_watch(lab, cockpit):
    record_run(lab, lab.script())
    async with cockpit() as seat:
        await seat.press("6")
        await seat.sees("There is no checkpoint yet.", without="space pause")


async def test_it_has_a_legend_pause_and_speed_and_the_arrows_still_pick_the_run(lab, cockpit, monkeypatch):
    def scenes(run_id, **_):
        for frame in itertools.count():
            yield {
                "view": [0, 0, 2, 1],
                "background": "black",
                "shapes": [],
                "legend": [["disc", ["red"], f"[b] of {run_id}"]],
                "caption": f"frame {frame}",
                "seconds": 0.05,
            }

    monkeypatch.setattr("lab.analysis.evaluate.resolve_target", lambda _, run_id, *__: run_id)
    monkeypatch.setattr("lab.analysis.playback.scenes", scenes)
    monkeypatch.setattr("tui.panes.watch.DEBOUNCE_SECONDS", 0)
    lab.script()
    older, newer = (record_run(lab, sets={"train.lr": lr}, checkpoint="count.txt") for lr in (0.1, 0.2))
    async with cockpit((80, 24)) as seat:
        await seat.press("6")
        await seat.sees(f"[b] of {newer.id}", "1x", "space pause")
        await seat.press("space", "+", "+", "-")
        await seat.sees("2x  paused", "space play")
        stage = seat.app.query_one("#stage")
        held = stage.showing
        await seat.press(*"+++++")
        await seat.sees("16x  paused", without="faster")
        assert stage.showing is held
        await seat.press("space")
        await seat.until(lambda: stage.showing is not held)
        await seat.press("down")
        await seat.sees(f"[b] of {older.id}", "16x")


@pytest.mark.slow
async def test_drones_fly_in_the_pane_until_it_is_left_and_a_gif_reaches_the_tracker(lab, cockpit):
    sets = {"train.total_timesteps": 65_536, "eval.final_episodes": 8, "tensorboard": True}
    lab("run", "drone_quick", *flags(sets))
    async with cockpit() as seat:
        await seat.press("6")
        await seat.sees(BLOCKS, "delivered", "drones", "their pads")
        first = seat.app.query_one("#stage").showing
        await seat.until(lambda: seat.app.query_one("#stage").showing != first)
        (player,) = (
            child for child in psutil.Process().children() if "watch.json" in " ".join(child.cmdline())
        )
        await seat.press("1")
        await seat.until(lambda: not player.is_running())

    assert "sent it to the trackers" in lab("watch", "--gif", "drones.gif", "--episodes", 1).stdout
    with Image.open("drones.gif") as gif:
        assert gif.n_frames > 2
    events = (lab.runs()[0].dir / "tensorboard").glob
    eventually(lambda: any(b"gif/drones" in path.read_bytes() for path in events("*tfevents*")), 60)
