"""`max_parallel = "auto"` with real runners and scripts, on a machine whose size the test gives."""

import json

import pytest
from support import eventually

from lab.scheduling import capacity, control
from lab.scheduling.submit import prepare_submission, submit
from lab.store import queue, usage
from lab.store.catalog import Catalog
from lab.store.workspace import LOCAL
from lab.supervisor import Supervisor
from lab.system import machine

pytestmark = pytest.mark.slow
GB = 1e9
# Starts up until the file `go` exists, and trains until `end` or `end-SEED` does.
GATED = """
    import json, os, sys, time
    from pathlib import Path

    names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
    Path(os.environ["LAB_RUN_DIR"], "threads.json").write_text(json.dumps([*map(os.environ.get, names)]))
    while not Path("go").exists():
        time.sleep(0.02)
    ballast, step = b"x" * 200_000_000, 0
    while not step or not (Path("end").exists() or Path(f"end-{sys.argv[4]}").exists()):
        step += 1
        print(json.dumps({"step": step, "score": 1}))
        time.sleep(0.05)
    Path(os.environ["LAB_CHECKPOINT_DIR"], "saved.txt").write_text(os.environ["LAB_RESUME_FROM"])
"""


class Scene:
    """Supervises in this process, where the machine's size can be given."""

    def __init__(self, lab):
        self.lab, self.supervisor = lab, Supervisor(lab.workspace)
        self.machine = machine.Machine(2, 64 * GB, 64 * GB)

    def queue(self, seed, sets=(), config="toy", campaign=None, group=None):
        config = self.lab.resolve(config, {"train.seed": seed, **dict(sets)})
        submission = prepare_submission(Catalog(self.lab.workspace), config)
        submission.campaign, submission.group = campaign, group
        return submit(self.lab.workspace, submission).id

    def signal(self, *names):
        for name in names:
            (self.lab.workspace.configs / name).touch()

    def until(self, condition):
        return eventually(lambda: (self.supervisor.scan(), condition())[1], 90)

    def waits(self, run_id, words):
        self.until(lambda: queue.read(self.lab.workspace).why_waiting(self.lab.run(run_id)) == words)

    def threads(self, run_id):
        """Once it has started: what its script found in OpenMP's, MKL's and numba's variables."""
        path = self.lab.run(run_id).dir / "threads.json"
        return json.loads(self.until(lambda: path.exists() and path.read_text()))

    def measured(self, run_id):
        return self.until(
            lambda: (seen := usage.footprint_of(self.lab.run(run_id).dir)) and seen.steady and seen
        )

    def finish(self):
        self.signal("go", "end")
        self.until(lambda: not any(run.active for run in self.lab.runs()))
        assert {run.state for run in self.lab.runs()} == {"finished"}


