"""The format of every saved file: a zip of one JSON document and the NumPy arrays that it names.

Nothing is pickled. A class is stored by name, and found again only among modules that are loaded already.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import zipfile
import zlib
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar

import numpy as np
from gymnasium import spaces

from engines.mlx_baselines.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from engines.mlx_baselines.common.running_mean_std import RunningMeanStd
from engines.util.files import atomic_write

File: TypeAlias = str | os.PathLike[str] | IO[bytes]
F = TypeVar("F", bound=File)

FORMAT = 1
DOCUMENT = "data.json"
OURS = "engines.mlx_baselines."
# Classes whose instances are saved as their attributes.
PLAIN = {kind.__name__: kind for kind in (NormalActionNoise, OrnsteinUhlenbeckActionNoise, RunningMeanStd)}
SPACES: dict[str, tuple[str, ...]] = {
    "Box": ("low", "high", "dtype"),
    "Discrete": ("n", "start"),
    "MultiDiscrete": ("nvec", "dtype", "start"),
    "MultiBinary": ("n",),
}
# A stored class is one of these, so that a file cannot name just any callable.
BASES = {
    "mlx.nn.layers.base.Module",
    "mlx.optimizers.optimizers.Optimizer",
    f"{OURS}common.base_buffer.BaseBuffer",
}


class Unavailable(ValueError):
    """A saved value that cannot be loaded, such as a function."""


def to_write(path: str | os.PathLike[str], suffix: str) -> Path:
    """The path, with `suffix` if it has none. Its folder is made."""
    target = Path(path) if Path(path).suffix else Path(os.fspath(path) + suffix)
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def to_read(file: F, suffix: str) -> F | str:
    """The file, with `suffix` if it is missing without."""
    if isinstance(file, (str, os.PathLike)) and not Path(file).is_file():
        return str(file) + ("" if str(file).endswith(suffix) else suffix)
    return file


def write(file: File, kind: str, values: Mapping[str, Any], suffix: str = "") -> None:
    """Writes the file atomically."""
    arrays: list[Any] = []
    stored = {name: _encode(value, arrays) for name, value in values.items()}
    with ExitStack() as stack:
        if isinstance(file, (str, os.PathLike)):
            file = stack.enter_context(atomic_write(to_write(file, suffix)))
        archive = stack.enter_context(zipfile.ZipFile(file, "w"))
        archive.writestr(DOCUMENT, json.dumps({"format": FORMAT, "kind": kind, "values": stored}))
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


def read(file: File, kind: str, suffix: str = "", instead: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """What `write` was given. The values in `instead` take the place of stored ones, which go unread."""
    file = to_read(file, suffix)
    values = dict(instead or {})
    try:
        with zipfile.ZipFile(file) as archive:
            document = json.loads(archive.read(DOCUMENT))
            if document["format"] > FORMAT:
                raise Unavailable(f"{file} has the newer format {document['format']}; upgrade lab-cockpit")
            if document["kind"] != kind:
                raise Unavailable(f"{file} was saved by {document['kind']}, not {kind}; load it with that")
            for name in [name for name in document["values"] if name not in values]:
                try:
                    values[name] = _decode(document["values"][name], archive)
                except Unavailable as error:
                    raise Unavailable(f"{name} in {file} {error}, or pass {name} in custom_objects") from None
    except Unavailable:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError):
        raise ValueError(f"{file} is damaged, or is no file that {kind} saved; name another") from None
    return values


def can_hold(value: Any) -> bool:
    return '{"unsaved": ' not in json.dumps(_encode(value, []))


def _encode(value: Any, arrays: list[Any]) -> Any:
    """JSON's own values stay. Anything else becomes a dictionary with one key, which says what it is."""

    def table(items: Mapping[str, Any]) -> dict[str, Any]:
        return {key: _encode(item, arrays) for key, item in items.items()}

    kind = type(value).__name__
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, (np.dtype, os.PathLike)):
        return str(value)
    if isinstance(value, (list, deque)):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, spaces.Dict):
        return {"spaces": table(value)}
    if name := next((name for name in SPACES if isinstance(value, getattr(spaces, name))), None):
        # Only later releases of Gymnasium let a Discrete have another type.
        typed = ("dtype",) if name == "Discrete" and value.dtype != np.int64 else ()
        return {"space": [name, table({field: getattr(value, field) for field in (*SPACES[name], *typed)})]}
    if isinstance(value, dict):
        return {"dict": table(value)}
    if isinstance(value, type):
        return {"class": [value.__module__, value.__qualname__]}
    if isinstance(value, np.ndarray) or type(value).__module__ == "mlx.core":
        arrays.append(np.asarray(value))
        return {"array": len(arrays) - 1}
    if PLAIN.get(kind) is type(value):
        return {"object": [kind, table(vars(value))]}
    return {"unsaved": kind}


def _decode(stored: Any, archive: zipfile.ZipFile) -> Any:
    def table(items: Mapping[str, Any]) -> dict[str, Any]:
        return {key: _decode(item, archive) for key, item in items.items()}

    if isinstance(stored, list):
        return [_decode(item, archive) for item in stored]
    if not isinstance(stored, dict):
        return stored
    ((tag, content),) = stored.items()
    match tag:
        case "tuple":
            return tuple(_decode(content, archive))
        case "dict":
            return table(content)
        case "spaces":
            return spaces.Dict(list(table(content).items()))
        case "space" if content[0] in SPACES:
            return getattr(spaces, content[0])(**table(content[1]))
        case "array":
            with archive.open(f"{content}.npy") as entry:
                return np.lib.format.read_array(entry, allow_pickle=False)
        case "object":
            plain = object.__new__(PLAIN[content[0]])
            vars(plain).update(table(content[1]))
            return plain
        case "class":
            return _find_class(*content)
    raise Unavailable(f"held a {content}, which is code and was not saved; replace it")


def _find_class(module: str, name: str) -> type:
    found: Any = importlib.import_module(module) if module.startswith(OURS) else sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    if isinstance(found, type) and BASES & {f"{base.__module__}.{base.__name__}" for base in found.__mro__}:
        return found
    raise Unavailable(f"needs the class {module}.{name}; import or define it before loading")
