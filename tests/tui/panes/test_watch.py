import psutil
import pytest
from PIL import Image
from support import eventually, flags, record_run

BLOCKS = "\u2580" * 20


async def test_it_says_why_there_is_nothing_to_watch(lab, cockpit):
    record_run(lab, lab.script())
    async with cockpit() as seat:
        await seat.press("6")
        await seat.sees("There is no checkpoint yet.")


@pytest.mark.slow
async def test_drones_fly_in_the_pane_until_it_is_left_and_a_gif_reaches_the_tracker(lab, cockpit):
    sets = {"train.total_timesteps": 65_536, "eval.final_episodes": 8, "tensorboard": True}
    lab("run", "drone_quick", *flags(sets))
    async with cockpit() as seat:
        await seat.press("6")
        await seat.sees(BLOCKS, "delivered")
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
