"""Files for a script's own data. As everywhere in this library, `.pkl` is a name only: nothing is pickled."""

from __future__ import annotations

import io
import os
import warnings
from pathlib import Path
from typing import IO, Any

from engines.mlx_baselines.common import archive


def open_path(path: archive.File, mode: str, verbose: int = 0, suffix: str | None = None) -> IO[bytes]:
    """A binary file, for `mode` r or w. An open one is checked and returned."""
    if not isinstance(path, (str, os.PathLike, io.IOBase)):
        raise TypeError(f"{path!r} is not a file; give a path or an open binary file")
    if mode not in ("r", "read", "w", "write"):
        raise ValueError(f"mode is {mode!r}; use r or w")
    reading, ending = mode.startswith("r"), f".{suffix}" if suffix else ""
    if not isinstance(path, (str, os.PathLike)):
        if path.closed or not (path.readable() if reading else path.writable()):
            raise ValueError(f"the file is not open for {'reading' if reading else 'writing'}; open it so")
        return path
    target = Path(archive.to_read(path, ending)) if reading else archive.to_write(path, ending)
    if verbose >= 2 and (target != Path(path) if reading else target.exists()):
        warnings.warn(
            f"{path} is missing, so {target} is read" if reading else f"{target} is overwritten", stacklevel=2
        )
    return target.open("rb" if reading else "wb")


def save_to_pkl(path: archive.File, obj: Any, verbose: int = 0) -> None:
    if not archive.can_hold(obj):
        raise ValueError(
            "the object is not plain data; give numbers, text, arrays, spaces and collections of them"
        )
    archive.write(path, "save_to_pkl", {"object": obj}, ".pkl")


def load_from_pkl(path: archive.File, verbose: int = 0) -> Any:
    return archive.read(path, "save_to_pkl", ".pkl")["object"]
