"""Inspects an environment in a child process under a given interpreter, and caches the result."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from engines.util.files import read_object, write_json
from engines.util.user_folders import USER_FOLDERS

BOOT = Path(__file__).parents[1] / "boot.py"
TIMEOUT_SECONDS = 180


def ask(
    python: str, job: str, env_name: str, options: dict[str, Any], environ: dict[str, str], **further: Any
) -> dict[str, Any]:
    """The result of a `module:function` job. One that lists "sources" is cached until any of them changes."""
    config = {
        "env_name": env_name,
        "env": options,
        "environ": environ,
        "autopilot": {"save_strategy": "best"},
        **further,
    }
    names_modules = ":" in env_name or bool(further.get("wrappers"))
    cache_key = [python, job, config, os.environ.get("PYTHONPATH"), names_modules and str(Path.cwd())]
    digest = hashlib.sha256(json.dumps(cache_key, sort_keys=True).encode()).hexdigest()[:24]
    cache = USER_FOLDERS.user_cache_path / f"{digest}.json"
    cached = read_object(cache)
    if cached and cached.get("stamps") == _mtimes(cached.get("sources", [])):
        return cached
    result = _run(python, job, config)
    if "sources" in result:
        result["stamps"] = _mtimes(result["sources"])
        with suppress(OSError):
            cache.parent.mkdir(parents=True, exist_ok=True)
            write_json(cache, result)
    return result


def _mtimes(paths: list[str]) -> list[int]:
    return [Path(path).stat().st_mtime_ns if Path(path).exists() else 0 for path in paths]


def _run(python: str, job: str, config: dict[str, Any]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        request = Path(folder, "probe.json")
        module, _, kind = job.partition(":")
        write_json(
            request,
            {"kind": kind, "module": module, "config": config, "run_dir": folder, "parent": os.getpid()},
        )
        try:
            child = subprocess.run(
                [python, str(BOOT), str(request)],
                env={**os.environ, **config["environ"]},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
                start_new_session=True,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return {"error": f"{python} gave no answer: {error}"}
        last_line = child.stderr.strip().rpartition("\n")[2]
        crash = {"error": f"{python} exited with code {child.returncode}: {last_line}"}
        return read_object(request.with_suffix(".result")) or crash
