"""The cache of MLX's CPU kernels, each of which it builds with a call of g++ on first use."""

from __future__ import annotations

import fcntl
import os
import platform
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

from engines.mlx_baselines.common.backend import mx
from engines.util.user_folders import USER_FOLDERS

VERSION = version("mlx")
INCLUDE = Path(mx.__file__).parent / "include"
# Every kernel starts by including this.
HEADER = "mlx/backend/cpu/compiled_preamble.h"
# MLX's own. g++ ignores a precompiled header that was made with others.
FLAGS = ("-std=c++17", "-O3", "-fPIC")
SILENT_SECONDS = 0.5


def _choose_folder() -> Path:
    """MLX's own choice is a temporary folder, which a restart empties and other users may own."""
    ours = USER_FOLDERS.user_cache_path / f"mlx-{VERSION}-{platform.machine()}"
    folder = Path(os.environ.get("MLX_CPU_CACHE_DIR") or ours)
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            os.environ["MLX_CPU_CACHE_DIR"] = str(folder)
    return folder


# Chosen on import, because MLX reads the variable for its first kernel only, and an activation can be that.
_choose_folder()


@contextmanager
def building() -> Iterator[None]:
    """Lets one process at a time build kernels, since MLX would load one that another has only half written.

    Where the file system has no `flock`, they are built without the lock.
    """
    folder, lock = _choose_folder(), None
    with suppress(OSError):
        lock = (folder / "lock").open("w")
    if lock is None:
        yield
        return
    with lock, _announced(folder):
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        with suppress(OSError, subprocess.CalledProcessError):  # kernels build without it, only slower
            _precompile_header(folder)
        yield


def _precompile_header(folder: Path) -> None:
    """Four fifths of a kernel's time go into parsing MLX's header, and the code is the same without that.

    For `#include "X"`, g++ first tries the files in a folder `X.gch` beside the source. It does not check
    which headers they came from, so ours is named after its versions and is kept alone there.
    """
    compiler = shutil.which("g++")
    if not compiler or not (INCLUDE / HEADER).exists():
        return
    target = folder / f"{HEADER}.gch" / f"{VERSION}-{Path(compiler).stat().st_mtime:.0f}"
    if target.exists():
        return
    _announce(folder)
    shutil.rmtree(target.parent, ignore_errors=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = folder / f"header-{os.getpid()}"
    try:
        command = [compiler, *FLAGS, "-w", f"-I{INCLUDE}", "-x", "c++-header", str(INCLUDE / HEADER)]
        subprocess.run([*command, "-o", str(unfinished)], check=True, capture_output=True)
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)


@contextmanager
def _announced(folder: Path) -> Iterator[None]:
    """MLX does not tell whether a kernel is missing, but files appear in the folder while it builds one."""
    before, done = folder.stat().st_mtime_ns, threading.Event()

    def watch() -> None:
        with suppress(OSError):
            while not done.wait(SILENT_SECONDS):
                if folder.stat().st_mtime_ns != before:
                    _announce(folder)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@cache
def _announce(folder: Path) -> None:
    """Once in a process."""
    print(
        f"Compiling MLX's kernels, which takes some seconds. Later runs reuse them from {folder}",
        file=sys.stderr,
    )
