"""The rules of `max_parallel = "auto"`, given what runs were seen to use."""

import itertools
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from engines.util.files import write_json
from lab.execution.usage_meter import SILENT_READINGS, UsageMeter
from lab.scheduling import capacity
from lab.scheduling.admission import Admission, MustWait
from lab.scheduling.demand import Demand
from lab.scheduling.drafts import Draft
from lab.scheduling.plans import Plan
from lab.store import queue, usage
from lab.store.run import Run
from lab.store.run_parts import Launch, Request
from lab.store.usage import Footprint, Share
from lab.store.workload import Workload
from lab.store.workspace import LOCAL, SLURM
from lab.system import gpu, machine

GB = 1e9


class Box:
    """A machine of 16 cores and 100 GB, and runs that exist only as files."""

    def __init__(self, lab):
        self.workspace, self.numbers = lab.workspace, itertools.count()
        self.machine = machine.Machine(16, 100 * GB, 100 * GB)
        self.cards, self.running = {}, []

    def run(self, name="toy", steps=1000, campaign=None, resume_from=None, top=(), **train):
        request = Request(env_name=name, total_steps=steps, campaign=campaign, resume_from=resume_from)
        folder = self.workspace.runs / f"run-{next(self.numbers)}"
        (folder / "attempts").mkdir(parents=True)
        config = {"engine": "command", "env_name": name, "train": train, **dict(top)}
        write_json(folder / "config.json", config)
        return Run(folder, request=request, launch=Launch(gpu_pool=list(self.cards)))

    def footprint(self, run, threads=1, **measures):
        usual = {"steady": True, "cores": 1.0, "processes": 1.0, "memory": GB, "steps": 1000}
        return Footprint(run_id=run.id, workload=Workload.of(run), share=Share(threads), **usual | measures)

    def ended(self, run, **measures):
        usage.remember(self.workspace, self.footprint(run, **{"finished": True} | measures))

    def start(self, *runs):
        """The shares of those that start, and what the next waits for."""
        admission, shares = Admission(self.workspace, self.running), []
        for place, run in enumerate(runs, 1):
            try:
                shares.append(admission.admit(run, runs[place:]))
            except MustWait as reason:
                return shares, str(reason)
            self.running.append(run)
        return shares, None

    def sweep(self, count, **settings):
        return self.start(*(self.run(**settings) for _ in range(count)))

    def measure(self, run, **measures):
        usage.save_footprint(run.dir, replace(self.footprint(run, **measures), share=usage.share_of(run.dir)))


@pytest.fixture
def box(lab, monkeypatch):
    lab.settings(max_parallel="auto")
    lab.workspace.create()
    made = Box(lab)
    monkeypatch.setattr(machine, "read", lambda: made.machine)
    monkeypatch.setattr(gpu, "total_memory", lambda name: 24 * GB)
    for module in ("lab.system.gpu", "lab.execution.usage_meter"):
        monkeypatch.setattr(f"{module}.read_gpu", lambda name: made.cards[name])
    return made


@pytest.mark.parametrize(
    ("seen", "queued", "started", "threads", "waits_for"),
    [
        ({"cores": 1.1}, 20, 16, 1, "cores"),
        ({"cores": 0.2, "processes": 0.2}, 20, 16, 1, "cores"),
        ({"cores": 15.8, "threads": None}, 20, 16, 1, "cores"),
        ({"cores": 15.8, "threads": None}, 4, 4, 4, None),
        ({"cores": 15.8, "threads": None}, 1, 1, None, None),
        ({"cores": 3.9, "processes": 3.9}, 20, 4, 1, "cores"),
        ({"cores": 7.8}, 20, 2, 8, "cores"),
        ({"memory": 20 * GB}, 20, 4, 4, "memory"),
        ({"memory": 200 * GB}, 20, 1, None, "memory"),
    ],
    ids=[
        *("one thread", "crowded out", "takes every core", "a small sweep", "alone", "workers"),
        *("threads of its own", "large", "too large"),
    ],
)
def test_a_sweep_fills_the_machine(box, seen, queued, started, threads, waits_for):
    box.ended(box.run(), **seen)
    shares, reason = box.sweep(queued)
    assert (shares, reason) == ([Share(threads)] * started, waits_for)


def test_a_run_that_took_every_core_is_not_crowded(box):
    box.start(first := box.run())
    box.measure(first, cores=15.5)
    assert box.sweep(1) == ([], "cores")


def test_a_large_run_is_not_passed_by_small_ones(box):
    box.ended(box.run("small"))
    box.ended(box.run("large"), memory=82 * GB)
    shares, reason = box.start(box.run("small"), box.run("large"), box.run("small"))
    assert (len(shares), reason) == (1, "memory")


def test_memory_that_a_running_run_has_yet_to_take_is_kept_for_it(box):
    box.ended(box.run(threads=1), memory=50 * GB)
    box.start(first := box.run(threads=1))
    box.measure(first, memory=GB, memory_now=GB, steps=10)
    assert box.sweep(1, threads=1) == ([], "memory")


