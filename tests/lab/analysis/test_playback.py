"""The stream of scenes from a real job, which any engine may bring."""

import os
import signal
import time
from contextlib import closing
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import alive

from engines.envs.hockey.scene import rink_scene
from lab.analysis.playback import Pace, save_gif, scenes, terminal_lines
from lab.execution.one_off_job import OneOffJob

WATCH = """
    import json, os, pathlib, subprocess, sys

    def watch(job):
        # It leaves the job's group and drops its token, so nothing ends it, and it keeps the pipe open.
        command = [sys.executable, "-c", "import time; time.sleep(600)"]
        helper = subprocess.Popen(command, env={}, start_new_session=True)
        print("no scene " * 2_000_000)
        for _ in range(5000):
            print(json.dumps({"view": "x" * 1000, "job": os.getpid(), "helper": helper.pid}))
        pathlib.Path("all printed").touch()
"""


@pytest.fixture
def playing(lab, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(lab.write("code/show.py", WATCH).parent))
    target = SimpleNamespace(
        run=None,
        config=SimpleNamespace(engine=SimpleNamespace(watch_module="show")),
        job=lambda kind, seed, **arguments: OneOffJob("", kind, arguments),
    )
    with closing(scenes(target, follow=False, live=True)) as stream:
        first = next(stream)
        yield stream, first
        os.kill(first["helper"], signal.SIGKILL)


def test_closing_ends_the_job_quietly_and_waits_for_no_helper(playing, caplog):
    stream, first = playing
    stream.close()
    assert (alive(first["job"]), alive(first["helper"]), caplog.text) == (False, True, "")


def test_a_slow_viewer_holds_the_job_back(lab, playing):
    stream, _ = playing
    for _ in islice(stream, 500):
        time.sleep(0.001)
    assert not (lab.folder / "all printed").exists()


def still(number=0, seconds=0.1):
    shapes = [["disc", "red", 0.2, [[number / 100, 0.5]]]]
    return {
        "view": [0, 0, 1, 1],
        "background": "black",
        "shapes": shapes,
        "caption": number,
        "seconds": seconds,
    }


class Clock:
    now = 0.0

    def sleep(self, seconds):
        self.now += max(seconds, 1e-6)


@pytest.mark.parametrize(("speed", "drawn"), [(0.5, 100), (1, 100), (8, 34)])
def test_speed_scales_the_time_and_passes_over_what_could_not_be_seen(speed, drawn):
    clock = Clock()
    pace = Pace(speed, clock=lambda: clock.now, sleep=clock.sleep)
    assert len(list(pace.play(map(still, range(100))))) == drawn
    assert clock.now == pytest.approx(10 / speed, abs=0.01)


def test_a_pause_reads_nothing_and_is_not_made_up_for():
    clock, read = Clock(), []

    def sleep(seconds):
        clock.sleep(seconds)
        if pace.paused:
            assert read == [0]
            pace.paused = clock.now < 60

    pace = Pace(clock=lambda: clock.now, sleep=sleep)
    played = pace.play(read.append(number) or still(number) for number in range(11))
    next(played)
    pace.paused = True
    assert [scene["caption"] for scene in played] == list(range(1, 11))
    assert clock.now == pytest.approx(61, abs=0.15)


@pytest.mark.parametrize(("width", "height"), [(80, 24), (20, 12), (5, 2)])
def test_the_legend_fits_under_the_picture_and_a_scene_needs_none(width, height):
    rink = rink_scene(np.zeros(18), players=("mine", "weak\x1b[2J"))
    for scene in (rink, still()):
        lines = ["".join(segment.text for segment in line) for line in terminal_lines(scene, width, height)]
        assert len(lines) <= height and max(map(len, lines)) <= width
        words = [word for word in " ".join(lines).split() if word.isascii()]
        assert words == (["mine", "weak", "puck"] if scene is rink and height > 2 else [])


@pytest.mark.parametrize("speed", [0.5, 4, 16])
def test_a_gif_takes_the_speed(tmp_path, speed):
    shown = ({**still(number), "caption": ""} for number in range(32))
    assert save_gif(shown, tmp_path / "play.gif", speed) == pytest.approx(3.2 / speed)
    with Image.open(tmp_path / "play.gif") as gif:
        durations = [gif.seek(frame) or gif.info["duration"] for frame in range(gif.n_frames)]
    assert sum(durations) == 3200 / speed and min(durations) >= 20


def test_a_speed_out_of_range_is_refused(lab):
    assert "--speed 0 is outside" in lab("watch", "--speed", 0, "--gif", "play.gif", code=2).stderr
