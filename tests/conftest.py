import pytest
from support import Bench, eventually

from lab.scheduling import control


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