def test_an_unseen_kind_starts_beside_others_only_with_half_the_memory_free(box):
    box.ended(box.run("known", threads=1))
    box.sweep(1, name="known", threads=1)
    box.machine = machine.Machine(16, 100 * GB, 40 * GB)
    assert box.sweep(2) == ([], "memory, as the first of its kind")
    box.machine = machine.Machine(16, 100 * GB, 90 * GB)
    shares, reason = box.sweep(2)
    assert (len(shares), reason) == (1, f"run {box.running[-1].id} to show what it needs")


def test_a_run_waits_for_the_one_that_it_names_but_not_for_the_best_of_another_environment(box):
    for name in ("toy", "other"):
        box.ended(box.run(name, threads=1))
    box.start(first := box.run(threads=1))
    assert box.sweep(1, resume_from=first.id, threads=1) == ([], f"run {first.id}")
    assert box.sweep(1, name="other", resume_from="best", threads=1) == ([Share(1)], None)


@pytest.mark.parametrize(
    ("pattern", "snapshot", "threads", "started", "slots"),
    [
        ("out/model.pt", False, None, 1, 1),
        ("~/model.pt", True, None, 1, 1),
        ("../model.pt", True, None, 1, 1),
        ("model-{train.seed}.pt", False, 5, 2, 16),
        ("out/model.pt", True, 5, 3, 16),
        ("{run_dir}/model.pt", False, 5, 3, 16),
    ],
)
def test_runs_that_would_save_over_each_other_take_turns(box, pattern, snapshot, threads, started, slots):
    top = {"cwd": "/project", "checkpoints": pattern, "snapshot": snapshot}
    box.ended(like := box.run(top=top))
    runs = [box.run(top=top, seed=seed) for seed in (1, 2, 2)]
    shares, reason = box.start(*runs)
    assert (shares[0].threads, len(shares)) == (threads, started)
    assert reason == (f"run {box.running[-1].id}, which saves in the same place" if len(shares) < 3 else None)
    assert capacity.slots(box.workspace, LOCAL, like) == slots


def demand(box, **settings):
    run = box.run(**settings)
    return Demand(Workload.of(run), run.request.total_steps, None, usage.history(box.workspace))


def test_sizes_scale_an_estimate_and_other_settings_do_not(box):
    box.ended(box.run(lr=0.1, buffer_size=1000, num_workers=2, env_id="A"), cores=2.0, processes=2.0)
    same = demand(box, lr=0.5, seed=7, buffer_size=1000, num_workers=2, env_id="A")
    larger = demand(box, buffer_size=10_000, num_workers=6, env_id="A")
    assert (same.cores(1, 16), larger.cores(1, 16)) == (2, 6)
    assert GB < same.memory < 1.5 * GB and 10 * GB < larger.memory < 15 * GB
    assert not demand(box, buffer_size=1000, num_workers=2, env_id="B").seen
    assert not demand(box, buffer_size=1000, num_workers=2, env_id="A", num_envs=64).seen


def test_growth_is_carried_forward_until_a_run_has_gone_all_the_way(box):
    box.ended(box.run(steps=100), steps=100, sps=1.0, growth=0.01 * GB, memory_now=GB)
    assert demand(box, steps=100).memory < 1.5 * GB
    assert demand(box, steps=1000).memory > 10 * GB
    box.ended(box.run(), memory=2 * GB, memory_now=2 * GB)
    assert 2 * GB < demand(box, steps=1000).memory < 3 * GB


def test_a_smoke_test_or_a_crash_at_start_up_says_nothing_of_a_real_run(box):
    box.ended(box.run(), steady=False, finished=False, steps=0)
    assert not demand(box, steps=10).seen
    box.ended(box.run(steps=10), steady=False, steps=10)
    assert demand(box, steps=10).seen and not demand(box, steps=10_000).seen


def test_slots(lab, box):
    like = box.run(campaign="night")
    box.ended(like, memory=10 * GB)
    assert capacity.slots(box.workspace, LOCAL, like) == 8
    # What its own runs hold is no reason to queue fewer.
    box.machine = machine.Machine(16, 100 * GB, 90 * GB)
    box.measure(other := box.run(), memory=10 * GB, memory_now=10 * GB)
    with queue.editing(box.workspace) as listed:
        listed.order = [other.id]
    assert capacity.slots(box.workspace, LOCAL, like) == 8
    assert capacity.slots(box.workspace, LOCAL, box.run(resume_from="best")) == 1
    lab.settings(max_parallel=3, slurm_max_parallel=5)
    assert [capacity.slots(box.workspace, on, like) for on in (LOCAL, SLURM)] == [3, 5]
    heir = box.run(resume_from="best")
    assert [capacity.slots(box.workspace, on, heir) for on in (LOCAL, SLURM)] == [1, 5]


