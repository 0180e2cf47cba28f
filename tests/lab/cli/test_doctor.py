"""`lab doctor --train`, on an engine of another package and on our own, and what plain `lab doctor` notes."""

import errno
import fcntl
import getpass
import os
from pathlib import Path

import pytest
from support import alive

from engines import registry
from engines.host import Host
from lab.cli import doctor
from lab.execution import self_test
from lab.system.description import anonymised

ROOT = Path(__file__).parents[3]
# Each "device" of the toy behaves in another way.
SPEC = """
    import os
    from pathlib import Path
    from engines.spec import SelfTest
    from lab_cem.spec import CemEngine

    class Toy(CemEngine):
        name, job_module = "toy", "toy_job"

        @classmethod
        def self_tests(cls, host):
            for device in os.environ["DEVICES"].split():
                config, needs = str(Path(__file__).with_name("toy.toml")), ("no_such",) * (device == "absent")
                yield SelfTest(device, config, {"env_name": device}, warmup_steps=1000, needs=needs)

    class Broken(CemEngine):
        @classmethod
        def self_tests(cls, host):
            raise RuntimeError("a slip")
"""
JOB = """
    import json, os, resource, time
    from pathlib import Path
    from engines.runtime import append_line

    def train(job):
        device = job.config["env_name"]
        job.begin()
        job.publish(device="cpu" if device == "fallback" else device)
        if device == "crash":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.abort()
        if device == "error":
            raise OSError(f"no {Path.home()}/data with {os.environ['MY_API_KEY']}")
        # A fast warm-up, a slow compilation, then 50 steps a second.
        for step, seconds in [(500, 0.1), (1000, 0.2), (1100, 60), (1200, 62), (1300, 64)]:
            append_line(job.run_dir / "metrics.jsonl", json.dumps({"step": step, "time": seconds}))
            if device == "hang" and step == 1100:
                Path(os.environ["PID_FILE"]).write_text(str(os.getpid()))
                time.sleep(600)
        while not job.stopping:
            time.sleep(0.01)
        if device == "unsaved":
            raise RuntimeError("the weights cannot be copied")
"""
ENTRY_POINTS = "[lab.engines]\ntoy = toy:Toy\nbroken = toy:Broken\ncem = lab_cem.spec:CemEngine"


@pytest.fixture
def toy(lab, monkeypatch):
    lab.write("site/toy.py", SPEC)
    lab.write("site/toy_job.py", JOB)
    lab.write("site/toy.toml", 'engine = "toy"\nenv_name = "toy"')
    lab.write("site/toy-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1")
    lab.write("site/toy-1.dist-info/entry_points.txt", ENTRY_POINTS)
    monkeypatch.setenv("PYTHONPATH", f"{lab.folder / 'site'}{os.pathsep}{ROOT / 'examples/own_engine'}")
    monkeypatch.setenv("HOME", "/home/ada.lovelace")
    monkeypatch.setenv("MY_API_KEY", "hunter2hunter2")
    monkeypatch.setenv("PID_FILE", str(lab.folder / "pid"))
    return lambda devices: monkeypatch.setenv("DEVICES", devices)


def test_each_failure_has_its_cause_and_stops_no_other(lab, toy):
    toy("crash error fallback unsaved absent good")
    report = lab.json("doctor", "--train", "--engine=broken", "--engine=cem", "--engine=toy", code=1)
    broken, cem, crash, error, fallback, unsaved, absent, good = trainings = report["trainings"]
    states = ["failed", "skipped", *["failed"] * 4, "skipped", "ok"]
    assert (report["ok"], [training["state"] for training in trainings]) == (False, states)
    assert (broken["reason"], cem["reason"]) == ("RuntimeError: a slip", "it has no self-test")
    assert "SIGABRT" in crash["reason"] and any("toy_job.py" in line for line in crash["log"])
    assert error["reason"] == "OSError: no ~/data with <MY_API_KEY>"
    assert (fallback["reason"], fallback["sps"]) == ("it trained on the cpu, not the fallback", None)
    assert unsaved["reason"] == "RuntimeError: the weights cannot be copied"
    assert absent["reason"] == "not installed: no_such"
    assert (good["sps"], good["timed_steps"], good["device_used"]) == (50, [1100, 1300], "good")
    assert not any(private in str(report) for private in ("lovelace", "hunter2", str(ROOT)))
    assert not lab.workspace.root.exists()


