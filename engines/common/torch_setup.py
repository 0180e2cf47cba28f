"""Device choice, repeatability and files for jobs that use PyTorch."""

from __future__ import annotations

import argparse
import importlib
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
import torch
import torch.utils.deterministic

from engines.checkpoints import CheckpointError
from engines.common.interfaces import Floats
from engines.common.policy_files import embed
from engines.runtime import Job, JobError
from engines.util.gpus import present_devices, unusable_gpu_remedy

# Up to this width, MPS spends longer launching a layer's kernels than a CPU spends computing it.
SMALL_LAYER_UNITS = 256
# Up to this size, a CPU finishes an update in about the time that PyTorch needs to hand one to any GPU.
SMALL_PRODUCT = 5e6
# A script's saved arguments often hold paths, which are read as pure ones on any system.
_PATHS: list[Any] = [
    (kind, f"{module}.{name}")
    for kind, name in ((PurePosixPath, "PosixPath"), (PureWindowsPath, "WindowsPath"))
    for module in ("pathlib", "pathlib._local")
]


def pick_device(
    requested: str, widest_layer: float = math.inf, convolves: bool = False, product: float = math.inf
) -> str:
    """`auto` takes a GPU that works, unless the network is too small. `product` is its `largest_product`."""
    if requested != "auto":
        if requested != "cpu" and (fault := device_fault(requested)):
            raise JobError(
                f"train.device is {requested}, but {fault}; set it to auto, or install another torch"
            )
        return requested
    if product <= SMALL_PRODUCT:
        return "cpu"
    small = widest_layer <= SMALL_LAYER_UNITS and not convolves
    for device in ("cuda",) if small else ("cuda", "mps"):
        if not (fault := device_fault(device)):
            return device
        if device in present_devices():
            print(f"warning: {fault}, so this runs on the CPU; {unusable_gpu_remedy(device)}")
    return "cpu"


def has_kernels(train: dict[str, Any], device: str) -> bool:
    """Whether perceptrons are to run as compiled kernels. A user's own interpreter may lack Numba."""
    return device == "cpu" and train.get("kernels", True) and _kernels_load()


@cache
def _kernels_load() -> bool:
    try:
        importlib.import_module("engines.common.perceptron")
    except (ImportError, RuntimeError) as error:  # the second is Numba finding no folder for its cache
        print(f"running without compiled kernels, and so more slowly: {error}")
        return False
    return True


def preload_numba() -> None:
    with suppress(ImportError):
        importlib.import_module("engines.common.compiling").prepare()


def device_of(network: torch.nn.Module) -> str:
    """Where its weights are, whatever was asked for."""
    return next(network.parameters()).device.type


def array_of(tensor: torch.Tensor) -> Floats:
    """As a kernel takes it: the tensor's own memory, where that is float32 in one piece."""
    return np.ascontiguousarray(tensor.numpy(force=True), np.float32)


def flatten(parameters: Iterable[torch.Tensor]) -> torch.Tensor:
    """One tensor, of which the parameters become views."""
    parameters = list(parameters)
    flat = torch.nn.utils.parameters_to_vector(parameters).detach()
    torch.nn.utils.vector_to_parameters(flat, parameters)
    return flat


def weights_and_biases(network: torch.nn.Module) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Weights and biases as a plain list. Going through modules would take a fifth of an update."""
    parameters: list[torch.Tensor] = list(network.parameters())
    return list(zip(parameters[::2], parameters[1::2], strict=True))


def device_fault(device: str) -> str | None:
    """Why PyTorch cannot compute there. `is_available` is true even for a GPU that it has no kernels for."""
    if not _is_built_for(device):
        cause = f"it was built without {device.upper()}"
    else:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # they repeat the error
                ones = torch.ones(8, 8, device=device)
                total = (ones @ ones).sum().item()
            cause = "" if total == 8**3 else "a matrix product came out wrong"
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
    return f"torch {torch.__version__} cannot use the {device} device ({cause})" if cause else None


def _is_built_for(device: str) -> bool:
    return device == "cpu" or bool(getattr(torch.backends, device).is_built())


def try_devices(job: Job) -> dict[str, Any]:
    """The job behind `engines.common.devices`."""
    request = job.config["env"]
    faults = {device: device_fault(device) for device in request["devices"]}
    result = {"torch": torch.__version__, "faults": faults}
    # A GPU that fails under a build made for it may only be busy, so that answer is not to be cached.
    permanent = not any(fault and _is_built_for(device) for device, fault in faults.items())
    return result | ({"sources": [torch.__file__]} if permanent and request["cacheable"] else {})


def set_deterministic(enabled: bool) -> None:
    torch.backends.cudnn.deterministic = enabled
    torch.backends.cudnn.benchmark = not enabled
    # `use_deterministic_algorithms` would import PyTorch's compiler, which takes a second.
    torch.set_deterministic_debug_mode("warn" if enabled else "default")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


@contextmanager
def own_torch_random_numbers(seed: int) -> Iterator[None]:
    """For an evaluation, which must leave training's random numbers as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def write_policy(weights: dict[str, Any], config: dict[str, Any], path: Path, spaces: Any = None) -> None:
    torch.save(weights, path)
    embed(path, config, spaces)


def read_tensors(path: Path) -> Any:
    """Loads tensors, plain data and a script's arguments only, so a checkpoint can never run code."""
    try:
        with torch.serialization.safe_globals([argparse.Namespace, *_PATHS, *_numpy_safe_globals()]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise CheckpointError(
            f"{path} is damaged or holds more than tensors ({type(error).__name__}); name another checkpoint"
        ) from None


def _numpy_safe_globals() -> list[Any]:
    """People save win rates and the like beside their weights, under either major version of NumPy."""
    builders: list[Any] = [np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]]
    kinds = [np.ndarray, np.dtype, *(type(np.dtype(code)) for code in "?bhilqBHILQefd")]
    modules = ("numpy.core.multiarray", "numpy._core.multiarray")
    return [
        *kinds,
        *((builder, f"{module}.{builder.__name__}") for builder in builders for module in modules),
    ]
