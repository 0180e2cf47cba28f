"""Mirrors runs to Weights & Biases and TensorBoard.

Each tracker tails the run's files from a process of its own, so none can harm or delay a run.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from engines.util.files import atomic_write, read_object
from lab.store.run import Run
from lab.system import processes

# Each is a config key, a package, and an extra of ours.
NAMES = ("wandb", "tensorboard")
FINISH_SECONDS, SHORT_FINISH_SECONDS = 120.0, 15.0


def is_installed(name: str) -> bool:
    found = find_spec(name)
    return found is not None and found.origin is not None  # a folder of logs may have the same name


def how_to_install(name: str) -> str:
    return f"pip install 'lab-cockpit[{name}]'"


def missing(config: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} is not installed, so nothing is mirrored to it; {how_to_install(name)}"
        for name in NAMES
        if config.get(name) and not is_installed(name)
    ]


def start(run: Run, environment: Mapping[str, str]) -> list[subprocess.Popen[bytes]]:
    """Starts those that the run's config asks for. For a run that has ended, they send what is new."""
    config, started = run.config(), []
    with suppress(OSError):
        for warning in missing(config):
            run.say(f"warning: {warning}")
        for name in NAMES:
            if config.get(name) and is_installed(name):
                log, variables = run.dir / "attempts" / f"{name}.log", {**environment, **config["environ"]}
                arguments = name, str(run.dir)
                started.append(
                    processes.spawn_detached(
                        "lab.trackers.mirror", *arguments, log=log, environment=variables
                    )
                )
    return started


def send_gif(run: Run, gif: Path) -> bool:
    """Puts a copy where the run's trackers look, if it has any."""
    config = read_object(run.dir / "config.json") or {}
    if run.imported or not any(config.get(name) and is_installed(name) for name in NAMES):
        return False
    with atomic_write(run.dir / f"{gif.stem}.gif") as scratch:
        shutil.copyfile(gif, scratch)
    if not run.active:
        start(run, os.environ)
    return True


def wait(started: list[subprocess.Popen[bytes]], short_timeout: bool) -> None:
    deadline = time.monotonic() + (SHORT_FINISH_SECONDS if short_timeout else FINISH_SECONDS)
    for tracker in started:
        with suppress(subprocess.TimeoutExpired):
            tracker.wait(max(0.0, deadline - time.monotonic()))
