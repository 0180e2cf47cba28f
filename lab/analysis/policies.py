"""Hands a trained policy back: to a Python program, or as an ONNX file."""

from __future__ import annotations

import importlib
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from engines.checkpoints import Checkpoint, CheckpointError
from engines.common.policy_files import config_of
from engines.runtime import JobError
from lab.analysis import evaluate
from lab.errors import LabError
from lab.execution.one_off_job import OneOffJob, empty_config
from lab.store.catalog import Catalog

ONNX_PACKAGES = ("onnx", "onnxruntime", "onnxscript")


def load_policy(catalog: Catalog, target: str, task: str | None) -> Any:
    checkpoint, config = _trained(catalog, target, task)
    try:
        return importlib.import_module("engines.gym.predictor").load(checkpoint, config)
    except (CheckpointError, JobError) as error:
        raise LabError(str(error)) from None


def export_onnx(catalog: Catalog, target: str, task: str | None, path: Path) -> dict[str, Any]:
    if absent := [name for name in ONNX_PACKAGES if find_spec(name) is None]:
        install = shlex.join([sys.executable, "-m", "pip", "install", *absent])
        raise LabError(f"--onnx needs the onnx extra; run `{install}`")
    if path.is_dir() or not path.parent.is_dir():
        raise LabError(f"--onnx {path} cannot be written; name a file in a folder that exists")
    checkpoint, config = _trained(catalog, target, task)
    if path.resolve() in checkpoint.files():
        raise LabError(f"--onnx {path} is the checkpoint itself; name a new file")
    arguments = {"checkpoint": str(checkpoint.path), "path": str(path.absolute())}
    return OneOffJob("engines.gym.onnx_export", "export", arguments, empty_config() | config).run(
        "the export"
    )


def _trained(catalog: Catalog, target: str, task: str | None) -> tuple[Checkpoint, dict[str, Any]]:
    run, path = evaluate.locate(catalog, target, task)
    try:
        checkpoint = Checkpoint.read(path)
    except CheckpointError as error:
        raise LabError(str(error)) from None
    if (config := config_of(checkpoint)) is None:
        raise LabError(f"{path} was not written by one of the lab's engines; load it with what wrote it")
    # A file that holds no spaces needs its environment, whose module is where the run was started.
    return checkpoint, {**config, "module_folder": config.get("module_folder") or (run and run.launch.folder)}
