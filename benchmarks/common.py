"""What the benchmarks share: a scratch workspace, the installed command, and timing."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

LAB = str(Path(sys.executable).with_name("lab"))


@contextmanager
def scratch_workspace() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["LAB_WORKSPACE"] = folder
        # A new workspace would run several at once, and timings would then depend on the machine's size.
        Path(folder, "lab.toml").write_text("max_parallel = 1\n")
        yield Path(folder)


@contextmanager
def kept_workspace(description: str) -> Iterator[Path]:
    """A scratch workspace, or the folder given with --keep, so that its reports can be read afterwards."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder, for the workspace")
    if (keep := parser.parse_args().keep) is None:
        with scratch_workspace() as workspace:
            yield workspace
        return
    if keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
        parser.error(f"{keep} is in use; name a new folder")
    keep.mkdir(parents=True, exist_ok=True)
    os.environ["LAB_WORKSPACE"] = str(keep.absolute())
    yield keep.absolute()


def lab(*arguments: object) -> Any:
    """Runs a command with --json and returns its document."""
    done = subprocess.run([LAB, *map(str, arguments), "--json"], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"lab {' '.join(map(str, arguments))} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout)


def metric_rows(run: dict[str, Any]) -> list[dict[str, Any]]:
    return [json.loads(line) for line in Path(run["dir"], "metrics.jsonl").read_text().splitlines()]


def median_seconds(action: Callable[[], object], repeats: int = 9) -> float:
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds)


def command_seconds(*arguments: str) -> float:
    return median_seconds(lambda: subprocess.run([LAB, *arguments], capture_output=True, check=True))
