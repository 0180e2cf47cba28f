from types import SimpleNamespace

import pytest

from engines.common.threads import largest_product, pick_threads
from engines.runtime import Job
from lab.system import machine


@pytest.mark.parametrize(
    ("asked", "cores", "product", "workers", "threads"),
    [
        (0, 16, largest_product(256, 128), 0, 1),
        (0, 16, largest_product(256, 256), 0, 4),
        (0, 16, largest_product(256, 64, inputs=1024), 0, 4),
        (0, 16, largest_product(8, 8, convolves=True), 0, 8),
        (0, 2, largest_product(256, 256), 0, 2),
        (0, 4, largest_product(256, 256), 4, 1),
        (3, 2, largest_product(8, 8), 0, 3),
    ],
)
def test_auto_takes_the_threads_that_a_network_is_worth(asked, cores, product, workers, threads):
    job = SimpleNamespace(config={"train": {"threads": asked}}, cores=cores)
    assert pick_threads(job, product, workers) == threads


def test_auto_may_be_written_as_a_word(lab):
    config = lab.resolve("td3_pendulum", {"train.threads": "Auto"}, any_host=True).require_ok()
    assert config.values["train.threads"] == 0


@pytest.mark.parametrize(("parallel", "variable", "cores"), [(1, "", None), (1, "1", 1), (1000, "", 1)])
def test_a_job_has_its_share_of_the_cores(lab, monkeypatch, parallel, variable, cores):
    lab.settings(max_parallel=parallel)
    request = lab.train(lab.script()).dir / "attempts" / "1-train.json"
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert Job(request).cores == (cores or machine.cores())
