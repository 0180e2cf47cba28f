import math
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from engines.common.threads import largest_product, pick_threads
from engines.runtime import Job
from lab.system import machine


@pytest.mark.parametrize(
    ("asked", "cores", "product", "workers", "threads"),
    [
        (0, 16, largest_product(256, 128), 0, 1),
        (0, 16, largest_product(512, 256), 0, 4),
        (0, 16, largest_product(256, 64, inputs=1024), 0, 2),
        (0, 16, largest_product(8, 8, convolves=True), 0, 8),
        (0, 2, largest_product(512, 256), 0, 2),
        (0, 4, largest_product(256, 256), 4, 1),
        (3, 2, largest_product(8, 8), 0, 3),
    ],
)
def test_auto_takes_the_threads_that_a_network_is_worth(monkeypatch, asked, cores, product, workers, threads):
    monkeypatch.setattr("engines.common.threads.idle_cores", lambda: 16)
    job = SimpleNamespace(config={"train": {"threads": asked}}, cores=cores)
    assert pick_threads(job, product, workers) == threads


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which cores are idle")
def test_auto_leaves_busy_cores_alone():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:2])
    spin = "import os, sys; os.sched_setaffinity(0, [{}]); print(flush=True)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", spin.format(min(allowed))], stdout=subprocess.PIPE) as busy:
        try:
            busy.stdout.readline()
            assert pick_threads(SimpleNamespace(config={"train": {"threads": 0}}, cores=2), math.inf) == 1
        finally:
            busy.kill()
            os.sched_setaffinity(0, allowed)


def test_auto_may_be_written_as_a_word(lab):
    config = lab.resolve("td3_pendulum", {"train.threads": "Auto"}, any_host=True).require_ok()
    assert config.values["train.threads"] == 0


@pytest.mark.parametrize(("parallel", "variable", "cores"), [(1, "", None), (1, "1", 1), (1000, "", 1)])
def test_a_job_has_its_share_of_the_cores(lab, monkeypatch, parallel, variable, cores):
    lab.settings(max_parallel=parallel)
    request = lab.train(lab.script()).dir / "attempts" / "1-train.json"
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert Job(request).cores == (cores or machine.cores())