@pytest.fixture
def scene(lab, monkeypatch):
    for name in (*usage.THREAD_VARIABLES, "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    lab.settings(max_parallel="auto")
    lab.script(GATED)
    control.prepare(lab.workspace)
    made = Scene(lab)
    monkeypatch.setattr(machine, "read", lambda: made.machine)
    monkeypatch.setattr(machine, "cores", lambda: made.machine.cores)
    with lab.workspace.lock(control.supervisor_lock()):
        yield made


def test_the_first_of_a_kind_is_measured_after_its_start_up_and_then_the_cores_fill(lab, scene):
    first, second, third = map(scene.queue, (1, 2, 3))
    assert scene.threads(first) == ["1", None, "1"]
    scene.until(lambda: (seen := usage.footprint_of(lab.run(first).dir)) and seen.memory)
    scene.waits(second, f"waits for run {first} to show what it needs")
    scene.signal("go")
    assert scene.threads(second) == ["1", None, "1"]
    assert scene.measured(first).memory > 200e6
    scene.supervisor = Supervisor(lab.workspace)  # all that it knew is in files
    scene.waits(third, "waits for cores")
    assert "waits for cores" in lab("ls").stdout
    scene.signal("end-1")
    assert scene.threads(third) == ["1", None, "1"]
    assert lab.run(second).state == "running"
    scene.finish()
    assert "[lab] shares the machine, with 1 thread to a process" in lab.run(third).log.read_text()


def test_a_lone_run_keeps_the_machine_and_is_the_same_run_as_one_that_shares_it(lab, scene):
    scene.machine = machine.Machine(8, 64 * GB, 64 * GB)
    alone = scene.queue(1)
    assert scene.threads(alone) == [None, None, None]
    scene.signal("go")
    scene.measured(alone)
    beside = scene.queue(1)
    assert scene.threads(beside) == ["4", None, "4"]
    scene.finish()
    one, other = ((run.task, run.config(), run.provenance.code) for run in lab.runs())
    assert one == other


def test_threads_that_the_user_set_win(lab, scene, monkeypatch):
    scene.machine = machine.Machine(16, 64 * GB, 64 * GB)
    scene.signal("go", "end")
    in_config = scene.queue(1, config=lab.script(GATED, "own", 'environ = { OMP_NUM_THREADS = "3" }'))
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    in_shell = scene.queue(2)
    assert [scene.threads(in_config), scene.threads(in_shell)] == [["3", None, "3"], ["5", None, "2"]]
    scene.finish()


def test_a_run_waits_for_memory_that_other_programs_hold(lab, scene):
    scene.machine = machine.Machine(4, 4 * GB, 0.3 * GB)
    scene.signal("go")
    first, second = map(scene.queue, (1, 2))
    scene.waits(second, "waits for memory")
    assert lab.run(first).state == "running"
    scene.machine = machine.Machine(4, 64 * GB, 60 * GB)
    scene.until(lambda: lab.run(second).state == "running")
    scene.finish()


@pytest.mark.parametrize("max_parallel", ["auto", 3])
def test_a_run_on_latest_waits_for_those_ahead_and_none_passes_it(lab, scene, max_parallel):
    lab.settings(max_parallel=max_parallel)
    scene.machine = machine.Machine(8, 64 * GB, 64 * GB)
    scene.signal("go")
    first = scene.queue(1)
    heir, last = scene.queue(2, {"autopilot.resume_mode": "continue"}), scene.queue(3)
    assert scene.threads(first) == [None, None, None]
    scene.measured(first)
    scene.waits(heir, "waits for the runs ahead, to build on latest")
    assert lab.run(last).state == "queued"
    scene.finish()
    assert lab.run(heir).resume["run"] == first


def test_a_campaign_expects_company_and_its_runs_keep_one_share(lab, scene):
    scene.machine = machine.Machine(4, 64 * GB, 64 * GB)

    def slots():
        return capacity.slots(lab.workspace, LOCAL, lab.run(baseline))

    baseline = scene.queue(1, campaign="night")
    assert capacity.slots(lab.workspace, LOCAL, None) == slots() == 1
    assert scene.threads(baseline) == ["1", None, "1"]
    scene.signal("go")
    scene.until(lambda: slots() == 4)
    assert lab.run(baseline).state == "running"
    scene.finish()
    assert slots() == 4
    scene.machine = machine.Machine(4, 64 * GB, 1 * GB)  # a new campaign would now get the whole machine
    assert slots() == 1
    assert scene.threads(scene.queue(2, campaign="night")) == ["1", None, "1"]
    scene.finish()


@pytest.mark.needs("torch", "numba")
def test_the_libraries_heed_their_share(lab, scene):
    source = """
        import json, numba, torch
        print(json.dumps({"score": torch.get_num_threads(), "numba": numba.config.NUMBA_NUM_THREADS}))
    """
    run_id = scene.queue(1, config=lab.script(source, "libraries"), campaign="night")
    scene.finish()
    assert lab.run(run_id).progress.metrics == {"score": 1, "numba": 1}


def test_the_first_run_of_a_sweep_is_held_until_the_rest_are_queued(lab, scene, monkeypatch):
    monkeypatch.setattr("lab.supervisor.SWEEP_SECONDS", 1e6)
    first = scene.queue(1, group="sweep")
    scene.supervisor.scan()
    assert usage.share_of(lab.run(first).dir) is None
    scene.queue(2, group="sweep")
    assert scene.threads(first) == ["1", None, "1"]
    monkeypatch.setattr("lab.supervisor.SWEEP_SECONDS", 0)
    scene.finish()


def test_a_new_workspace_runs_a_sweep_under_a_supervisor_of_its_own(lab):
    lab("note", "this makes the workspace")
    assert lab.workspace.settings().max_parallel == "auto"
    runs = lab.json("run", lab.script(), "--seeds", 3)
    assert [run["state"] for run in runs] == ["finished"] * 3
    assert all(usage.share_of(run.dir) for run in lab.runs())
