"""Finds this machine's fastest valid worker, env and thread counts, in short runs that leave no trace."""

from __future__ import annotations

import asyncio
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from autopilot.ledger import MODE, STEPS
from lab.config.resolve import Config, resolve
from lab.execution.one_off_job import OneOffJob
from lab.store.workspace import Workspace
from lab.system.tail import Tail

# Short timings are noisy, so a smaller gain is not worth a change.
MIN_SPEEDUP = 1.05


@dataclass(frozen=True)
class Timing:
    changes: dict[str, Any]
    sps: float | None
    error: str | None = None


def timings(workspace: Workspace, baseline: Config, seconds: float) -> Iterator[Timing]:
    """Times the baseline, if it can run here, then variations of the fastest setting so far."""
    fastest: Timing | None = None
    tried: list[dict[str, Any]] = []
    for stage in range(len(baseline.engine.topologies()) + 1):
        kept = fastest.changes if fastest else {}
        engine = resolve(workspace, baseline.recipe.setting(kept)).engine
        for option in engine.topologies()[stage - 1] if stage else [{}]:
            changes = {
                name: value for name, value in (kept | option).items() if value != baseline.values[name]
            }
            config = resolve(workspace, baseline.recipe.setting(changes))
            if config.ok and changes not in tried:
                tried.append(changes)
                yield (timing := asyncio.run(_time(workspace, config, changes, seconds)))
                fastest = faster(fastest, timing)


def faster(fastest: Timing | None, timing: Timing) -> Timing | None:
    return (
        timing if timing.sps and (not fastest or timing.sps > MIN_SPEEDUP * (fastest.sps or 0)) else fastest
    )


async def _time(workspace: Workspace, config: Config, changes: dict[str, Any], seconds: float) -> Timing:
    longest = config.keys[STEPS].high or config.values[STEPS]
    endless = {STEPS: longest, "eval.interval": longest, MODE: "fresh"}
    config = resolve(workspace, config.recipe.setting(endless))
    rows: list[dict[str, Any]] = []
    job = OneOffJob.for_config(config, "train", ".")
    deadline = time.monotonic() + workspace.settings().startup_seconds
    async with job.running(subprocess.DEVNULL) as started:
        tail = Tail(job.scratch / "metrics.jsonl")
        while not await started.ends_within(0.25) and time.monotonic() < deadline:
            rows += tail.rows()
            if rows and rows[-1]["time"] - rows[0]["time"] >= seconds:
                break
    if len(rows) < 2 or rows[-1]["time"] <= rows[0]["time"]:
        return Timing(changes, None, job.result.get("error", "it reported no progress"))
    return Timing(changes, (rows[-1]["step"] - rows[0]["step"]) / (rows[-1]["time"] - rows[0]["time"]))
