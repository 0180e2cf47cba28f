"""The source files on which a cached probe result depends."""

from __future__ import annotations

import inspect
import sys
import sysconfig
from pathlib import Path


def loaded_user_files(*also_under: str) -> set[str]:
    """The loaded files that are the user's rather than an installed package's."""
    installed = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))
    files = (
        vars(module).get("__file__") for module in list(sys.modules.values()) if inspect.ismodule(module)
    )
    return {
        file
        for file in files
        if isinstance(file, str)
        and Path(file).is_absolute()
        and (file.startswith(also_under) or not ("-packages" in file or file.startswith(installed)))
    }