def test_the_text_has_the_machine_and_the_speed(lab, toy):
    toy("good")
    lines = [line.split() for line in lab("doctor", "--train", "--engine=toy").stdout.splitlines()]
    assert {"system", "processor", "devices", "versions"} <= {line[0] for line in lines if line}
    assert lines[-1] == ["ok", "toy", "good", "toy", "50", "steps/s"]


@pytest.mark.slow
def test_a_hung_engine_is_ended(lab, toy):
    toy("hang good")
    hung, good = lab.json("doctor", "--train", "--engine=toy", "--timeout=5", code=1)["trainings"]
    assert hung["reason"].startswith("no progress for 5 s after step 1,100") and good["state"] == "ok"
    assert not alive(int((lab.folder / "pid").read_text()))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "update_count"),
    [
        pytest.param("td3", "updates", marks=pytest.mark.needs("torch")),
        pytest.param("dreamer", "updates", marks=pytest.mark.needs("torch")),
        pytest.param("puffer", "epoch", marks=pytest.mark.needs("torch", "pufferlib", "numba")),
        pytest.param("mlx", "n_updates", marks=pytest.mark.needs("mlx")),
    ],
)
def test_our_engines_are_timed_while_they_update(lab, monkeypatch, engine, update_count):
    timed, train = [], self_test._train

    async def recording(*arguments):
        timed.append(await train(*arguments))
        return timed[-1]

    monkeypatch.setattr(self_test, "_train", recording)
    on_cpu = next(self_test.outcomes(engine, seconds=0.5, timeout=300))
    assert (on_cpu.state, on_cpu.device_used) == ("ok", "cpu"), on_cpu
    counts = [row[update_count] for row in timed[0]]
    assert 0 < counts[0] < counts[-1] and counts == sorted(set(counts))
    assert list(lab.folder.iterdir()) == []


def test_every_device_of_the_machine_is_tried(lab, monkeypatch):
    monkeypatch.setattr("engines.common.devices.present_devices", lambda: ("cpu", "mps"))
    for name in ("dreamer", "puffer", "td3"):
        tests = registry.load(name).self_tests(Host(lab.folder))
        assert [(test.device, test.values["train.device"]) for test in tests] == [("cpu",) * 2, ("mps",) * 2]


def test_names_and_logins_are_taken_out(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr("platform.node", lambda: "node7.example.org")
    text = "adam of ada on node7: /scratch/ada/x, torchinductor_ada, https://me:pw@proxy/"
    assert anonymised(text) == (
        "adam of <user> on <host>: /scratch/<user>/x, torchinductor_<user>, https://<login>@proxy/"
    )


def test_what_a_file_system_lacks_is_a_note(lab, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)
    (note,) = [found for found in doctor._workspace(lab.workspace) if "flock" in found.detail]
    assert (note.subject, note.remedy) == ("workspace note", "")


def test_scratch_space_is_checked_where_the_links_lead(lab):
    lab.workspace.root.mkdir()
    lab.workspace.runs.symlink_to(lab.folder / "purged")
    lab.workspace.models.symlink_to(lab.folder)
    found = {finding.subject: finding for finding in doctor._workspace(lab.workspace)}
    assert (found["runs"].remedy, found["models"].remedy) == ("mount or make that", "")


@pytest.mark.slow
@pytest.mark.needs("torch", "pufferlib", "numba")
def test_pufferlib_is_not_ready_once_a_package_of_its_trainer_is_gone(lab, monkeypatch):
    # A stand-in, so that it can be taken away after the answer has been cached.
    package = lab.write("site/rich_argparse/__init__.py", "RichHelpFormatter = None")
    monkeypatch.setenv("PYTHONPATH", str(lab.folder / "site"))

    def faults():
        return [found.detail for found in registry.load("puffer").diagnose(Host(lab.folder)) if found.remedy]

    assert faults() == []
    package.write_text("raise ModuleNotFoundError(\"No module named 'rich_argparse'\")")
    assert faults() == ["ModuleNotFoundError: No module named 'rich_argparse'"]
