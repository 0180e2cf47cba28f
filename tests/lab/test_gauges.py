import subprocess
import sys
import time

from support import SAMPLES, needs_samples

from lab.gauges import TreeGauges
from lab.gpu import GpuReading, parse_ioreg


def test_ioreg_keys_are_matched_exactly():
    text = '{"In use system memory (driver)"=9000,"In use system memory"=40,"Device Utilization %"=7}'
    assert parse_ioreg(text) == GpuReading(7, 40)
    assert parse_ioreg('{"Renderer Utilization %"=3}') == GpuReading(None, None)


@needs_samples
def test_a_real_ioreg_listing_is_read():
    assert parse_ioreg((SAMPLES / "ioreg_sample.txt").read_text()) == GpuReading(2, 340983808)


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
        tree.communicate(b"\n")
    assert busy["memory"] > 100e6
    assert busy["cpu"] > idle["cpu"]
