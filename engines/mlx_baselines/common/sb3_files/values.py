"""Makes values of a pickle's descriptions: arrays, spaces, schedules and the few other things in a save."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common import schedules
from engines.mlx_baselines.common.archive import PLAIN, Unavailable
from engines.mlx_baselines.common.sb3_files.unpickling import Described

SB3 = "stable_baselines3"


def value_of(described: Any, classes: Mapping[str, Any] | None = None) -> Any:
    """`classes` has what stands for each class that may be named, by its package and name."""

    def convert(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: convert(part) for key, part in item.items()}
        if isinstance(item, (list, tuple)):
            return type(item)(map(convert, item))
        if isinstance(item, type) and issubclass(item, Described):
            if (found := (classes or {}).get(f"{_package(item)}.{item.name}")) is None:
                raise Unavailable(f"needs {item.module}.{item.name}")
            return found
        if not isinstance(item, Described):
            return item
        if (_package(item), item.name) == ("collections", "OrderedDict"):
            return convert(item.entries)
        if (_package(item), item.name) == ("collections", "deque"):
            return convert(item.items)
        return _object(item)

    return convert(described)


def _package(item: Described | type[Described]) -> str:
    return item.module.partition(".")[0]


def _object(item: Described) -> Any:
    package, arguments = _package(item), item.arguments
    if package == "numpy":
        return _from_numpy(item)
    if package in ("gym", "gymnasium"):
        return _space(item)
    if package == "torch" and item.name in ("_rebuild_tensor_v2", "_rebuild_parameter"):
        return _tensor(*arguments[:4]) if len(arguments) > 3 else value_of(arguments[0])
    if (package, item.name) == ("torch", "device"):
        return arguments[0]
    if package == SB3:
        return _from_sb3(item)
    if item.name == "getattr" and _package(arguments[0]) == SB3:  # how some Pythons pickle an Enum's member
        return arguments[1].lower()
    if package in ("", "cloudpickle"):
        return _schedule_function(item)
    raise Unavailable(f"needs {item.module}.{item.name}")


def _from_numpy(item: Described) -> Any:
    match item.name:
        case "dtype":
            dtype = np.dtype(str(item.arguments[0]))
            # An array of objects would take the file's bytes for pointers.
            if dtype.kind in "biuf":
                return dtype.newbyteorder(item.state[1])
        case "scalar":
            return np.frombuffer(item.arguments[1], _dtype(item.arguments[0])).item()
        case "_frombuffer":
            data, dtype, shape, order, *axes = item.arguments
            flat = np.frombuffer(data, _dtype(dtype)).copy()
            # Order K is for an array whose axes were moved, as an image's are.
            return flat.reshape(shape).transpose(*axes) if order == "K" else flat.reshape(shape, order=order)
        case "_reconstruct":
            _, shape, dtype, fortran, data = item.state
            dtype = _dtype(dtype)
            return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C").copy()
    raise Unavailable(f"holds a NumPy {item.name} that is not of numbers")


def _dtype(item: Described) -> Any:
    return np.dtype(_from_numpy(item).str)


def _tensor(storage: Any, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if min(offset, *shape, *strides, 0) < 0 or max(last + 1, math.prod(shape)) > len(storage):
        raise ValueError("a tensor reaches outside its data")
    return np.lib.stride_tricks.as_strided(
        storage[offset:], shape, [step * storage.itemsize for step in strides]
    ).copy()


def _space(item: Described) -> Any:
    def field(name: str) -> Any:
        return value_of(item.state[name])

    # Earlier releases have no start, and fix the type.
    extras = {name: field(name) for name in ("start", "dtype") if name in item.state}
    match item.name:
        case "Box":
            return spaces.Box(field("low"), field("high"), dtype=extras["dtype"])
        case "Discrete":
            if extras.get("dtype") == np.int64:
                del extras["dtype"]
            return spaces.Discrete(field("n"), **extras)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(field("nvec"), **extras)
        case "MultiBinary":
            return spaces.MultiBinary(field("n"))
        case "Dict":
            return spaces.Dict(list(field("spaces").items()))
    raise Unavailable(f"needs {item.module}.{item.name}")


def _from_sb3(item: Described) -> Any:
    # A noise's type is pickled as a class. Ours always starts from float32.
    state = value_of({name: part for name, part in (item.state or {}).items() if name != "_dtype"})
    match item.name:
        case "TrainFreq":
            return value_of(item.arguments)
        case "TrainFrequencyUnit":
            return item.arguments[0]
        case "GoalSelectionStrategy":
            return ("future", "final", "episode")[item.arguments[0]]
        case "FloatSchedule":
            return state["value_schedule"]
        case "ConstantSchedule":
            return schedules.ConstantSchedule(state["val"])
        case "LinearSchedule":
            return schedules.LinearSchedule(state["start"], state["end"], state["end_fraction"])
        case "VectorizedActionNoise":
            return state["_base_noise"]
        case name if name in PLAIN:
            plain = object.__new__(PLAIN[name])
            vars(plain).update({"_dtype": "float32"} if name.endswith("Noise") else {}, **state)
            if getattr(plain, "initial_noise", 0) is None:
                vars(plain)["initial_noise"] = np.zeros_like(state["_mu"])
            return plain
    raise Unavailable(f"needs {item.module}.{item.name}")


def _schedule_function(item: Described) -> Any:
    """Before 2.6.1, Stable-Baselines3's own schedules were closures. Their names and numbers say enough."""
    if isinstance(item.state, tuple):
        details = {name.strip("_"): value for name, value in item.state[1].items()}
        closure = [cell.arguments[0] for cell in details["closure"] or () if cell.arguments]
    else:
        details = item.state or {}
        closure = details.get("closure_values") or []
    if details.get("module") == f"{SB3}.common.utils":
        match details["qualname"].partition(".")[0], value_of(closure):
            case "constant_fn", [value]:
                return schedules.ConstantSchedule(value)
            case "get_schedule_fn", [inner]:
                return inner
            case "get_linear_fn", [end, end_fraction, start]:
                return schedules.LinearSchedule(start, end, end_fraction)
    raise Unavailable("holds a function or a class of the script's own")
