import errno
import fcntl
import os
import shutil
import subprocess
import sys

import pytest

from engines.mlx_baselines.common import kernels

TRAIN = """
import hashlib, numpy as np
from engines.mlx_baselines import A2C
weights = A2C("MlpPolicy", "CartPole-v1", seed=0, device="cpu").learn(50).policy.state_dict()
print(hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in weights.values())).hexdigest())
"""
needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="there is no g++")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MLX_CPU_CACHE_DIR", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


def put_compiler(tmp_path, monkeypatch, script):
    (tmp_path / "g++").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "g++").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


def train():
    done = subprocess.run([sys.executable, "-c", TRAIN], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr.count("Compiling MLX's kernels")


@pytest.mark.parametrize("refusal", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_kernels_are_cached_where_there_is_no_flock(folder, monkeypatch, refusal):
    def flock(*_):
        raise OSError(refusal, os.strerror(refusal))

    monkeypatch.setattr(fcntl, "flock", flock)
    with kernels.building():
        assert folder.is_dir()


def test_a_header_that_fails_to_compile_leaves_nothing_behind(folder, tmp_path, monkeypatch):
    put_compiler(tmp_path, monkeypatch, 'for output; do :; done; echo half > "$output"; exit 1')
    with kernels.building():
        assert [path.name for path in folder.rglob("*") if path.is_file()] == ["lock"]


@pytest.mark.slow
@needs_compiler
def test_a_first_run_says_that_it_compiles_and_repeats_like_any_other(
    folder, tmp_path, monkeypatch, full_path
):
    monkeypatch.setenv("PATH", full_path)
    # With -H, g++ lists the headers that it reads, and marks a precompiled one with "!".
    log = tmp_path / "headers"
    put_compiler(tmp_path, monkeypatch, f'exec {shutil.which("g++")} -H "$@" 2>> {log}')
    stale = folder / f"{kernels.HEADER}.gch" / "of another version"
    stale.parent.mkdir(parents=True)
    stale.touch()

    weights, said = train()
    built = sorted(folder.glob("*.so"))
    assert said == 1 and not stale.exists()
    assert sum(line.startswith("! ") for line in log.read_text().splitlines()) == len(built) > 0
    assert train() == (weights, 0)
    for kernel in built:
        kernel.unlink()
    assert train() == (weights, 1)
