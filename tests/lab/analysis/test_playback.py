"""The stream of scenes from a real job, which any engine may bring."""

import os
import signal
import time
from contextlib import closing
from itertools import islice
from types import SimpleNamespace

import pytest
from support import alive

from lab.analysis.playback import scenes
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
