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


@pytest.mark.slow
@needs_compiler
@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is Linux's")
@pytest.mark.parametrize("usable", [True, False])
def test_a_kernel_built_before_any_update_goes_to_the_cache_if_it_can(tmp_path, full_path, usable):
    script = """
from engines.mlx_baselines import PPO
import mlx.core as mx, mlx.nn as nn
mx.eval(nn.relu(mx.ones(3)))
"""
    cache, temporary = tmp_path / "cache", tmp_path / "temporary"
    temporary.mkdir()
    if not usable:
        cache.touch()
    settings = {"PATH": full_path, "XDG_CACHE_HOME": str(cache), "TMPDIR": str(temporary)}
    plain = {name: value for name, value in os.environ.items() if not name.startswith("MLX_")}
    subprocess.run([sys.executable, "-c", script], env=plain | settings, check=True)
    (kernel,) = tmp_path.rglob("*.so")
    assert kernel.is_relative_to(cache if usable else temporary)
