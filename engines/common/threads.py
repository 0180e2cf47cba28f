"""How many threads a network's size is worth. `benchmarks/threads.py` measures the limits here."""

from __future__ import annotations

import math

from engines.runtime import Job

# Multiply-adds of a matrix product. With fewer to each thread, waking it costs more than it saves.
PRODUCT_PER_THREAD = 4e6
MAX_THREADS = 8


def largest_product(rows: int, width: float, inputs: int = 0, convolves: bool = False) -> float:
    """The multiply-adds in a network's widest layer, for one batch. Convolutions count as endless."""
    return math.inf if convolves else rows * width * max(width, inputs)


def pick_threads(job: Job, product: float, busy_workers: int = 0) -> int:
    """`train.threads`, or where that is auto, what is worth taking of the job's cores."""
    worthwhile = min(job.cores - busy_workers, product / PRODUCT_PER_THREAD, MAX_THREADS)
    return int(job.config["train"]["threads"] or max(1, worthwhile))
