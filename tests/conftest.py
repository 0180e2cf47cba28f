import signal
from importlib.util import find_spec

import pytest
from many_runs import Copier, write_sweep
from support import Bench, eventually, record_run

from lab.scheduling import control

# Some platforms have no wheels for these. Tests that need one are in a folder below, or marked `needs`.
ABSENT = [name for name in ("mlx", "numba", "onnxruntime", "pufferlib", "torch") if find_spec(name) is None]
FOLDER_NEEDS = {
    "dreamer": {"numba", "torch"},
    "gym": {"numba", "torch"},
    "hockey": {"numba", "torch"},
    "minimax": {"numba", "torch"},
    "mlx_baselines": {"mlx"},
    "puffer": {"numba", "pufferlib", "torch"},
    "td3": {"numba", "torch"},
    "tournament": {"numba"},
}
collect_ignore = [f"engines/{folder}" for folder, needed in FOLDER_NEEDS.items() if needed & {*ABSENT}]


def pytest_report_header():
    return [f"not installed, so their tests are left out: {', '.join(ABSENT)}"] if ABSENT else []


def pytest_runtest_setup(item):
    for name in (name for mark in item.iter_markers("needs") for name in mark.args if name in ABSENT):
        pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="session", autouse=True)
def signals_reach_children():
    """`nohup` and `&` ignore these signals. A child inherits an ignored signal, but not a handler."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def user_folders(tmp_path_factory):
    return tmp_path_factory.mktemp("user")


@pytest.fixture
def lab(tmp_path, monkeypatch, user_folders):
    bench = Bench(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAB_WORKSPACE", str(bench.workspace.root))
    monkeypatch.setenv("XDG_STATE_HOME", str(user_folders / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(user_folders / "cache"))
    yield bench
    for run in reversed(bench.runs()):
        if run.active:
            control.stop(bench.workspace, run, force=True)
    eventually(lambda: not any(control.mark_if_lost(bench.workspace, run).active for run in bench.runs()))


@pytest.fixture
def copier(lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("lab.scheduling.control.wake_supervisor", lambda _: None)
        return Copier(record_run(lab, lab.script()))


@pytest.fixture
def sweep(copier):
    return write_sweep(copier)
