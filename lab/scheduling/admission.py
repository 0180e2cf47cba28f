"""Under `max_parallel = "auto"`: whether the next run can start now, and with what share of the machine.

Runs start strictly in the queue's order, so a large one is never starved by small ones behind it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from msgspec.structs import replace

from lab.scheduling import capacity
from lab.scheduling.demand import HEADROOM, Demand, GpuDemand
from lab.store import usage
from lab.store.labels import ROLES
from lab.store.run import Run
from lab.store.usage import Footprint, Share
from lab.store.workload import Workload
from lab.store.workspace import Workspace
from lab.system import gpu, machine

# A run of a kind that was never seen starts beside others only if this part of the memory is free for it.
UNSEEN_MEMORY = 0.5
BUSY_GPU = 90.0


class MustWait(Exception):
    """Says what for. The words hold no measurement, since every change to them is written and drawn."""


@dataclass
class Tenant:
    """A run that has started."""

    run: Run
    demand: Demand
    share: Share
    footprint: Footprint | None

    @property
    def is_measured(self) -> bool:
        return self.demand.seen or self.run.attempt.trained

    @property
    def memory_to_come(self) -> float:
        return max(0.0, self.demand.memory - (self.footprint.memory_now if self.footprint else 0))

    @property
    def may_use_its_gpu(self) -> bool:
        return (on_gpu := self.demand.gpu) is None or on_gpu.memory > 0

    def cores(self, machine_cores: int) -> int:
        demand, own = self.demand, self.footprint
        if own and own.steady:
            demand = Demand(own.workload, None, None, [own])
        return demand.cores(self.share.threads, machine_cores)


class Admission:
    """One look at the machine and the training runs on it. It counts those that it admits."""

    def __init__(self, workspace: Workspace, started: Sequence[Run]) -> None:
        live = {run.id: usage.footprint_of(run.dir) for run in started}
        self._here = machine.read()
        self._emptied = capacity.without(self._here, filter(None, live.values()))
        self._known = [*usage.history(workspace), *filter(None, live.values())]
        self._tenants = [
            Tenant(
                run,
                self._demand(run, live[run.id]),
                usage.share_of(run.dir) or Share(gpu=run.launch.gpu),
                live[run.id],
            )
            for run in started
        ]

    def _demand(self, run: Run, own: Footprint | None = None) -> Demand:
        workload = own.workload if own else Workload.of(run)
        return Demand(workload, run.request.total_steps, run.request.seconds, self._known)

    def admit(self, run: Run, behind: Sequence[Run]) -> Share:
        """Records and returns its share, or raises MustWait. With nothing running, any run is admitted."""
        demand = self._demand(run)
        check_order(run, [tenant.run for tenant in self._tenants])
        self._check_tenants(demand)
        threads = self._threads(run, demand, behind)
        if self._tenants:
            self._check_memory(demand)
        device = self._gpu_for(run, demand)
        # Last, since threads fill the cores when it is something else that is short.
        if self._tenants and demand.cores(threads, self._here.cores) > self._free_cores():
            raise MustWait("cores")
        neighbours = [other for other in self._tenants if device and other.share.gpu == device]
        share = Share(threads, device, any(other.may_use_its_gpu for other in neighbours))
        tenant = Tenant(run, demand, share, None)
        for other in neighbours if tenant.may_use_its_gpu else ():
            other.share = replace(other.share, gpu_shared=True)
            usage.save_share(other.run.dir, other.share)
        usage.save_share(run.dir, share)
        self._tenants.append(tenant)
        return share

    def _check_tenants(self, demand: Demand) -> None:
        for tenant in self._tenants:
            if demand.workload.collides_with(tenant.demand.workload):
                raise MustWait(f"run {tenant.run.id}, which saves in the same place")
        if unmeasured := next((tenant for tenant in self._tenants if not tenant.is_measured), None):
            raise MustWait(f"run {unmeasured.run.id} to show what it needs")

    def _free_cores(self) -> int:
        return self._here.cores - sum(tenant.cores(self._here.cores) for tenant in self._tenants)

    def _threads(self, run: Run, demand: Demand, behind: Sequence[Run]) -> int | None:
        here, gpus = self._emptied, run.launch.gpu_pool
        if campaign := run.request.campaign:
            if not demand.workload.threads and (earlier := self._campaign_share(campaign)):
                return earlier.threads
            # Its driver queues more once it knows that they fit.
            runs = 1 if run.request.resume_from in ROLES else here.cores
            return capacity.share_among(runs, demand, here, gpus)

        def may_join(other: Run) -> bool:
            collides = demand.workload.saves_at and demand.workload.collides_with(Workload.of(other))
            return not (collides or builds_on(other, run))

        company = list(takewhile(may_join, behind[: here.cores]))
        threads = capacity.share_among(len(self._tenants) + 1 + len(company), demand, here, gpus)
        if not self._tenants or demand.workload.threads:
            return threads
        return max(1, min(threads or here.cores, self._free_cores() // demand.processes))

    def _campaign_share(self, campaign: str) -> Share | None:
        """That of its earlier runs, whose times are compared with the next one's."""
        earlier = [(seen.campaign, seen.workload, seen.share) for seen in self._known]
        starting = (tenant for tenant in self._tenants if tenant.footprint is None)
        earlier += [(each.run.request.campaign, each.demand.workload, each.share) for each in starting]
        shares = (share for of, workload, share in earlier if of == campaign and not workload.threads)
        return next(filter(None, shares), None)

    def _check_memory(self, demand: Demand) -> None:
        free = capacity.usable_memory(self._here) - sum(tenant.memory_to_come for tenant in self._tenants)
        if not demand.seen and free < UNSEEN_MEMORY * self._here.memory:
            raise MustWait("memory, as the first of its kind")
        if demand.memory > free:
            raise MustWait("memory")

    def _gpu_for(self, run: Run, demand: Demand) -> str | None:
        """The least used of those that have room."""
        users = {
            name: [tenant for tenant in self._tenants if tenant.share.gpu == name and tenant.may_use_its_gpu]
            for name in run.launch.gpu_pool
        }
        readings, wanted = {name: gpu.read_gpu(name) for name in users}, demand.gpu
        ranked = sorted(users, key=lambda name: (len(users[name]), readings[name].memory or 0))
        if not ranked or (wanted and not wanted.memory):
            return next(iter(ranked), None)
        for name in ranked:
            if _fits_on_gpu(wanted, name, readings[name], users[name]):
                return name
        if any(users.values()):
            raise MustWait("a GPU" if wanted else "a GPU of its own, as the first of its kind")
        return ranked[0]  # other programs fill them, and no run's end would change that


