"""How many threads a network's size is worth. `benchmarks/threads.py` measures the limits here."""

from __future__ import annotations

import math
import os
import sys
import time
from pathlib import Path

from engines.runtime import Job

# Multiply-adds of a matrix product. With fewer to each thread, waking it costs more than it saves.
PRODUCT_PER_THREAD = 8e6
MAX_THREADS = 8
SAMPLE_SECONDS = 0.2


def largest_product(rows: int, width: float, inputs: int = 0, convolves: bool = False) -> float:
    """The multiply-adds in a network's widest layer, for one batch. Convolutions count as endless."""
    return math.inf if convolves else rows * width * max(width, inputs)


def pick_threads(job: Job, product: float, busy_workers: int = 0) -> int:
    """`train.threads`, or where that is auto, what is worth taking of the job's idle cores."""
    if chosen := job.config["train"]["threads"]:
        return int(chosen)
    worthwhile = min(job.cores - busy_workers, product / PRODUCT_PER_THREAD, MAX_THREADS)
    threads = int(min(worthwhile, max(1, idle_cores()))) if worthwhile >= 2 else 1
    if threads > 1:
        print(f"using {threads} threads; train.threads fixes the number")
    return threads


def idle_cores() -> float:
    """Of those that this process may use, just now. Threads that spin for a busy one are slower than one."""
    if sys.platform != "linux":
        return math.inf
    before = _idle_seconds()
    time.sleep(SAMPLE_SECONDS)
    return round((_idle_seconds() - before) / SAMPLE_SECONDS)


def _idle_seconds() -> float:
    ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    lines = map(str.split, Path("/proc/stat").read_text().splitlines())
    return sum(int(words[4]) for words in lines if words[0] in ours) / os.sysconf("SC_CLK_TCK")
