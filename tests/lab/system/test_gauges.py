import itertools
import os
import subprocess
import sys
import time

import psutil
import pytest
from support import FIXTURES

from engines.spec import Finding
from engines.util.gpus import nvml, present_devices
from lab.cli import doctor
from lab.execution.health_monitor import HealthMonitor
from lab.scheduling.slurm import node
from lab.store.run import Run
from lab.system.gauges import MachineGauges, TreeGauges
from lab.system.gpu import GpuReading, parse_ioreg, read_gpu

# One card, whose driver declines what `DECLINES` names. Under MIG it has two slices, in places 0 and 2.
NVML = """
    from types import SimpleNamespace
    class NVMLError(Exception): pass
    def answer(question, **values):
        if question in DECLINES:
            raise NVMLError("Not Supported")
        return SimpleNamespace(**values)
    nvmlInit = lambda: None
    nvmlDeviceGetCount = lambda: 1
    nvmlDeviceGetHandleByIndex = lambda index: "card"
    nvmlDeviceGetHandleByUUID = lambda uuid: "slice"
    nvmlDeviceGetUtilizationRates = lambda handle: answer("load", gpu=37)
    nvmlDeviceGetMemoryInfo = lambda handle: answer(f"{handle} memory", used=9e9 if handle == "card" else 2e9)
    nvmlDeviceGetMaxMigDeviceCount = lambda handle: answer("slices", count=3).count
    nvmlDeviceGetMigDeviceHandleByIndex = lambda card, index: answer(index, name="slice").name
"""


@pytest.fixture
def nvidia(lab, monkeypatch):
    def install(*declined):
        monkeypatch.syspath_prepend(
            lab.write("site/pynvml.py", f"    DECLINES = {(1, *declined)}{NVML}").parent
        )
        monkeypatch.delitem(sys.modules, "pynvml", raising=False)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        nvml.cache_clear()
        present_devices.cache_clear()

    yield install
    sys.modules.pop("pynvml", None)
    nvml.cache_clear()
    present_devices.cache_clear()


@pytest.mark.parametrize(
    ("declined", "reading", "shown"),
    [
        ((), GpuReading(37, 9e9), "37% busy, 9 GB in use"),
        (("card memory", "slices"), GpuReading(37, None), "37% busy"),
        (("load",), GpuReading(None, 9e9), "9 GB in use"),
        (("load", "card memory"), GpuReading(None, 4e9), "4 GB in use"),
        (("load", "card memory", "slices"), GpuReading(None, None), "n/a"),
    ],
    ids=["whole", "unified memory", "MIG", "MIG in a container", "neither"],
)
def test_whatever_nvidia_answers_is_shown_and_is_no_failure(nvidia, declined, reading, shown):
    nvidia(*declined)
    assert read_gpu() == reading
    assert doctor._gpu_gauge() == Finding("GPU gauge", shown, remedy="")


def test_a_slurm_job_reads_its_own_mig_slice(nvidia, monkeypatch):
    nvidia("load")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-5c89852c")
    assert MachineGauges(node.own_gpu()).read()["gpu_memory"] == 2e9


def test_ioreg_keys_are_matched_exactly():
    text = '{"In use system memory (driver)"=9000,"In use system memory"=40,"Device Utilization %"=7}'
    assert parse_ioreg(text) == GpuReading(7, 40)
    assert parse_ioreg('{"Renderer Utilization %"=3}') == GpuReading(None, None)


def test_a_whole_ioreg_listing_is_read():
    assert parse_ioreg((FIXTURES / "ioreg.txt").read_text()) == GpuReading(2, 340983808)


def test_a_tree_counts_its_children():
    child = "ballast = b'x' * 100_000_000; sum(range(5_000_000)); print(flush=True); input()"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    with subprocess.Popen(
        [sys.executable, "-c", parent], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as tree:
        gauges = TreeGauges(tree.pid)
        tree.stdout.readline()
        busy = gauges.read()
        time.sleep(0.2)
        idle = gauges.read()
        without_child = gauges.read(idle_pid=psutil.Process(tree.pid).children()[0].pid)
        tree.communicate(b"\n")
    assert busy["memory"] > 100e6 > without_child["memory"]
    assert busy["cpu"] > idle["cpu"]


@pytest.mark.parametrize(
    ("growth", "machine_cpu", "gpu", "names"),
    [
        (0, 90, None, []),
        (0.005, 90, None, ["growing memory"]),
        (0, 10, None, ["idle cores"]),
        (0, 10, 80, []),
    ],
)
def test_alerts_follow_minutes_of_gauges(lab, monkeypatch, growth, machine_cpu, gpu, names):
    memory = (1e9 * (1 + growth) ** second for second in itertools.count())
    monkeypatch.setattr(TreeGauges, "read", lambda *_: {"memory": next(memory)})
    monkeypatch.setattr(MachineGauges, "read", lambda _: {"machine_cpu": machine_cpu, "gpu": gpu})
    monkeypatch.setattr("lab.system.machine.cores", lambda: 16)
    monitor = HealthMonitor(Run(lab.folder), lab.resolve("drone_quick").engine, os.getpid())
    monitor.record_gauges(monitor.read_gauges(), stalled=False)
    assert monitor.alerts() == []
    for _ in range(300):
        monitor.record_gauges(monitor.read_gauges(), stalled=False)
    assert [alert.name for alert in monitor.alerts()] == names


def test_a_step_that_is_published_in_the_same_millisecond_counts(lab):
    monitor = HealthMonitor(Run(lab.folder), None, os.getpid())
    monitor.read_metrics({"first": [5, 0.117], "last": [6, 0.117]})
    assert monitor.run.progress.steps == 6