def check_order(run: Run, started: Iterable[Run]) -> None:
    """Raises MustWait if which checkpoint a run starts from would be left to chance."""
    for other in started:
        if builds_on(run, other):
            source = run.request.resume_from
            raise MustWait(f"the runs ahead, to build on {source}" if source in ROLES else f"run {source}")
        # Or this run's first checkpoint could become the `latest` that the other starts from.
        if builds_on(other, run) and not other.launch.job_pid:
            raise MustWait(f"run {other.id} to start")


def builds_on(run: Run, other: Run) -> bool:
    """Whether `other` may yet save the checkpoint that `run` is to start from."""
    source = run.request.resume_from
    # Not by task, which changes at a run's end if its objective is guessed.
    return source == other.id or (source in ROLES and run.request.env_name == other.request.env_name)


def _fits_on_gpu(wanted: GpuDemand | None, name: str, now: gpu.GpuReading, users: Sequence[Tenant]) -> bool:
    demands = [on_gpu for tenant in users if (on_gpu := tenant.demand.gpu)]
    total = gpu.total_memory(name)
    if wanted is None or total is None or len(demands) < len(users):
        return not users
    promised = sum(each.memory for each in demands)
    # What a run holds already is in the reading.
    held = sum(_held_on_gpu(tenant, each) for tenant, each in zip(users, demands, strict=True))
    taken = promised + max(0.0, (now.memory or 0) - held)
    load = sum(each.load for each in demands) + wanted.load
    has_time = not users or (load <= 100 and (now.busy or 0) < BUSY_GPU)
    return has_time and taken + wanted.memory <= (1 - capacity.SPARE_MEMORY) * total


def _held_on_gpu(tenant: Tenant, expected: GpuDemand) -> float:
    own = tenant.footprint
    if own and own.gpu_memory is not None:
        return own.gpu_memory
    return expected.memory / HEADROOM if own and own.steady else 0.0