def test_a_plan_counts_on_as_many_as_were_seen_to_fit(lab, box, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    draft = Draft.of_baseline(lab.workspace, lab.script()).with_option("--seeds", "40")
    plan = Plan.of(draft)
    assert plan.at_once == 1
    workload = Workload.of_config(plan.config.nested, {})
    usage.remember(lab.workspace, replace(box.footprint(box.run(), memory=20 * GB), workload=workload))
    assert Plan.of(draft).at_once == 3


def test_a_campaign_that_began_under_a_number_takes_up_sharing(box):
    box.running.append(first := box.run(campaign="night"))
    box.measure(first)
    assert box.sweep(2, campaign="night") == ([Share(1)] * 2, None)


def test_a_damaged_history_is_begun_again_and_a_long_one_keeps_what_is_rare(box):
    (box.workspace.internals / "footprints.json").write_text('[{"run_id": 3')
    box.ended(rare := box.run(), gpu_load=10.0, gpu_memory=GB)
    box.ended(other := box.run("other"))
    for _ in range(usage.KEPT_OF_A_PROGRAM + 5):
        box.ended(box.run())
    kept = [seen.run_id for seen in usage.history(box.workspace)]
    assert (kept[:2], len(kept)) == ([rare.id, other.id], usage.KEPT_OF_A_PROGRAM + 2)


@pytest.mark.parametrize(
    ("memory", "load", "foreign", "placed", "waits_for"),
    [
        (9 * GB, 10.0, 0, "0101", "a GPU"),
        (GB, 80.0, 0, "01", "a GPU"),
        (9 * GB, 10.0, 20 * GB, "11", "a GPU"),
        (0.0, 0.0, 0, "000000", None),
        (None, None, 0, "01", "a GPU of its own, as the first of its kind"),
    ],
    ids=["by memory", "by load", "another program", "never touches it", "not measured"],
)
def test_gpus_fill(box, memory, load, foreign, placed, waits_for):
    box.cards = {"0": gpu.GpuReading(0, foreign), "1": gpu.GpuReading(0, 0)}
    box.ended(box.run(), gpu_memory=memory, gpu_load=load)
    shares, reason = box.sweep(6)
    assert ("".join(share.gpu for share in shares), reason) == (placed, waits_for)
    for run in box.running:
        share = usage.share_of(run.dir)
        assert share.gpu_shared == (bool(memory) and placed.count(share.gpu) > 1)


def test_a_run_starts_even_if_other_programs_fill_every_gpu(box):
    box.cards = {"0": gpu.GpuReading(100, 23 * GB)}
    box.ended(box.run(), gpu_memory=9 * GB, gpu_load=10.0)
    assert [share.gpu for share in box.sweep(2)[0]] == ["0"]


def feed(run, meter, readings, has_rows=True, own_gpu_memory=None):
    for reading in readings:
        run.progress.steps += has_rows
        meter.add({"cpu": 100.0, "memory": GB} | reading, 1.0, own_gpu_memory, has_rows)
    return usage.footprint_of(run.dir)


def test_start_up_is_left_out_of_a_footprint_and_one_allocation_is_no_growth(box):
    meter = UsageMeter(run := box.run())
    assert not feed(run, meter, [{"cpu": 1600.0}] * 5, has_rows=False).steady
    seen = feed(run, meter, [{"cpu": 1600.0}, {}, {}, {"memory": 3 * GB}, {"memory": 3 * GB}])
    assert (seen.steady, seen.cores, seen.memory, seen.growth) == (True, 1.0, 3 * GB, 0)
    assert feed(run, meter, [{"memory": 3 * GB + 1e6 * second} for second in range(60)]).growth == 1e6


def test_a_silent_script_is_measured_in_the_end_but_not_a_job_that_compiles(box):
    meter = UsageMeter(run := box.run())
    run.progress.phase = "starting"
    assert not feed(run, meter, [{}] * 3 * SILENT_READINGS, has_rows=False).steady
    run.progress.phase = "training"
    assert feed(run, meter, [{}] * (SILENT_READINGS + 1), has_rows=False).steady


def test_a_gpu_is_measured_only_while_the_run_has_it_to_itself(box):
    box.cards = {"0": gpu.GpuReading(5, 2 * GB)}
    box.start(run := box.run())
    meter = UsageMeter(run)
    feed(run, meter, [{"gpu": 35.0, "gpu_memory": 5 * GB}] * 3)
    usage.save_share(run.dir, Share(1, "0", gpu_shared=True))
    seen = feed(run, meter, [{"gpu": 99.0, "gpu_memory": 20 * GB}] * 3)
    assert (seen.gpu_load, seen.gpu_memory) == (30, 3 * GB)
    assert feed(run, meter, [{"gpu_memory": 20 * GB}], own_gpu_memory=4 * GB).gpu_memory == 4 * GB


def test_the_driver_is_asked_only_about_the_runs_own_processes(monkeypatch):
    listed = [SimpleNamespace(pid=pid, usedGpuMemory=used) for pid, used in ((1, 5), (2, 7), (3, None))]
    library = SimpleNamespace(
        NVMLError=OSError,
        nvmlDeviceGetHandleByIndex=lambda index: index,
        nvmlDeviceGetComputeRunningProcesses=lambda _: listed,
    )
    monkeypatch.setattr(gpu, "nvml", lambda: library)
    assert [gpu.memory_of(pids, "0") for pids in ([2, 3], [9])] == [7, None]
