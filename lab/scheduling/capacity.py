"""How many runs a machine holds at once, and the threads that each of them gets."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from engines.util.gpus import visible_gpus
from lab.lifecycle.resume import resume_source
from lab.scheduling.demand import Demand, GpuDemand
from lab.store import queue, usage
from lab.store.labels import ROLES
from lab.store.run import Run
from lab.store.usage import Footprint
from lab.store.workload import Workload
from lab.store.workspace import LOCAL, Workspace
from lab.system import gpu, machine
from lab.system.machine import Machine

# The part of the memory that is left to everything else, beyond what that uses now.
SPARE_MEMORY = 0.05


def slots(workspace: Workspace, on: str, like: Run | None = None) -> int:
    """How many runs such as `like` train at once when nothing else does. One, until such a run is seen."""
    if on == LOCAL and like and like.request.resume_from in ROLES:
        return 1
    if (fixed := workspace.last_valid_settings().slots(on)) is not None:
        return fixed
    if like is None:
        return 1
    here, known = _survey(workspace)
    # The environment that it was queued with is deleted when it ends, and the history forgets it in time.
    own = usage.footprint_of(like.dir)
    if own and all(seen.run_id != own.run_id for seen in known):
        known.insert(0, own)
    workload = own.workload if own else Workload.of(like)
    demand = Demand(workload, like.request.total_steps, like.request.seconds, known)
    share = usage.share_of(like.dir) if like.request.campaign else None
    return how_many(demand, share.threads if share else 1, here, like.launch.gpu_pool)


def slots_for_config(workspace: Workspace, on: str, config: Mapping[str, Any], seconds: float | None) -> int:
    """The same for runs that are not queued yet, of a valid config."""
    if on == LOCAL and resume_source(config) in ROLES:
        return 1
    if (fixed := workspace.settings().slots(on)) is not None:
        return fixed
    (here, known), train = _survey(workspace), config["train"]
    steps = None if seconds else train["total_timesteps"]
    demand = Demand(Workload.of_config(config, os.environ), steps, seconds, known)
    return how_many(demand, 1, here, visible_gpus() if train["device"] != "cpu" else [])


def _survey(workspace: Workspace) -> tuple[Machine, list[Footprint]]:
    """The machine as it would be without the workspace's runs, and all footprints."""
    here = machine.read()
    # Running runs lead the queue, which may be long.
    leading = queue.read(workspace).order[: 2 * here.cores] if workspace.internals.is_dir() else []
    live = [seen for run_id in leading if (seen := usage.footprint_of(workspace.runs / run_id))]
    return without(here, live), [*usage.history(workspace), *live]


def without(here: Machine, live: Iterable[Footprint]) -> Machine:
    held = sum(seen.memory_now for seen in live)
    return Machine(here.cores, here.memory, min(here.memory, here.available + held))


def usable_memory(here: Machine) -> float:
    return here.available - SPARE_MEMORY * here.memory


def how_many(demand: Demand, threads: int | None, here: Machine, gpus: Sequence[str]) -> int:
    if not demand.seen or demand.workload.exclusive:
        return 1
    counts = [here.cores // demand.cores(threads, here.cores), usable_memory(here) // demand.memory]
    on_gpu = demand.gpu
    if gpus and (on_gpu is None or on_gpu.memory):
        counts.append(sum(_on_one_gpu(on_gpu, name) for name in gpus))
    return max(1, int(min(counts)))


def _on_one_gpu(demand: GpuDemand | None, name: str) -> int:
    if demand is None:
        return 1
    by_memory = (1 - SPARE_MEMORY) * (gpu.total_memory(name) or 0) // demand.memory
    return max(1, int(min(by_memory, 100 // max(1.0, demand.load))))


def share_among(runs: int, demand: Demand, here: Machine, gpus: Sequence[str]) -> int | None:
    """The threads for each process of one of so many runs. None if it will have the machine to itself.

    More runs with fewer threads get through more than the reverse, so threads only fill what runs cannot.
    """
    fitting = how_many(demand, 1, here, gpus) if demand.seen or demand.workload.exclusive else here.cores
    if (at_once := min(runs, fitting)) <= 1:
        return None
    return demand.workload.threads or max(1, here.cores // at_once // demand.processes)
